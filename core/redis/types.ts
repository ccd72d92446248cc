import type { BulkOptions, EntryInput, MultiResult, Source } from "../bulk/types.ts";

/** Keys that start with exactly `prefix`, or that match the glob `match`. */
export type KeySelector = { prefix: string; match?: never } | { match: string; prefix?: never };

/** What `multiSet` stores in a Redis string. */
export type RedisBulkValue = string | number | bigint | ArrayBufferView | ArrayBuffer;

/** Options of a client's `multiSet`. */
export interface RedisMultiSetOptions extends BulkOptions {
  /** Milliseconds until the entries expire, set with the value. An entry's own comes first. */
  expireIn?: number;
}

/** Options of a client's `multiGet`. */
export interface RedisMultiGetOptions<As = "text" | "bytes" | "json"> extends BulkOptions {
  /**
   * The form in which values are given.
   * @default {"text"}
   */
  as?: As;
}

/** Options of a copy between Valkey, a cluster and Upstash. */
export interface RedisCopyOptions extends BulkOptions {
  /** The keys to copy. All of them, unless given. */
  selector?: KeySelector;
  /**
   * Replace keys that exist at the destination, instead of skipping them.
   * @default {false}
   */
  overwrite?: boolean;
}

/**
 * The bulk verbs of `Valkey`, `Valkey.Cluster` and `UpstashRedis`. A key that the server refuses is
 * in `failedKeys`; a fault of the whole store rejects with a `BulkError`.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { startValkey } from "@scope/kvkit/fixtures";
 *
 * await using valkey = await startValkey();
 * const { client } = valkey;
 * await client.multiSet([["user:1", "Ada"], ["user:2", "Grace"]], { expireIn: 60_000 });
 * assert.deepEqual(await client.multiGet(["user:2", "user:3"]), ["Grace", null]);
 * assert.equal(await client.count({ prefix: "user:" }), 2);
 * assert.deepEqual(await client.multiDelete({ match: "*:1" }), { ok: true, count: 1 });
 * ```
 */
export interface RedisBulk {
  /** Writes many strings. If a key comes twice, the later value wins. */
  multiSet(
    entries: Source<EntryInput<string, RedisBulkValue>>,
    options?: RedisMultiSetOptions,
  ): Promise<MultiResult<string>>;
  /**
   * Reads many strings, in the order asked. A key that is missing or no string gives null. A value
   * that is not UTF-8 rejects the call, with an error that names its key.
   */
  multiGet(
    keys: Source<string>,
    options?: RedisMultiGetOptions<"text">,
  ): Promise<(string | null)[]>;
  /** Reads many strings as their exact bytes. */
  multiGet(
    keys: Source<string>,
    options: RedisMultiGetOptions<"bytes"> & { as: "bytes" },
  ): Promise<(Uint8Array<ArrayBuffer> | null)[]>;
  /** Reads and parses many strings. A value that is not JSON rejects the call. */
  multiGet<Value = unknown>(
    keys: Source<string>,
    options: RedisMultiGetOptions,
  ): Promise<(Value | null)[]>;
  /** Deletes a list of keys or entries, or what a selector matches. An empty selector is refused. */
  multiDelete(
    keysOrSelector: (Source<string | { key: string }> & object) | KeySelector,
    options?: BulkOptions,
  ): Promise<MultiResult<string>>;
  /** Counts the keys that a selector matches. It holds their names in memory while it runs. */
  count(selector: KeySelector, options?: BulkOptions): Promise<number>;
  /** Counts every key: with DBSIZE, unless the client has a `keyPrefix`. */
  countAll(options?: BulkOptions): Promise<number>;
  /** Deletes every key of this database, or every key under the client's `keyPrefix`. */
  wipe(options?: BulkOptions): Promise<MultiResult<string>>;
}
