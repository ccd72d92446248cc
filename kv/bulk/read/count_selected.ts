import type { Reader } from "../../database/reader.ts";
import type { KvOperation } from "../options.ts";
import { whenUnlocked } from "../when_unlocked.ts";
import { scanKeys } from "./scan_keys.ts";
import type { Selection } from "./selection.ts";

/** Counts by the store's index where it has one, and otherwise reads every entry. */
export async function countSelected(
  store: Reader,
  operation: KvOperation,
  selection: Selection,
): Promise<number> {
  const { index } = store;
  const before = operation.read;
  if (!index || selection.pattern) {
    return await operation.countPages(scanKeys(store, operation, selection)) - before;
  }
  for (const range of selection.ranges) {
    operation.read += await whenUnlocked(operation, () => index.count(range));
    operation.reportProgress();
  }
  return operation.read - before;
}
