import type { CommitOptions, KvFile, Notes } from "../../database/backend.ts";
import { closedError } from "../../database/errors.ts";
import type { ReadRange, StoredEntry } from "../../database/codec/stored.ts";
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
import { type FeedSource, FileFeed } from "./file_feed.ts";
import { fileId, FileReplaced, lastingFileId } from "./file_id.ts";
import { commitOnce } from "./local_operation.ts";
import { nextTurn } from "./waiting.ts";

const TRAITS: Traits = { showsExpiry: true, isLocal: true, keysPerRead: 100 };

/** A KV file. It is read through SQLite, from the first read on, and written through `kv`. */
export class FileBackend extends ForeignBackend implements Disposable {
  override readonly traits: Traits = TRAITS;
  override readonly lostReplies = "settled";
  readonly file: KvFile;
  readonly index?: KeyIndex;
  readonly notes: Notes;
  readonly release = freeBuffers;
  readonly #path: string;
  readonly #lastingId?: string;
  readonly #live: Reader;
  readonly #connections = new Set<Connection>();
  readonly #feeds = new Set<FileFeed>();
  #isClosed = false;

  constructor(path: string, kv: Deno.Kv, notes: Notes) {
    super(kv);
    this.notes = notes;
    this.#path = path;
    this.#lastingId = lastingFileId(path);
    let shared: Connection | undefined;
    const connection = () => shared ??= this.#connect();
    this.#live = this.#readerOn(connection, () => Date.now());
    this.index = this.#live.index;
    this.file = {
      path,
      id: fileId(path),
      unswept: (ranges) => this.#inTurn(() => connection().read(ranges, Date.now(), true)),
    };
  }

  override readBulk(ranges: ReadRange[]): Promise<StoredEntry[][]> {
    return this.#live.readBulk(ranges);
  }

  snapshot(): Promise<Snapshot> {
    return Promise.try(() => this.#freeze(this.#connect()));
  }

  changeFeed(options: ChangeFeedOptions): ChangeFeed {
    const source: FeedSource = {
      path: this.#path,
      connect: () => this.#connect(),
      freeze: (connection) => this.#freeze(connection),
      thaw: (connection) => void (this.#connections.has(connection) && connection.exec("COMMIT")),
      disconnect: (connection) => this.#disconnect(connection),
      takeTurn: () => this.#inTurn(() => {}),
      checkInPlace: () => this.#checkInPlace(),
    };
    const feed = new FileFeed(source, options);
    this.#feeds.add(feed);
    return {
      next: (operation) => feed.next(operation),
      [Symbol.asyncDispose]: () => (this.#feeds.delete(feed), feed[Symbol.asyncDispose]()),
    };
  }

  /** Closes the connections through SQLite, and leaves `kv` open. */
  [Symbol.dispose](): void {
    this.#isClosed = true;
    for (const feed of this.#feeds) feed[Symbol.asyncDispose]();
    for (const connection of this.#connections) this.#disconnect(connection);
  }

  protected override send(
    atomic: Deno.AtomicOperation,
    { failsIfLocked }: CommitOptions,
  ): Promise<Deno.KvCommitResult | Deno.KvCommitError> {
    return failsIfLocked ? commitOnce(atomic) : atomic.commit();
  }

  #readerOn(connection: () => Connection, now: () => number): Reader {
    return {
      traits: TRAITS,
      native: this.native,
      readBulk: (ranges) => this.#inTurn(() => connection().read(ranges, now())),
      release: freeBuffers,
      index: {
        keys: (range) => this.#inTurn(() => connection().keys(range, now())),
        count: (range) => this.#inTurn(() => connection().count(range, now())),
      },
    };
  }

  #freeze(connection: Connection): Snapshot {
    try {
      connection.freeze();
    } catch (error) {
      this.#disconnect(connection);
      throw error;
    }
    const takenAt = Date.now();
    return {
      ...asSnapshot(this.#readerOn(() => connection, () => takenAt)),
      origin: { id: this.#lastingId, versionstamp: connection.versionstamp() },
      [Symbol.asyncDispose]: () => Promise.try(() => this.#disconnect(connection)),
    };
  }

  /** SQLite answers on this thread, so timers and the app go first. */
  async #inTurn<Reply>(ask: () => Reply): Promise<Reply> {
    await nextTurn();
    if (this.#isClosed) throw closedError();
    return ask();
  }

  #connect(): Connection {
    if (this.#isClosed) throw closedError();
    this.#checkInPlace();
    const connection = new Connection(this.#path);
    this.#connections.add(connection);
    return connection;
  }

  #disconnect(connection: Connection): void {
    if (this.#connections.delete(connection)) connection.close();
  }

  #checkInPlace(): void {
    if (fileId(this.#path) === this.file.id) return;
    throw new FileReplaced(`${this.#path} has been replaced by another file since it was opened`);
  }
}
