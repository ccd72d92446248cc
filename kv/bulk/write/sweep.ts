import type { Backend } from "../../database/backend.ts";
import type { KvOperation } from "../options.ts";
import { unsweptKeys } from "../read/scan_keys.ts";
import type { Selection } from "../read/selection.ts";
import { commit } from "./commit.ts";
import { deleting } from "./receipts.ts";

/**
 * Deletes the selected entries that have expired. They do not count, but `kv.get` would go on
 * finding them in a range that was emptied.
 */
export async function sweep(
  store: Backend,
  operation: KvOperation,
  selection: Selection,
): Promise<void> {
  for await (const keys of unsweptKeys(store, operation, selection)) {
    await commit(store, operation, () => deleting(keys));
  }
}
