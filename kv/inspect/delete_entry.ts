import { traceWhole } from "../../core/telemetry/bulk.ts";
import { deleteBlob } from "../blob/delete_blob.ts";
import { getEntry } from "./get_entry.ts";
import { multiDelete } from "../bulk/multi_delete.ts";
import { checkKvOptions, type KvOptions } from "../bulk/options.ts";

/**
 * Deletes all that one key holds, its value and its blob, and resolves to whether there was any.
 * With `dryRun` it only looks.
 *
 * @throws {BulkError} If the store fails, or the key is not valid.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { deleteEntry } from "@scope/kvkit/kv";
 *
 * await using kv = await tempKv([[["user", 1], "Ada"]]);
 * assert.equal(await deleteEntry(["user", 1], { kv }), true);
 * assert.equal(await deleteEntry(["user", 1], { kv }), false);
 * ```
 */
export async function deleteEntry(
  key: Deno.KvKey,
  options: KvOptions & { dryRun?: boolean } = {},
): Promise<boolean> {
  checkKvOptions(options, ["dryRun"]);
  return await traceWhole("deleteEntry", options, async (options) => {
    const { dryRun, ...access } = options;
    const { entry, blob } = await getEntry(key, access);
    if (blob && !dryRun) await deleteBlob(key, access);
    if (entry && !dryRun) {
      const result = await multiDelete([key], access);
      if (!result.ok) throw result.errors[0];
    }
    return entry !== undefined || blob !== undefined;
  });
}
