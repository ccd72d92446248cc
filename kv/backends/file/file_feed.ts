import type { Operation } from "../../../core/bulk/operation.ts";
import type { ChangeFeed, ChangeFeedOptions, Changes, Snapshot } from "../../database/reader.ts";
import { ChangeLog, type LogPosition } from "./change_log.ts";
import { ChangedRows } from "./changed_rows.ts";
import type { Connection } from "./connection.ts";
import { listMessages } from "./message_rows.ts";

/**
 * A smaller file is compared row by row, which is quick and writes nothing to it. Any write, such as
 * the one that starts a log, can make a checked commit of Deno's own handle fail on the lock.
 */
export const LARGEST_COMPARED_BYTES = 4_000_000;
const FILE_BYTES = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";

/** What a feed needs from the store of its file. */
export interface FeedSource {
  path: string;
  connect(): Connection;
  /** Begins a transaction, and reads through it. */
  freeze(connection: Connection): Snapshot;
  /** Ends that transaction, unless the connection has been closed. */
  thaw(connection: Connection): void;
  disconnect(connection: Connection): void;
  /** Lets other work run, and rejects if the store has been closed. */
  takeTurn(): Promise<void>;
  checkInPlace(): void;
}

/** It holds no transaction between two states, or the file's write-ahead log could never start over. */
export class FileFeed implements ChangeFeed {
  readonly #store: FeedSource;
  readonly #options: ChangeFeedOptions;
  #connection?: Connection;
  #rows?: ChangedRows;
  #log?: ChangeLog;
  /** Those of the last state. */
  #position?: LogPosition;
  #versionstamp = "";

  constructor(store: FeedSource, options: ChangeFeedOptions) {
    this.#store = store;
    this.#options = options;
  }

  async next(operation: Operation<Deno.KvKey>): Promise<Changes> {
    const store = this.#store;
    await store.takeTurn();
    store.checkInPlace();
    const connection = this.#connection ??= store.connect();
    const rows = this.#rows ??= new ChangedRows(connection);
    const { withQueue, isOnce, followerId } = this.#options;
    if (!isOnce && (this.#log || rows.tables.value(FILE_BYTES) > LARGEST_COMPARED_BYTES)) {
      const log = this.#log ??= new ChangeLog(store.path, store.checkInPlace, followerId);
      log.hasRead = this.#position?.n ?? 0;
      await operation.request(() => log.join());
    }
    const [source, takenAt] = [store.freeze(connection), Date.now()];
    const { versionstamp } = source.origin!;
    if (versionstamp < this.#versionstamp) {
      throw new Error("The file has gone back to an older state");
    }
    const [before, now] = [this.#position, this.#log?.position(rows.tables)];
    [this.#position, this.#versionstamp] = [now, versionstamp];

    async function* inTurns<Page>(pages: Iterable<Page>) {
      for (const page of pages) {
        yield page;
        await store.takeTurn();
        operation.stopped.throwIfAborted();
      }
    }
    const isLogged = before && before.lease === now?.lease;
    const isWhole = !isLogged && !rows.canCompare;
    rows.clear();
    if (isLogged) await Array.fromAsync(inTurns(rows.readLog(before.n, now.n)));
    else if (rows.canCompare || !(now || isOnce)) await Array.fromAsync(inTurns(rows.compare()));
    const messages = isWhole
      ? listMessages(rows.tables, takenAt).map((present) => ({ present, gone: [] }))
      : rows.messages(takenAt);
    return {
      source,
      takenAt,
      changed: isWhole ? undefined : inTurns(rows.keys()),
      messages: withQueue ? { isWhole, pages: inTurns(messages) } : undefined,
      tracksChanges: true,
      [Symbol.asyncDispose]: () => Promise.try(() => store.thaw(connection)),
    };
  }

  async [Symbol.asyncDispose](): Promise<void> {
    const log = this.#log;
    this.#log = undefined;
    if (this.#connection) this.#store.disconnect(this.#connection);
    await log?.[Symbol.asyncDispose]();
  }
}
