import type { MultiResult } from "../../core/bulk/types.ts";
import type { KvOptions } from "../bulk/options.ts";
import type { ExcludeOptions } from "../bulk/read/selection.ts";
import type { KvSelectors } from "../bulk/read/selector.ts";
import { scan } from "../bulk/scan.ts";
import { updateEach } from "../bulk/update_each.ts";
import { listEntries, type ListEntriesOptions } from "../inspect/list_entries.ts";
import type { ValueOrBlob } from "../inspect/value_or_blob.ts";
import type { Filter } from "./filter.ts";

export interface FindOptions extends ListEntriesOptions {
  filter?: Filter;
  /** Read one snapshot, where the store has them. */
  snapshot?: boolean;
}

/** Like `listEntries`, for the entries that pass `filter`. Its `limit` counts those. */
export async function* findEntries(
  selectors: KvSelectors,
  { filter, snapshot: _, ...options }: FindOptions,
): AsyncGenerator<ValueOrBlob[], void> {
  if (!filter) return yield* listEntries(selectors, options);
  let { limit: wanted = Infinity, ...rest } = options;
  for await (const page of listEntries(selectors, rest)) {
    const found = page.filter((entry) => filter.matches(entry)).slice(0, wanted);
    if (found.length > 0) yield found;
    if ((wanted -= found.length) === 0) return;
  }
}

export async function countMatches(
  selectors: KvSelectors,
  filter: Filter,
  options: KvOptions & ExcludeOptions,
): Promise<number> {
  let count = 0;
  for await (const entry of scan(selectors, options)) if (filter.matches(entry)) count++;
  return count;
}

/** Deletes each entry under a check, so that one which has stopped matching stays. */
export async function deleteMatches(
  selectors: KvSelectors,
  filter: Filter,
  options: KvOptions & ExcludeOptions,
): Promise<MultiResult> {
  const remove = (entry: Deno.KvEntry<unknown>) => filter.matches(entry) ? null : undefined;
  const { skipped: _, ...result } = await updateEach(selectors, remove, options);
  return result;
}
