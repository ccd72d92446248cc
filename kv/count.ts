import { scanPages } from "./read/scan_pages.ts";
import { checkSelector } from "./read/selector.ts";
import { checkKvOptions, type KvOptions, withStore } from "./store/options.ts";

/**
 * Counts the keys that a selector matches. Deno KV cannot count, so this reads every entry.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { count } from "@scope/kvkit/kv";
 *
 * await using kv = await tempKv([[["user", 1], "Ada"], [["visits"], 7]]);
 * assert.equal(await count({ prefix: ["user"] }, { kv }), 1);
 * ```
 */
export async function count(
  selector: Deno.KvListSelector,
  options: KvOptions = {},
): Promise<number> {
  checkKvOptions(options);
  checkSelector(selector);
  return await withStore(
    options,
    (kv, operation) => operation.countPages(scanPages(kv, operation, selector)),
  );
}

/**
 * Counts every key of the store, by reading every entry.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { countAll } from "@scope/kvkit/kv";
 *
 * await using kv = await tempKv([[["user", 1], "Ada"], [["visits"], 7]]);
 * assert.equal(await countAll({ kv }), 2);
 * ```
 */
export function countAll(options: KvOptions = {}): Promise<number> {
  return count({ prefix: [] }, options);
}
