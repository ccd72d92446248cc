import type { Commit, CommitOutcome, Notes } from "../../database/backend.ts";
import { onlyKey, type ReadRange, type StoredEntry } from "../../database/codec/stored.ts";
import {
  asSnapshot,
  type ChangeFeed,
  type ChangeFeedOptions,
  freeBuffers,
  type KeyIndex,
  type Reader,
  type Snapshot,
  type Traits,
} from "../../database/reader.ts";
import { ForeignBackend } from "../foreign/foreign_backend.ts";
import { Connection } from "./connection.ts";
import type { FileAccess } from "./file_access.ts";
import { FileFeed } from "./file_feed.ts";
import { lastingFileId } from "./file_id.ts";
import { commitOnce } from "./local_operation.ts";
import { orEmpty } from "./queue_tables.ts";

const TRAITS: Traits = { showsExpiry: true, isLocal: true, keysPerRead: 100 };

/** A KV file. It is read through SQLite, from the first read on, and written through `kv`. */
export class FileBackend extends ForeignBackend {
  override readonly traits: Traits = TRAITS;
  override readonly lostReplies = "settled";
  readonly file: FileAccess;
  readonly index?: KeyIndex;
  readonly release = freeBuffers;
  readonly notes: Notes = {
    get: (name) =>
      this.file.inTurn(() => {
        const { writer } = this.file;
        return writer.value(
          `SELECT note FROM ${orEmpty(writer, "kvkit_notes")} WHERE id = ?`,
          name,
        );
      }),
    set: async (name, note) => {
      const { writer } = this.file;
      await writer.write(() => writer.run("REPLACE INTO kvkit_notes VALUES (?, ?)", name, note));
    },
  };
  protected override readonly send = commitOnce;
  readonly #lastingId?: string;
  readonly #live: Reader;

  constructor(file: FileAccess, kv: Deno.Kv) {
    super(kv);
    this.file = file;
    this.#lastingId = lastingFileId(file.path);
    this.#live = this.#readerOn(() => file.reader, () => Date.now());
    this.index = this.#live.index;
  }

  override readBulk(ranges: ReadRange[]): Promise<StoredEntry[][]> {
    return this.#live.readBulk(ranges);
  }

  snapshot(): Promise<Snapshot> {
    return Promise.try(() => this.#freeze(this.file.connect(Connection)));
  }

  changeFeed(options: ChangeFeedOptions): ChangeFeed {
    return new FileFeed(this.file, (connection) => this.#freeze(connection), options);
  }

  /** Deno's checks see an entry that has expired until it is swept, so those must name that entry. */
  override async commit(commit: Commit): Promise<CommitOutcome> {
    const outcome = await super.commit(commit);
    if (typeof outcome === "string") return outcome;
    const free = commit.checks.filter(({ versionstamp }) => versionstamp === null);
    if (free.length === 0) return outcome;
    const expired = (await this.file.unswept(free.map(({ key }) => onlyKey(key)))).flat();
    if (expired.length === 0) return outcome;
    const stamps = new Map(expired.map(({ key, versionstamp }) => [key, versionstamp]));
    const checks = commit.checks.map(({ key, versionstamp }) => (
      { key, versionstamp: versionstamp ?? stamps.get(key) ?? null }
    ));
    return await super.commit({ ...commit, checks });
  }

  #readerOn(connection: () => Connection, now: () => number): Reader {
    return {
      traits: TRAITS,
      native: this.native,
      readBulk: (ranges) => this.file.inTurn(() => connection().read(ranges, now())),
      release: freeBuffers,
      index: {
        keys: (range) => this.file.inTurn(() => connection().keys(range, now())),
        count: (range) => this.file.inTurn(() => connection().count(range, now())),
      },
    };
  }

  #freeze(connection: Connection): Snapshot {
    const versionstamp = connection.setUp(() => connection.freeze());
    const takenAt = Date.now();
    return {
      ...asSnapshot(this.#readerOn(() => connection, () => takenAt)),
      origin: { id: this.#lastingId, versionstamp },
      [Symbol.asyncDispose]: () => Promise.try(() => connection.close()),
    };
  }
}
