import type { KvFile } from "../../database/backend.ts";
import type { ReadRange, StoredEntry } from "../../database/codec/stored.ts";
import { closedError } from "../../database/errors.ts";
import { Connection } from "./connection.ts";
import { fileId, FileReplaced } from "./file_id.ts";
import { QueueTables } from "./queue_tables.ts";
import { nextTurn } from "./waiting.ts";

/** One handle's connections to its KV file through SQLite. Each is made when first needed. */
export class FileAccess implements KvFile, Disposable {
  readonly path: string;
  readonly id?: string;
  /** Set once `writer` has been used. */
  openWriter?: QueueTables;
  readonly #connections = new Set<Connection>();
  readonly #closing = new AbortController();
  #reader?: Connection;

  constructor(path: string) {
    this.path = path;
    this.id = fileId(path);
  }

  get closed(): AbortSignal {
    return this.#closing.signal;
  }

  /** It is shared, so nobody may leave a transaction open on it. */
  get reader(): Connection {
    return this.#reader ??= this.connect(Connection);
  }

  /** Shared in the same way. */
  get writer(): QueueTables {
    return this.openWriter ??= this.connect(QueueTables);
  }

  /** A connection of the caller's own. It closes with the store at the latest. */
  connect<Kind extends Connection>(kind: new (path: string) => Kind): Kind {
    if (this.closed.aborted) throw closedError();
    this.checkInPlace();
    for (const old of this.#connections) if (!old.isOpen) this.#connections.delete(old);
    const connection = new kind(this.path);
    this.#connections.add(connection);
    return connection;
  }

  /** SQLite answers on this thread, so timers and the app go first. */
  async inTurn<Reply>(ask?: () => Reply): Promise<Reply> {
    await nextTurn();
    if (this.closed.aborted) throw closedError();
    return ask?.() as Reply;
  }

  unswept(ranges: ReadRange[]): Promise<StoredEntry[][]> {
    return this.inTurn(() => this.reader.read(ranges, Date.now(), true));
  }

  checkInPlace(): void {
    if (fileId(this.path) === this.id) return;
    throw new FileReplaced(`${this.path} has been replaced by another file since it was opened`);
  }

  [Symbol.dispose](): void {
    this.#closing.abort();
    for (const connection of this.#connections) connection.close();
  }
}
