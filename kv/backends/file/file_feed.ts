import type { Operation } from "../../../core/bulk/operation.ts";
import type { ChangeFeed, ChangeFeedOptions, Changes, Snapshot } from "../../database/reader.ts";
import { ChangeLog, type LogPosition } from "./change_log.ts";
import { ChangedRows } from "./changed_rows.ts";
import { Connection } from "./connection.ts";
import type { FileAccess } from "./file_access.ts";
import { listMessages } from "./message_rows.ts";

/**
 * A smaller file is compared row by row, which is quick and writes nothing to it. Any write, such as
 * the one that starts a log, can make a checked commit of Deno's own handle fail on the lock.
 */
export const LARGEST_COMPARED_BYTES = 4_000_000;
const FILE_BYTES = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";

/** It holds no transaction between two states, or the file's write-ahead log could never start over. */
export class FileFeed implements ChangeFeed {
  readonly #file: FileAccess;
  /** Begins a transaction, and reads through it. */
  readonly #freeze: (connection: Connection) => Snapshot;
  readonly #options: ChangeFeedOptions;
  #rows?: ChangedRows;
  #log?: ChangeLog;
  /** Those of the last state. */
  #position?: LogPosition;
  #versionstamp = "";

  constructor(
    file: FileAccess,
    freeze: (connection: Connection) => Snapshot,
    options: ChangeFeedOptions,
  ) {
    this.#file = file;
    this.#freeze = freeze;
    this.#options = options;
    file.closed.addEventListener("abort", this[Symbol.asyncDispose]);
  }

  async next(operation: Operation<Deno.KvKey>): Promise<Changes> {
    const file = this.#file;
    await file.inTurn(() => file.checkInPlace());
    const rows = this.#rows ??= new ChangedRows(file.connect(Connection));
    const { connection } = rows;
    const { withQueue, isOnce, followerId } = this.#options;
    if (!isOnce && (this.#log || connection.value(FILE_BYTES) > LARGEST_COMPARED_BYTES)) {
      const log = this.#log ??= new ChangeLog(file, followerId);
      log.hasRead = this.#position?.n ?? 0;
      await operation.request(() => log.join());
    }
    const [source, takenAt] = [this.#freeze(connection), Date.now()];
    const { versionstamp } = source.origin!;
    if (versionstamp < this.#versionstamp) {
      throw new Error("The file has gone back to an older state");
    }
    const [before, now] = [this.#position, this.#log?.position(connection)];
    [this.#position, this.#versionstamp] = [now, versionstamp];

    async function* inTurns<Page>(pages: Iterable<Page>) {
      for (const page of pages) {
        yield page;
        await file.inTurn();
        operation.stopped.throwIfAborted();
      }
    }
    const isLogged = before && before.lease === now?.lease;
    const isWhole = !isLogged && !rows.canCompare;
    rows.clear();
    if (isLogged) await Array.fromAsync(inTurns(rows.readLog(before.n, now.n)));
    else if (rows.canCompare || !(now || isOnce)) await Array.fromAsync(inTurns(rows.compare()));
    const messages = isWhole
      ? listMessages(connection, takenAt).map((present) => ({ present, gone: [] }))
      : rows.messages(takenAt);
    return {
      source,
      takenAt,
      changed: isWhole ? undefined : inTurns(rows.keys()),
      messages: withQueue ? { isWhole, pages: inTurns(messages) } : undefined,
      tracksChanges: true,
      [Symbol.asyncDispose]: () =>
        Promise.try(() => void (connection.isOpen && connection.exec("COMMIT"))),
    };
  }

  readonly [Symbol.asyncDispose] = async (): Promise<void> => {
    this.#file.closed.removeEventListener("abort", this[Symbol.asyncDispose]);
    await using _log = this.#log;
    this.#log = undefined;
    this.#rows?.connection.close();
  };
}
