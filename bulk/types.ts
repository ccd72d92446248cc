/** What a bulk write or delete did. */
export interface MultiResult<Key = Deno.KvKey> {
  /** False when any key failed. */
  ok: boolean;
  /** Entries applied. */
  count: number;
  /** Import and copy: entries left alone because the key exists. */
  skipped?: number;
  /** Keys that were not applied. Present only when `ok` is false. */
  failedKeys?: Key[];
  /** `errors[i]` says why `failedKeys[i]` failed. */
  errors?: Error[];
}

/** How far a bulk call has come. */
export interface Progress {
  /** Entries applied, skipped or, for a call that only reads, read. */
  done: number;
  /** Entries that failed. */
  failed: number;
}

/** Options of every bulk call. */
export interface BulkOptions {
  /** Stops the call, which then rejects with a {@linkcode BulkError}. */
  signal?: AbortSignal;
  /**
   * Most batches in flight at once.
   * @default {16}
   */
  concurrency?: number;
  /**
   * Seconds that the store may leave every request unanswered before the call rejects.
   * @default {30}
   */
  timeout?: number;
  /** Called after each batch. */
  onProgress?(progress: Progress): void;
}

/** Anything that `for await` can walk. */
export type Source<Item> = Iterable<Item> | AsyncIterable<Item>;

/** An entry to write: a pair, as a Map gives, or an object, which may set its own expiry in ms. */
export type EntryInput<Key, Value> =
  | readonly [key: Key, value: Value]
  | { key: Key; value: Value; expireIn?: number };
