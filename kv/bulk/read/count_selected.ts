import type { KvOperation } from "../options.ts";
import { type Readable, readerOf } from "../../backends/reader_of.ts";
import { whenUnlocked } from "../when_unlocked.ts";
import { scanPages } from "./scan_pages.ts";
import type { Selection } from "./selection.ts";

/** Counts by the store's index where it has one, and otherwise reads every entry. */
export async function countSelected(
  kv: Readable,
  operation: KvOperation,
  { pieces, ranges }: Selection,
): Promise<number> {
  const reader = readerOf(kv);
  const before = operation.read;
  if (!reader.count) return await operation.countPages(scanPages(kv, operation, pieces)) - before;
  for (const range of ranges) {
    operation.read += await whenUnlocked(operation, () => reader.count!(range));
    operation.reportProgress();
  }
  return operation.read - before;
}
