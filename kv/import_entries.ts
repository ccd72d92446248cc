import { type Backup, checkBackup } from "../core/backup/backup_bytes.ts";
import { readBackup } from "../core/backup/read_backup.ts";
import { schedule } from "../core/bulk/scheduler.ts";
import type { MultiResult } from "../core/bulk/types.ts";
import { entryLines } from "./backup/entry_lines.ts";
import { EVERYTHING, type ExcludeOptions, Selection } from "./read/selection.ts";
import type { KvSelectors } from "./read/selector.ts";
import { checkKvOptions, type KvOptions, withStore } from "./store/options.ts";
import { expiryFunction, toCopy } from "./write/expiry.ts";
import { RESTORE_OPTIONS, type RestoreOptions, targetFor } from "./write/restore.ts";

/** Options of {@linkcode importEntries}. */
export interface ImportOptions extends KvOptions, ExcludeOptions, RestoreOptions {
  /**
   * The entries to restore.
   * @default {{ prefix: [] }}
   */
  selectors?: KvSelectors;
  /**
   * Accept a backup that is empty, or of which nothing is selected. With false, that rejects.
   * @default {true}
   */
  allowEmpty?: boolean;
}

/**
 * Restores a backup made by `exportEntries` or by `@deno/kv-utils`. A bad line is a failed key
 * (`[]` if the key is unreadable) whose error gives the line's number; the other lines are applied.
 * A backup that lacks lines is not `ok` either. Entries that have expired since are left out.
 *
 * @throws {BulkError} If the store fails, or the input is no backup of Deno KV.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { exportEntries, importEntries } from "@scope/kvkit/kv";
 *
 * await using old = await tempKv([[["user", 1], "Ada"], [["user", 2], "Grace"]]);
 * await using kv = await tempKv([[["user", 2], "Grace Hopper"]]);
 * const result = await importEntries(exportEntries({ prefix: [] }, { kv: old }), { kv });
 * assert.deepEqual(result, { ok: true, count: 1, skipped: 1 });
 * ```
 */
export async function importEntries(
  backup: Backup,
  options: ImportOptions = {},
): Promise<MultiResult> {
  checkKvOptions(options, ["selectors", "exclude", "allowEmpty", ...RESTORE_OPTIONS]);
  checkBackup(backup);
  const { selectors = EVERYTHING, exclude, allowEmpty = true } = options;
  const format = entryLines(new Selection(selectors, exclude));
  const expiryOf = expiryFunction(options.expireIn);
  return await withStore(options, async (kv, operation) => {
    await schedule(operation, targetFor(kv, operation, options), async (add) => {
      for await (const entries of readBackup(backup, operation, format, allowEmpty)) {
        await add(entries, (entry) => toCopy(operation, entry, expiryOf));
      }
    });
    const { applied, skipped, expired, errors } = operation;
    if (!allowEmpty && applied + skipped + expired + errors.length === 0) {
      throw new Error("Nothing in the backup is selected; set allowEmpty if that is intended");
    }
    return { ...operation.result(), skipped };
  });
}
