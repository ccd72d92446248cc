import type { Job } from "../../../core/bulk/batch.ts";
import { schedule, type Target } from "../../../core/bulk/scheduler.ts";
import type { MultiResult } from "../../../core/bulk/types.ts";
import { MAX_COMMIT_BYTES } from "../../database/limits.ts";
import { type KvOptions, withStore } from "../options.ts";
import type { Entry } from "../read/decode_entries.ts";
import { sampledSize } from "../read/read_page.ts";
import { scanPages } from "../read/scan_pages.ts";
import { type ExcludeOptions, Selection } from "../read/selection.ts";
import type { KvSelectors } from "../read/selector.ts";
import { dryRunUpdater } from "./dry_run.ts";
import type { UpdateFunction } from "./entry_update.ts";
import { Updater } from "./updater.ts";

/** The work of `updateEach`. Where few entries change, `mayChange` keeps the commits full. */
export async function updateSelected(
  selectors: KvSelectors,
  update: UpdateFunction,
  options: KvOptions & ExcludeOptions & { dryRun?: boolean },
  mayChange?: (entry: Entry) => boolean,
): Promise<MultiResult> {
  const selection = new Selection(selectors, options.exclude);
  return await withStore(options, async (store, operation) => {
    const updater = new Updater(store, operation, update, selection);
    const run = options.dryRun
      ? dryRunUpdater(store, operation, update)
      : (entries: Entry[]) => updater.run(entries);
    const target: Target<Job<Deno.KvKey> & { entry: Entry }> = {
      limits: { count: updater.batchSize, bytes: MAX_COMMIT_BYTES, keyBytes: Infinity },
      send: (jobs) => run(jobs.map(({ entry }) => entry)),
    };
    const onUnreadable = (key: Deno.KvKey, reason: unknown) => operation.fail(key, reason);
    await schedule(operation, target, async (add) => {
      for await (const page of scanPages(store, operation, selection, onUnreadable)) {
        const bytes = sampledSize(page);
        const entries = mayChange ? page.filter(mayChange) : page;
        operation.leftOut += page.length - entries.length;
        if (mayChange) operation.reportProgress();
        await add(entries, (entry) => ({ key: entry.key, entry, bytes, keyBytes: 0 }));
      }
    });
    return { ...operation.result(), skipped: operation.skipped };
  });
}
