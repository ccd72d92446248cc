import type { Backend } from "../../database/backend.ts";
import type { ByteText } from "../../database/codec/stored.ts";
import type { KvOperation } from "../options.ts";
import { unsweptKeys } from "../read/scan_keys.ts";
import type { Selection } from "../read/selection.ts";
import { commit } from "./commit.ts";
import { deleting } from "./receipts.ts";

/**
 * Deletes the selected entries that have expired. They do not count, but `kv.get` would go on
 * finding them in a range that was emptied. `covers` narrows the selection.
 */
export async function sweep(
  store: Backend,
  operation: KvOperation,
  selection: Selection,
  covers: (key: ByteText) => boolean = () => true,
): Promise<void> {
  for await (const found of unsweptKeys(store, operation, selection)) {
    const keys = found.filter((key) => selection.includes(key) && covers(key));
    if (keys.length > 0) await commit(store, operation, () => deleting(keys));
  }
}
