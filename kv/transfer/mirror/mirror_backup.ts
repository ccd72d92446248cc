import type { MultiResult } from "../../../core/bulk/types.ts";
import { unlessAborted } from "../../../core/unless_aborted.ts";
import type { KvOperation } from "../../bulk/options.ts";
import type { Selection } from "../../bulk/read/selection.ts";
import type { Backend } from "../../database/backend.ts";
import type { StoredEntry } from "../../database/codec/stored.ts";
import { pairExport } from "../compare/pairs.ts";
import { Mirror, type MirrorSettings } from "./mirror.ts";

/** Mirrors a backup's selected entries. `open` waits for the first, since it may create the store. */
export async function mirrorBackup(
  pages: AsyncGenerator<StoredEntry[], void>,
  operation: KvOperation,
  open: () => Promise<Backend>,
  selection: Selection,
  settings: MirrorSettings & { allowEmpty: boolean },
): Promise<MultiResult & { deleted: number }> {
  const empty = () =>
    new Error("Nothing in the backup is selected; set allowEmpty if that is intended");
  try {
    let first = await unlessAborted(pages.next(), operation.stopped);
    while (first.value?.length === 0) first = await unlessAborted(pages.next(), operation.stopped);
    if (first.done && operation.errors.length > 0) {
      return { ...operation.result(), skipped: 0, deleted: 0 };
    }
    if (first.done && !settings.allowEmpty) throw empty();

    const mirror = new Mirror(await open(), operation, settings);
    const entries = async function* () {
      if (first.value) yield first.value;
      yield* pages;
    };
    const { store } = mirror;
    const compares = store.traits.showsExpiry;
    await mirror.write(pairExport(entries(), store, operation, selection, { compares }));
    // All of its entries may have expired.
    if (!settings.allowEmpty && mirror.sourceEntries + operation.errors.length === 0) throw empty();
    await mirror.deleteRest(selection);
    return mirror.result();
  } finally {
    // Not awaited, since an input that is stuck must not keep a stopped call waiting.
    pages.return().catch(() => {});
  }
}
