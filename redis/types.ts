// The public types that both clients share. Each of them exports all of this file.
import type { BulkOptions, EntryInput, MultiResult, Source } from "../core/bulk/types.ts";
import type { Backup } from "../core/export/export_bytes.ts";
import type { ExportStreamOptions } from "../core/export/export_stream.ts";
import type { PrefixCount, PrefixOptions } from "../core/prefix_counter.ts";
import type { SetEntryOptions, SetEntryResult } from "../core/set_entry.ts";

export type {
  BulkOptions,
  EntryInput,
  MultiCounts,
  MultiFailure,
  MultiResult,
  MultiSuccess,
  Progress,
  Source,
} from "../core/bulk/types.ts";
export type { Backup } from "../core/export/export_bytes.ts";
export type { ExportStreamOptions } from "../core/export/export_stream.ts";
export type { Lifetime, SetOptions } from "../core/option_words.ts";
export type { PrefixCount, PrefixOptions } from "../core/prefix_counter.ts";
export type { SetEntryOptions, SetEntryResult } from "../core/set_entry.ts";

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

/** One selector, or a list of which any may match. */
export type KeySelectors = KeySelector | readonly KeySelector[];

/** The option of every call that takes selectors. */
export interface RedisExcludeOptions {
  /** Keys to leave out. */
  exclude?: KeySelectors;
}

/** Options of a diff between Valkey, a cluster, Upstash and their exports. */
export interface RedisDiffOptions extends BulkOptions, RedisExcludeOptions {
  /** The keys to take. All of them, unless given. */
  selector?: KeySelectors;
}

/** What a copy and an import do with the keys that they bring. */
export interface RedisWriteOptions {
  /**
   * Replace keys that exist at the destination, instead of skipping them.
   * @default {false}
   */
  overwrite?: boolean;
  /**
   * Give the counts, and write nothing.
   * @default {false}
   */
  dryRun?: boolean;
  /**
   * Make the destination's selected keys equal to the source's: write those that differ, in content
   * or expiry, and then delete those that the source lacks. Nothing is deleted if any key has failed.
   * It implies `overwrite`.
   * @default {false}
   */
  mirror?: boolean;
  /**
   * Accept a source that is empty, or in which nothing is selected. With false, that rejects. It is
   * true by default, and false with `mirror`, which would delete every selected key.
   */
  allowEmpty?: boolean;
  /** Told each key that `mirror` has deleted, or in a dry run would delete. */
  onDelete?(key: string): void;
}

/** Options of a copy between Valkey, a cluster and Upstash. */
export interface RedisCopyOptions extends RedisDiffOptions, RedisWriteOptions {}

/** Options of a client's `exportEntries`. */
export interface RedisExportOptions extends ExportStreamOptions<string>, RedisExcludeOptions {}

