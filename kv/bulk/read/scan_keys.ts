import { pagesOf } from "../../database/backend.ts";
import type { ByteText, ReadRange } from "../../database/codec/stored.ts";
import { MAX_READ_ENTRIES } from "../../database/limits.ts";
import type { Reader } from "../../database/reader.ts";
import type { KvOperation } from "../options.ts";
import { whenUnlocked } from "../when_unlocked.ts";
import { scanSpans } from "./scan_pages.ts";
import type { KeyRanges } from "./selection.ts";

/** The selected keys, a page at a time. No value is read where the store allows that. */
export async function* scanKeys(
  store: Reader,
  operation: KvOperation,
  selection: KeyRanges,
): AsyncGenerator<ByteText[], void> {
  const { index } = store;
  if (index && !selection.pattern) {
    const read = (range: ReadRange) => whenUnlocked(operation, () => index.keys(range));
    for (const range of selection.ranges) yield* pagesOf(range, MAX_READ_ENTRIES, read);
    return;
  }
  for await (const { page } of scanSpans(store, operation, selection)) {
    store.release?.(page);
    if (page.length > 0) yield page.map(({ key }) => key);
  }
}

/** Counts by the store's index where it has one, and otherwise reads every entry. */
export async function countSelected(
  store: Reader,
  operation: KvOperation,
  selection: KeyRanges,
): Promise<number> {
  const { pattern, ranges } = selection;
  const index = pattern ? undefined : store.index;
  const before = operation.read;
  if (!index) return await operation.countPages(scanKeys(store, operation, selection)) - before;
  for (const range of ranges) {
    const count = index.count && await whenUnlocked(operation, () => index.count!(range));
    if (count !== undefined) operation.read += count;
    else await operation.countPages(scanKeys(store, operation, { ranges: [range] }));
    operation.reportProgress();
  }
  return operation.read - before;
}
