import type { MultiResult } from "../../../core/bulk/types.ts";
import type { JsonInput } from "../../../core/export/json_records.ts";
import { readExport } from "../../../core/export/read_export.ts";
import { unlessAborted } from "../../../core/unless_aborted.ts";
import type { KvOperation } from "../../bulk/options.ts";
import type { Selection } from "../../bulk/read/selection.ts";
import type { Backend } from "../../database/backend.ts";
import type { ByteText } from "../../database/codec/stored.ts";
import { entryLines } from "../../export/entry_lines.ts";
import { selectedBy } from "../../export/selected.ts";
import { pairExport } from "../compare/pairs.ts";
import { Mirror, type MirrorSettings } from "./mirror.ts";

/** Mirrors an export's selected entries. `open` waits for the first, since it may create the store. */
export async function mirrorExport(
  input: JsonInput,
  operation: KvOperation,
  open: () => Promise<Backend>,
  selection: Selection,
  settings: MirrorSettings & { allowEmpty: boolean },
): Promise<MultiResult & { deleted: number }> {
  const format = { ...entryLines(selection), isForMirror: true };
  const pages = readExport(input, operation, format, settings.allowEmpty);
  // What the export had selected is known only once it has been read.
  let wasSelected: ((key: ByteText) => boolean) | undefined;
  const covers = (key: ByteText) => (wasSelected ??= selectedBy(input))(key);
  const empty = () =>
    new Error("Nothing in the export is selected; set allowEmpty if that is intended");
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
    await mirror.write(pairExport(entries(), store, operation, selection, { compares, covers }));
    // All of its entries may have expired.
    if (!settings.allowEmpty && mirror.sourceEntries + operation.errors.length === 0) throw empty();
    await mirror.deleteRest(selection, covers);
    return mirror.result();
  } finally {
    // Not awaited, since an input that is stuck must not keep a stopped call waiting.
    pages.return().catch(() => {});
  }
}