/** Options of a client's `importEntries`. */
export interface RedisImportOptions extends BulkOptions, RedisExcludeOptions, RedisWriteOptions {
  /** The keys to restore. All of them, unless given. */
  selectors?: KeySelectors;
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
  /**
   * Deletes a list of keys or entries, or what any of the selectors match. An empty selector is
   * refused, and `exclude` goes only with selectors.
   */
  multiDelete(
    keysOrSelectors: (Source<string | { key: string }> & object) | KeySelectors,
    options?: BulkOptions & RedisExcludeOptions,
  ): Promise<MultiResult<string>>;
  /** Counts the keys that any selector matches. It holds their names in memory while it runs. */
  count(selectors: KeySelectors, options?: BulkOptions & RedisExcludeOptions): Promise<number>;
  /** Counts every key: with DBSIZE, unless the client has a `keyPrefix`. */
  countAll(options?: BulkOptions): Promise<number>;
  /** Deletes every key of this database, or every key under the client's `keyPrefix`. */
  wipe(options?: BulkOptions): Promise<MultiResult<string>>;
  /**
   * Streams an export as NDJSON: every key, or those selected, each as it was at one instant and
   * with its expiry. A key that cannot be read fails the stream after its last line, unless
   * `onResult` is there to be told. So does a Deno KV database among the keys, which is left out:
   * export that through `openKv`.
   *
   * @throws {TypeError} At once, for a selector or option that is not valid.
   */
  exportEntries(selectors?: KeySelectors, options?: RedisExportOptions): ReadableStream<Uint8Array>;
  /**
   * Restores an export of any Valkey, cluster or Upstash. Keys that exist are skipped, and those
   * that have expired since are left out. A bad line is a failed key, and so is a cut in the export,
   * under the name `""`. An export of Deno KV rejects. The keys of a Deno KV database, which older
   * exports hold, are restored only all together, and never over that database.
   */
  importEntries(backup: Backup, options?: RedisImportOptions): Promise<MultiResult<string>>;
  /**
   * Lists whole keys of any type, a page at a time and in no set order. Each key comes once, so it
   * holds their names in memory while it runs.
   */
  listEntries(
    selectors?: KeySelectors,
    options?: RedisListOptions<"whole"> & RedisExcludeOptions,
  ): AsyncGenerator<RedisEntry[], void>;
  /** Lists keys with their type, expiry and the start of their content, at four commands a key. */
  listEntries(
    selectors: KeySelectors | undefined,
    options: RedisListOptions<"start"> & RedisExcludeOptions & { values: "start" },
  ): AsyncGenerator<RedisPreview[], void>;
  /** Lists the names of keys. */
  listEntries(
    selectors: KeySelectors | undefined,
    options: RedisListOptions & RedisExcludeOptions,
  ): AsyncGenerator<{ key: RedisText }[], void>;
  /** Counts keys by their prefixes, which end at each ":", as `kvkit tree` shows them. */
  countPrefixes(
    selectors?: KeySelectors,
    options?: BulkOptions & RedisExcludeOptions & PrefixOptions,
  ): Promise<PrefixCount<string>>;
  /** Reads one key of any type and size, as it was at one instant, or gives null. */
  getEntry(key: RedisText, options?: BulkOptions): Promise<RedisEntry | null>;
  /**
   * Sets one key to text, bytes, or the content of an entry from `getEntry`. Unless `expiresAt` is
   * given, the key keeps the expiry that it had when this was called.
   *
   * @throws {TypeError} If text or bytes would replace a key that is not a string.
   */
  setEntry(
    key: RedisText,
    content: string | Uint8Array | Pick<RedisEntry, "type" | "value" | "stream">,
    options?: BulkOptions & SetEntryOptions,
  ): Promise<SetEntryResult>;
  /** Deletes one key, whose name may be bytes, and tells whether it existed. `dryRun` only looks. */
  deleteEntry(key: RedisText, options?: BulkOptions & { dryRun?: boolean }): Promise<boolean>;
}

/** Text as it is, or other bytes in base64. */
export type RedisText = string | { base64: string };

/**
 * The content of a key, as an export spells it. A string is its text. A list or a set is an array of
 * its elements. A hash is an array of `[field, value, expiresAt?]`, a sorted set of
 * `[member, score]`, and a stream of `[id, field, value, …]`.
 */
export type RedisContent = RedisText | RedisText[] | (RedisText | number)[][];

/** One whole key, as a line of an export has it. It survives `JSON.stringify`. */
export interface RedisEntry {
  /** Its name, without the client's `keyPrefix`. */
  key: RedisText;
  /** Its type. */
  type: "string" | "hash" | "list" | "set" | "zset" | "stream";
  /** Its content. */
  value: RedisContent;
  /** Unix time in milliseconds, if it expires. */
  expiresAt?: number;
  /** A stream's last id and consumer groups. */
  stream?: object;
}

/** The start of a key, which costs the same to read however large the key is. */
export interface RedisPreview {
  /** Its name, without the client's `keyPrefix`. */
  key: RedisText;
  /** Its type, which may be a module's. */
  type: string;
  /** A string's first 200 bytes, or up to five elements. Absent if the key cannot be read. */
  value?: RedisContent;
  /** How many elements it has, unless it is a string. */
  length?: number;
  /** Unix time in milliseconds, if it expires. */
  expiresAt?: number;
}

/** Options of a client's `listEntries`. */
export interface RedisListOptions<Values = "whole" | "start" | "none"> extends BulkOptions {
  /**
   * How much of each key to read. With "none", the scan is all that it costs.
   * @default {"whole"}
   */
  values?: Values;
  /** Stop after this many. */
  limit?: number;
}

/** What `@upstash/redis` asks of its {@linkcode Requester}. */
export interface SdkRequest {
  /** The route, as segments. A lone command has none. */
  path?: string[];
  /** A command, or an array of them. */
  body?: unknown;
  /** Takes each event of a subscription. */
  onMessage?: (data: string) => void;
  /** Ends a subscription. */
  signal?: AbortSignal;
}

/** What `new Redis()` of `@upstash/redis` takes in place of a URL and token. */
export interface Requester {
  /** The `readYourWritesSyncToken` of an Upstash client. */
  upstashSyncToken?: string;
  /**
   * Sends a request for the SDK. A pipeline or transaction gives an array, which the SDK expects
   * though its type does not say so. A subscription stays pending until it ends. It rejects with
   * the errors of the client that it came from.
   */
  request<Result = unknown>(request: SdkRequest): Promise<{ result?: Result; error?: string }>;
}
