import type { Operation } from "../../../core/bulk/operation.ts";
import type { KeyRange } from "../../database/codec/stored.ts";
import type { ChangeFeed, Changes, Snapshot } from "../../database/reader.ts";
import { ChangedKeys } from "./changed_keys.ts";
import { ChangedMessages } from "./changed_messages.ts";
import type { Connection } from "./connection.ts";

/** What a feed needs from the store of its file. */
export interface FeedSource {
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

/** It holds no transaction between two states, or the file's log could never start over. */
export class FileFeed implements ChangeFeed {
  readonly #store: FeedSource;
  readonly #ranges: KeyRange[];
  readonly #withQueue: boolean;
  #connection?: Connection;
  #keys?: ChangedKeys;
  #messages?: ChangedMessages;

  constructor(store: FeedSource, ranges: KeyRange[], withQueue: boolean) {
    this.#store = store;
    this.#ranges = ranges;
    this.#withQueue = withQueue;
  }

  async next(operation: Operation<Deno.KvKey>): Promise<Changes> {
    const store = this.#store;
    await store.takeTurn();
    store.checkInPlace();
    const connection = this.#connection ??= store.connect();
    const keys = this.#keys ??= new ChangedKeys(connection, this.#ranges);
    if (this.#withQueue) this.#messages ??= new ChangedMessages(connection);
    const [source, takenAt] = [store.freeze(connection), Date.now()];

    async function* inTurns<Page>(pages: Iterable<Page>) {
      for (const page of pages) {
        yield page;
        await store.takeTurn();
        operation.stopped.throwIfAborted();
      }
    }
    const isFirst = !keys.hasBaseline;
    const changed = inTurns(keys.sinceLastCall());
    if (isFirst) await Array.fromAsync(changed);
    return {
      source,
      takenAt,
      changed: isFirst ? undefined : changed,
      messages: this.#messages &&
        { isWhole: isFirst, pages: inTurns(this.#messages.sinceLastCall(takenAt)) },
      tracksChanges: true,
      [Symbol.asyncDispose]: () => Promise.try(() => store.thaw(connection)),
    };
  }

  [Symbol.asyncDispose](): Promise<void> {
    return Promise.try(() => this.#connection && this.#store.disconnect(this.#connection));
  }
}
