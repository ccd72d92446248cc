import type { Job } from "../../core/bulk/batch.ts";
import { schedule, type Target } from "../../core/bulk/scheduler.ts";
import type { MultiResult } from "../../core/bulk/types.ts";
import { MAX_CHECKS, MAX_COMMIT_BYTES } from "../database/limits.ts";
import { checkKvOptions, type KvOptions, withStore } from "./options.ts";
import type { Entry } from "./read/decode_entries.ts";
import { sampledSize, scanPages } from "./read/scan_pages.ts";
import { type ExcludeOptions, Selection } from "./read/selection.ts";
import type { KvSelectors } from "./read/selector.ts";
import { dryRunUpdater } from "./update/dry_run.ts";
import type { UpdateFunction } from "./update/entry_update.ts";
import { Updater } from "./update/updater.ts";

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
  const selection = new Selection(selectors, options.exclude);
  if (typeof update !== "function") throw new TypeError("The second argument must be a function");
  return await withStore(options, async (store, operation) => {
    const updater = new Updater(store, operation, update as UpdateFunction, selection);
    const run = options.dryRun
      ? dryRunUpdater(store, operation, update as UpdateFunction)
      : (entries: Entry[]) => updater.run(entries);
    const target: Target<Job<Deno.KvKey> & { entry: Entry }> = {
      limits: { count: MAX_CHECKS, bytes: MAX_COMMIT_BYTES, keyBytes: Infinity },
      send: (jobs) => run(jobs.map(({ entry }) => entry)),
    };
    const onUnreadable = (key: Deno.KvKey, reason: unknown) => operation.fail(key, reason);
    await schedule(operation, target, async (add) => {
      for await (const page of scanPages(store, operation, selection.pieces, { onUnreadable })) {
        const bytes = sampledSize(page);
        await add(page, (entry) => ({ key: entry.key, entry, bytes, keyBytes: 0 }));
      }
    });
    return { ...operation.result(), skipped: operation.skipped };
  });
}
