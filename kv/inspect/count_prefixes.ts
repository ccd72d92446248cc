import type { PrefixCount, PrefixOptions } from "../../core/prefix_counter.ts";
import { checkKvOptions, type KvOptions } from "../bulk/options.ts";
import { type ExcludeOptions, Selection } from "../bulk/read/selection.ts";
import type { KvSelectors } from "../bulk/read/selector.ts";

/**
 * Counts the selected keys by their prefixes, as `kvkit tree` shows them. A blob counts as one key.
 * Memory is bounded: past 100,000 prefixes on a level, or 10,000 below one, keys count as `others`.
 *
 * With `sizes`, it reads every value. Each prefix then has its `bytes` and is ranked by them, and
 * `largest` names the ten largest entries.
 *
 * @throws {BulkError} If the store fails.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { countPrefixes } from "@scope/kvkit/kv";
 *
 * await using kv = await tempKv([[["user", 1], "Ada"], [["user", 2], "Grace"], [["team", 1], "A"]]);
 * const { prefixes } = await countPrefixes({ prefix: [] }, { kv });
 * assert.deepEqual(prefixes[0], { prefix: ["user"], count: 2, prefixes: [] });
 * ```
 */
export async function countPrefixes(
  selectors: KvSelectors,
  options: KvOptions & ExcludeOptions & PrefixOptions & { sizes?: boolean } = {},
): Promise<PrefixCount & { largest?: { key: Deno.KvKey; bytes: number }[] }> {
  checkKvOptions(options, ["exclude", "depth", "limit", "sizes"]);
  const selection = new Selection(selectors, options.exclude);
  return await (await import("./tally_prefixes.ts")).tallyPrefixes(selectors, selection, options);
}
