import type { MultiResult } from "./core/bulk/types.ts";
import { isStore } from "./kv/bulk/options.ts";
import { copy as copyEntries } from "./kv/transfer/copy.ts";
import type { KvCopyOptions } from "./kv/transfer/copy_store.ts";
import { copyKeys } from "./redis/copy/copy.ts";
import { redisStoreOf, storeOptionsOf } from "./redis/store.ts";
import type { RedisBulk, RedisCopyOptions } from "./redis/types.ts";

/** Copies entries from one Deno KV store to another, local or remote. */
export function copy(from: Deno.Kv, to: Deno.Kv, options?: KvCopyOptions): Promise<MultiResult>;
/**
 * Copies keys of every type between Valkey, a cluster and Upstash, in any direction. Each arrives
 * whole, as it was at one instant and with its expiry, or is a failed key. Keys that exist are
 * skipped unless `overwrite` is set, so a rerun resumes. With `mirror`, only keys that differ are
 * written, and those that the source lacks are deleted.
 *
 * A Deno KV database among the keys is left out, as one failed key. Copy it through `openKv`.
 *
 * @throws {TypeError} For a Deno KV store at one end and a client at the other.
 * @throws {BulkError} For a fault of a whole store.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { copy } from "@scope/kvkit";
 * import { startUpstash, startValkey } from "@scope/kvkit/fixtures";
 *
 * await using valkey = await startValkey();
 * await using upstash = await startUpstash();
 * await valkey.client.hset("user:1", { name: "Ada" });
 * assert.deepEqual(await copy(valkey.client, upstash.client), { ok: true, count: 1, skipped: 0 });
 * ```
 */
export function copy(
  from: RedisBulk,
  to: RedisBulk,
  options?: RedisCopyOptions,
): Promise<MultiResult<string>>;
export async function copy(
  from: Deno.Kv | RedisBulk,
  to: Deno.Kv | RedisBulk,
  options?: KvCopyOptions | RedisCopyOptions,
): Promise<MultiResult | MultiResult<string>> {
  if (isStore(from) && isStore(to)) return await copyEntries(from, to, options as KvCopyOptions);
  const [source, destination] = [from, to].map((end) => redisStoreOf(end, storeOptionsOf(options)));
  if (source && destination) {
    return await copyKeys(source, destination, options as RedisCopyOptions);
  }
  throw new TypeError(
    "copy goes from Deno KV to Deno KV, or between any two of Valkey, Valkey.Cluster and " +
      "UpstashRedis. To keep a Deno KV store on one of those, pass await openKv(client)",
  );
}
