import { checkOptions } from "../../core/arguments.ts";
import type { MultiResult } from "../../core/bulk/types.ts";
import { traceWhole } from "../../core/telemetry/bulk.ts";
import { isStore } from "../bulk/options.ts";
import { checkDate, checkPath, type UndoOptions } from "./options.ts";

/**
 * Puts back the keys that a backup saw changed, added or deleted between two times, beside the
 * running app. A key that has been written since is never overwritten: it is among the result's
 * `failedKeys`. `skipped` counts the keys that are back already, so a second run does no harm. The
 * result's `from` and `to` are the times of the two points that it compared. The queue is left as it
 * is.
 *
 * @throws {RangeError} If `from` is before the first point.
 * @throws {BulkError} If the store fails.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { backup, undoChanges } from "@scope/kvkit/kv";
 *
 * await using kv = await tempKv([[["price", 1], 10], [["price", 2], 20]]);
 * const folder = await Deno.makeTempDir();
 * const { at } = await backup(kv, `${folder}/app.backup`);
 * await kv.atomic().set(["price", 1], 0).set(["price", 2], 0).commit();
 * await backup(kv, `${folder}/app.backup`);
 * await kv.set(["price", 2], 25);
 *
 * const { count, failedKeys } = await undoChanges(`${folder}/app.backup`, kv, { from: at });
 * assert.deepEqual([count, failedKeys], [1, [["price", 2]]]);
 * await Deno.remove(folder, { recursive: true });
 * ```
 */
export async function undoChanges<Value = unknown>(
  path: string,
  kv: Deno.Kv,
  options: UndoOptions<Value>,
): Promise<MultiResult & { skipped: number; from: Date; to: Date }> {
  checkPath(path);
  if (!isStore(kv)) throw new TypeError("undoChanges takes a path, and then an open Deno.Kv");
  const own = ["from", "to", "selector", "exclude", "filter", "eachVersion", "dryRun", "onChange"];
  checkOptions(options, own);
  const { from, to } = options;
  checkDate(from, "from");
  if (to !== undefined) checkDate(to, "to");
  if (to !== undefined && to < from) throw new RangeError("The time to undo ends before it begins");
  const { undo } = await import("./undo.ts");
  const settings = options as UndoOptions;
  return await traceWhole("undoChanges", settings, (options) => undo(path, kv, options), kv);
}
