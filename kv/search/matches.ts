// Counts and deletes the entries that pass a filter.
import type { MultiResult } from "../../core/bulk/types.ts";
import { traced } from "../../core/telemetry/bulk.ts";
import { type KvOptions, withStore } from "../bulk/options.ts";
import type { Entry } from "../bulk/read/decode_entries.ts";
import { scanPages } from "../bulk/read/scan_pages.ts";
import { type ExcludeOptions, Selection } from "../bulk/read/selection.ts";
import type { KvSelectors } from "../bulk/read/selector.ts";
import { updateSelected } from "../bulk/update/update_selected.ts";
import type { Filter } from "./filter.ts";

export function countMatches(
  selectors: KvSelectors,
  filter: Filter,
  options: KvOptions & ExcludeOptions,
): Promise<number> {
  const selection = new Selection(selectors, options.exclude);
  return withStore(traced("countMatches", options), async (store, operation) => {
    let count = 0;
    for await (const page of scanPages(store, operation, selection)) {
      for (const entry of page) if (filter.matches(entry)) count++;
      operation.noteRead(page.length);
    }
    return count;
  });
}

/** Deletes each entry under a check, so that one which has stopped matching stays, as `skipped`. */
export async function deleteMatches(
  selectors: KvSelectors,
  filter: Filter,
  options: KvOptions & ExcludeOptions,
): Promise<MultiResult> {
  const matches = (entry: Entry) => filter.matches(entry);
  const remove = (entry: Entry) => matches(entry) ? null : undefined;
  const { skipped, ...result } = await updateSelected(
    selectors,
    remove,
    traced("deleteMatches", options),
    matches,
  );
  return skipped ? { ...result, skipped } : result;
}
