import { Operation } from "../../core/bulk/operation.ts";
import { schedule } from "../../core/bulk/scheduler.ts";
import type { BulkOptions, MultiResult } from "../../core/bulk/types.ts";
import { type Backup, checkExportSource, startingWith } from "../../core/export/export_bytes.ts";
import { JsonInput } from "../../core/export/json_records.ts";
import { readExport } from "../../core/export/read_export.ts";
import { unlessAborted } from "../../core/promises.ts";
import { backendOf } from "../backends/backend_of.ts";
import type { KvOperation } from "../bulk/options.ts";
import { EVERYTHING, type ExcludeOptions, Selection } from "../bulk/read/selection.ts";
import type { KvSelectors } from "../bulk/read/selector.ts";
import { expiryFunction, toCopy } from "../bulk/write/expiry.ts";
import type { Backend } from "../database/backend.ts";
import type { ByteText, StoredEntry } from "../database/codec/stored.ts";
import { entryLines } from "../export/read_entry.ts";
import { selectedBy } from "../export/selected.ts";
import { pairExport } from "./compare/pairs.ts";
import { Mirror } from "./mirror/mirror.ts";
import { type RestoreOptions, targetFor } from "./restore.ts";

/** What an import takes from an export, and how it writes that. */
export interface BackupOptions extends ExcludeOptions, RestoreOptions {
  /**
   * The entries to restore.
   * @default {{ prefix: [] }}
   */
  selectors?: KvSelectors;
  /**
   * Accept an export that is empty, or of which nothing is selected. With false, that rejects.
   * @default {true, and false with `mirror`}
   */
  allowEmpty?: boolean;
}

type Pages = AsyncIterable<StoredEntry[]>;

/** `open` is called only once the export has given an entry, since it may create the store. */
type Restore = (operation: KvOperation, open: () => Promise<Backend>) => Promise<MultiResult>;

/** An import into a store that `open` may create, which waits until there is something to write. */
export async function importInto(
  open: () => Promise<Deno.Kv>,
  backup: Backup,
  options: BackupOptions & BulkOptions,
): Promise<MultiResult> {
  const restore = restorer(backup, options);
  const result = await new Operation<Deno.KvKey>(options).run((call) =>
    restore(call, () => open().then(backendOf))
  );
  // An empty export that is accepted gives an empty store.
  if (result.ok) await open();
  return result;
}

/** Checks the arguments of an import, and gives its work. */
export function restorer(backup: Backup, options: BackupOptions): Restore {
  checkExportSource(backup);
  const { selectors = EVERYTHING, exclude, mirror, allowEmpty = !mirror } = options;
  const selection = new Selection(selectors, exclude);
  const expiryOf = expiryFunction(options.expireIn);
  const input = JsonInput.of(backup);

  async function addTo(store: Backend, operation: KvOperation, pages: Pages): Promise<MultiResult> {
    await schedule(operation, targetFor(store, operation, options), async (add) => {
      for await (const page of pages) {
        await add(page, (entry) => toCopy(store, operation, entry, expiryOf));
      }
    });
    return { ...operation.result(), skipped: operation.skipped };
  }

  async function mirrorTo(
    store: Backend,
    operation: KvOperation,
    pages: Pages,
  ): Promise<MultiResult> {
    // What the export had selected is known only once it has been read.
    let wasSelected: ((key: ByteText) => boolean) | undefined;
    const covers = (key: ByteText) => (wasSelected ??= selectedBy(input))(key);
    const compares = store.traits.showsExpiry;
    const destination = new Mirror(store, operation, options);
    await destination.write(pairExport(pages, store, operation, selection, { compares, covers }));
    // All of its entries may have expired.
    if (!allowEmpty && destination.foundNothing) throw nothingSelected();
    await destination.deleteRest(selection, covers);
    return destination.result();
  }

  return async (operation, open) => {
    const format = { ...entryLines(selection), isForMirror: mirror };
    const pages = readExport(input, operation, format, allowEmpty);
    try {
      let first;
      do first = await unlessAborted(pages.next(), operation.stopped); while (
        first.value?.length === 0
      );
      if (first.done) {
        const hasFailed = operation.errors.length > 0;
        if (!hasFailed && !allowEmpty) throw nothingSelected();
        // Only a mirror of a sound export has work left: it deletes.
        if (!mirror || hasFailed) {
          return { ...operation.result(), skipped: 0, ...mirror && { deleted: 0 } };
        }
      }
      const store = await unlessAborted(open(), operation.stopped);
      const all = startingWith(first.done ? [] : [first.value], pages);
      return await (mirror ? mirrorTo : addTo)(store, operation, all);
    } finally {
      // Not awaited, since an input that is stuck must not keep a stopped call waiting.
      pages.return().catch(() => {});
    }
  };
}

function nothingSelected(): Error {
  return new Error("Nothing in the export is selected; set allowEmpty if that is intended");
}
