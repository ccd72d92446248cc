import { type Backup, isExportSource } from "./core/export/export_bytes.ts";
import type { Difference } from "./core/bulk/types.ts";
import { diffKeys, type Side } from "./redis/diff.ts";
import { redisStoreOf, storeOptionsOf } from "./redis/store.ts";
import type { RedisBulk, RedisDiffOptions } from "./redis/types.ts";
import { diff as diffEntries, type KvDiffOptions } from "./kv/transfer/diff.ts";

/** Lists the keys in which two Deno KV stores, or one and an export, differ. */
export function diff(
  a: Deno.Kv | Backup,
  b: Deno.Kv | Backup,
  options?: KvDiffOptions,
): AsyncGenerator<Difference, void>;
/**
 * Lists the keys in which any two of Valkey, a cluster and Upstash, or one and an export, differ. A
 * key is "missing" if only `a` has it, and "extra" if only `b` does. Values compare by content;
 * expiry is not compared.
 *
 * @throws {TypeError} At once, for a Deno KV store on one side and a client on the other.
 * @throws {BulkError} From the loop, if a key cannot be read or the export is damaged.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { diff } from "@scope/kvkit";
 * import { startValkey } from "@scope/kvkit/fixtures";
 *
 * await using valkey = await startValkey();
 * await valkey.client.set("user:1", "Ada");
 * const exported = await new Response(valkey.client.exportEntries()).blob();
 * await valkey.client.set("user:1", "Grace");
 * const differences = await Array.fromAsync(diff(exported, valkey.client));
 * assert.deepEqual(differences, [{ key: "user:1", kind: "changed" }]);
 * ```
 */
export function diff(
  a: RedisBulk | Backup,
  b: RedisBulk | Backup,
  options?: RedisDiffOptions,
): AsyncGenerator<Difference<string>, void>;
export function diff(
  a: Deno.Kv | RedisBulk | Backup,
  b: Deno.Kv | RedisBulk | Backup,
  options?: KvDiffOptions | RedisDiffOptions,
): AsyncGenerator<Difference | Difference<string>, void> {
  const stores = [a, b].map((side) => redisStoreOf(side, storeOptionsOf(options)));
  if (!stores.some(Boolean)) {
    return diffEntries(a as Deno.Kv, b as Deno.Kv, options as KvDiffOptions);
  }
  const [first, second] = [a, b].map((side, index): Side => {
    if (stores[index]) return { store: stores[index] };
    if (isExportSource(side)) return { backup: side };
    throw new TypeError(
      "diff compares Valkey, Valkey.Cluster or UpstashRedis with one of those or an export. " +
        "For a Deno KV store that is kept on one, pass await openKv(client)",
    );
  });
  return diffKeys(first, second, options as RedisDiffOptions);
}
