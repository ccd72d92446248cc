import { checkOptions } from "../../core/arguments.ts";
import type { MultiResult } from "../../core/bulk/types.ts";
import { traceWhole } from "../../core/telemetry/bulk.ts";
import { isStore } from "../bulk/options.ts";
import { EVERYTHING, Selection } from "../bulk/read/selection.ts";
import { checkPath, type RecordOptions } from "./options.ts";

/**
 * Adds the present state of a store to the backup at `path`, as a restore point: its entries with
 * their expiry, and its queue. Only what differs from the point before is stored. It makes the
 * file if there is none, readable by its owner alone.
 *
 * The result counts the entries that were written and deleted, and `at` is the time of the last
 * pass.
 *
 * @throws {Error} If the file is something else, or another recorder is writing to it.
 * @throws {BulkError} If the store or the disk fails. Every earlier point stays whole.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { backup, openBackup } from "@scope/kvkit/kv";
 *
 * await using kv = await tempKv([[["plan"], "free"]]);
 * const folder = await Deno.makeTempDir();
 * const { at } = await backup(kv, `${folder}/app.backup`);
 * await kv.set(["plan"], "paid");
 * await backup(kv, `${folder}/app.backup`);
 *
 * const past = await openBackup(`${folder}/app.backup`, { at });
 * assert.equal((await past.get(["plan"])).value, "free");
 * past.close();
 * await Deno.remove(folder, { recursive: true });
 * ```
 */
export async function backup(
  kv: Deno.Kv,
  path: string,
  options: RecordOptions = {},
): Promise<MultiResult & { at: Date; warning?: string }> {
  if (!isStore(kv)) throw new TypeError("backup takes an open Deno.Kv, and then a path");
  checkPath(path);
  checkOptions(options, ["selector", "exclude", "follow", "keep", "onPass"]);
  new Selection(options.selector ?? EVERYTHING, options.exclude);
  const { keep = 1 } = options;
  if (typeof keep !== "number" || !(keep > 0)) {
    throw new TypeError("keep must be a number of milliseconds above 0");
  }
  const { record } = await import("./recorder.ts");
  return await traceWhole("backup", options, (options) => record(kv, path, options), kv);
}
