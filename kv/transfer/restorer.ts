import { Operation } from "../../core/bulk/operation.ts";
import { schedule, type Target } from "../../core/bulk/scheduler.ts";
import type { BulkOptions, MultiResult } from "../../core/bulk/types.ts";
import { type Backup, checkExportSource } from "../../core/export/export_bytes.ts";
import { JsonInput } from "../../core/export/json_records.ts";
import { readExport } from "../../core/export/read_export.ts";
import { backendOf } from "../backends/backend_of.ts";
import type { KvOperation } from "../bulk/options.ts";
import { EVERYTHING, type ExcludeOptions, Selection } from "../bulk/read/selection.ts";
import type { KvSelectors } from "../bulk/read/selector.ts";
import { expiryFunction, toCopy } from "../bulk/write/expiry.ts";
import type { WriteJob } from "../bulk/write/write_job.ts";
import type { Backend } from "../database/backend.ts";
import { entryLines } from "../export/entry_lines.ts";
import { mirrorExport } from "./mirror/mirror_export.ts";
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
  const format = entryLines(selection);
  const expiryOf = expiryFunction(options.expireIn);
  if (mirror) {
    return (operation, open) =>
      mirrorExport(JsonInput.of(backup), operation, open, selection, { ...options, allowEmpty });
  }
  return async (operation, open) => {
    let store: Backend;
    let target: Target<WriteJob>;
    const onceOpen: Target<WriteJob> = {
      get limits() {
        return target.limits;
      },
      send: (jobs) => target.send(jobs),
    };
    await schedule(operation, onceOpen, async (add) => {
      for await (const entries of readExport(backup, operation, format, allowEmpty)) {
        if (entries.length > 0) target ??= targetFor(store = await open(), operation, options);
        await add(entries, (entry) => toCopy(store, operation, entry, expiryOf));
      }
    });
    const { applied, skipped, expired, errors } = operation;
    if (!allowEmpty && applied + skipped + expired + errors.length === 0) {
      throw new Error("Nothing in the export is selected; set allowEmpty if that is intended");
    }
    return { ...operation.result(), skipped };
  };
}
