import { traced } from "../../core/telemetry/bulk.ts";
import { checkKvOptions, type KvOptions, withStore } from "./options.ts";
import { type ExcludeOptions, Selection } from "./read/selection.ts";
import type { KvSelectors } from "./read/selector.ts";

/**
 * Counts the keys that selectors match. A file or a Redis server from `openKv` counts by its index;
 * on any other store this reads every entry.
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
  selectors: KvSelectors,
  options: KvOptions & ExcludeOptions = {},
): Promise<number> {
  checkKvOptions(options, ["exclude"]);
  const selection = new Selection(selectors, options.exclude);
  const { countSelected } = await import("./read/scan_keys.ts");
  return await withStore(
    traced("count", options),
    (store, operation) => countSelected(store, operation, selection),
  );
}

/**
 * Counts every key of the store.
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
  return count({ prefix: [] }, traced("countAll", options));
}
