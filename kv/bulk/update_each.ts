import type { MultiResult } from "../../core/bulk/types.ts";
import { traced } from "../../core/telemetry/bulk.ts";
import { checkKvOptions, type KvOptions } from "./options.ts";
import type { ExcludeOptions } from "./read/selection.ts";
import type { KvSelectors } from "./read/selector.ts";
import type { UpdateFunction } from "./update/entry_update.ts";

/** Options of {@linkcode updateEach}. */
export interface UpdateOptions extends KvOptions, ExcludeOptions {
  /**
   * Call the function and give the result, but write nothing.
   * @default {false}
   */
  dryRun?: boolean;
}

/**
 * Changes entries in place while the app goes on writing. A change commits only if the entry is
 * still the one that `update` saw; otherwise `update` is asked about the new one. `count` is the
 * entries changed, and `skipped` those left alone or deleted meanwhile. An error from `update`, a
 * move to a key that is taken, and an entry that stays contended each fail that key alone.
 *
 * `update` may also give `checks` and `mutations`, which join the entry's commit, as for an index.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { updateEach } from "@scope/kvkit/kv";
 *
 * await using kv = await tempKv([[["order", 1], { dollars: 2.5 }], [["order", 2], { cents: 99 }]]);
 * const result = await updateEach<{ dollars?: number }>({ prefix: ["order"] }, ({ value }) => {
 *   if (value.dollars !== undefined) return { value: { cents: value.dollars * 100 } };
 * }, { kv });
 * assert.deepEqual(result, { ok: true, count: 1, skipped: 1 });
 * ```
 */
export async function updateEach<Value = unknown>(
  selectors: KvSelectors,
  update: UpdateFunction<Value>,
  options: UpdateOptions = {},
): Promise<MultiResult> {
  checkKvOptions(options, ["exclude", "dryRun"]);
  if (typeof update !== "function") throw new TypeError("The second argument must be a function");
  const { updateSelected } = await import("./update/update_selected.ts");
  return await updateSelected(selectors, update as UpdateFunction, traced("updateEach", options));
}
