import { checkFields, isPlainObject } from "../../core/arguments.ts";
import { checkDate, checkPath } from "./options.ts";

/** One point of a backup. It can be read like any store, and refuses every write. */
export interface BackupKv extends Deno.Kv {
  /** When the point was taken. */
  readonly at: Date;
  /**
   * Up to when the source is known to have stayed in this state, and no later than the time that
   * was asked for. What was written between the two is not in the backup.
   */
  readonly checkedAt: Date;
}

/**
 * Opens a backup as a read-only store, at its latest point or at the last one up to `at`. That
 * takes no replay, and works while the file is being recorded. It shows the entries that had not
 * expired by then, and the queue. To restore it, `copy` from it.
 *
 * @throws {RangeError} If `at` is before the first point.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { backup, copy, openBackup } from "@scope/kvkit/kv";
 *
 * await using kv = await tempKv([[["user", 1], "Ada"]]);
 * const folder = await Deno.makeTempDir();
 * await backup(kv, `${folder}/app.backup`);
 *
 * await using restored = await tempKv();
 * const point = await openBackup(`${folder}/app.backup`);
 * await copy(point, restored, { mirror: true, queue: true });
 * point.close();
 * assert.equal((await restored.get(["user", 1])).value, "Ada");
 * await Deno.remove(folder, { recursive: true });
 * ```
 */
export async function openBackup(path: string, options: { at?: Date } = {}): Promise<BackupKv> {
  checkPath(path);
  if (!isPlainObject(options as unknown)) throw new TypeError("The time goes in as { at }");
  checkFields(options, ["at"], "option");
  if (options.at !== undefined) checkDate(options.at, "at");
  return (await import("./backup_backend.ts")).openPoint(path, options.at);
}
