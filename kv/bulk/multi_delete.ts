import { areSelectors } from "../../core/arguments.ts";
import type { MultiResult, Source } from "../../core/bulk/types.ts";
import { traced } from "../../core/telemetry/bulk.ts";
import { checkKvOptions, type KvOptions, withStore } from "./options.ts";
import { EVERYTHING, type ExcludeOptions, Selection } from "./read/selection.ts";
import { checkKeys, type KvSelectors } from "./read/selector.ts";

/**
 * Deletes keys, entries as `scan` gives them, or everything that selectors match. A listed key
 * counts as applied whether or not it existed.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { multiDelete } from "@scope/kvkit/kv";
 *
 * await using kv = await tempKv([[["log", 1], "a"], [["log", 2], "b"], [["log", 3], "c"]]);
 * await multiDelete([["log", 1]], { kv });
 * assert.deepEqual(await multiDelete({ prefix: ["log"] }, { kv }), { ok: true, count: 2 });
 * ```
 */
export async function multiDelete(
  what: Source<Deno.KvKey | { key: Deno.KvKey }> | KvSelectors,
  options: KvOptions & ExcludeOptions = {},
): Promise<MultiResult> {
  if (areSelectors<KvSelectors>(what)) return await deleteSelected(what, options);
  checkKvOptions(options);
  checkKeys(what);
  const { deleteListed } = await import("./write/delete_keys.ts");
  return await withStore(
    traced("multiDelete", options),
    (store, operation) => deleteListed(store, operation, what),
  );
}

async function deleteSelected(
  selectors: KvSelectors,
  options: KvOptions & ExcludeOptions,
): Promise<MultiResult> {
  checkKvOptions(options, ["exclude"]);
  const selection = new Selection(selectors, options.exclude);
  const { deleteAll } = await import("./write/delete_keys.ts");
  return await withStore(
    traced("multiDelete", options),
    (store, operation) => deleteAll(store, operation, selection),
  );
}

/**
 * Deletes every entry of the store. There is no way back. Queued messages are not entries, and stay.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { wipe } from "@scope/kvkit/kv";
 *
 * await using kv = await tempKv([[["user", 1], "Ada"], [["visits"], 7]]);
 * assert.deepEqual(await wipe({ kv }), { ok: true, count: 2 });
 * ```
 */
export async function wipe(options: KvOptions = {}): Promise<MultiResult> {
  checkKvOptions(options);
  return await deleteSelected(EVERYTHING, traced("wipe", options));
}
