import { unsweptKeys } from "../read/scan_keys.ts";
import type { Selection } from "../read/selection.ts";
import type { KvOperation } from "../options.ts";
import { commit } from "./commit.ts";

/**
 * Deletes the selected entries that have expired. They do not count, but `kv.get` would go on
 * finding them in a range that was emptied.
 */
export async function sweep(
  kv: Deno.Kv,
  operation: KvOperation,
  selection: Selection,
): Promise<void> {
  for await (const keys of unsweptKeys(kv, operation, selection)) {
    await commit(kv, operation, () => keys.reduce((all, key) => all.delete(key), kv.atomic()));
  }
}
