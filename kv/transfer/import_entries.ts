import type { MultiResult } from "../../core/bulk/types.ts";
import type { Backup } from "../../core/export/export_bytes.ts";
import { traced } from "../../core/telemetry/bulk.ts";
import { checkKvOptions, type KvOptions, withStore } from "../bulk/options.ts";
import type { BackupOptions } from "./restorer.ts";

/** Options of {@linkcode importEntries}. */
export interface ImportOptions extends KvOptions, BackupOptions {}

/**
 * Restores an export made by `exportEntries` or by `@deno/kv-utils`. A bad line is a failed key
 * (`[]` if the key is unreadable) whose error gives the line's number; the other lines are applied.
 * An export that lacks lines is not `ok` either. Entries that have expired since are left out. With
 * `mirror`, selected keys that the export lacks are deleted, but only if it is whole, and only
 * those that it had selected.
 *
 * @throws {BulkError} If the store fails, or the input is no export of Deno KV.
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
  const { RESTORE_OPTIONS } = await import("./restore.ts");
  const { restorer } = await import("./restorer.ts");
  checkKvOptions(options, ["selectors", "exclude", "allowEmpty", ...RESTORE_OPTIONS]);
  const restore = restorer(backup, options);
  return await withStore(
    traced("importEntries", options),
    (store, operation) => restore(operation, () => Promise.resolve(store)),
  );
}
