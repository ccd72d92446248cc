import { NameSet } from "../../../core/name_set.ts";
import { fromByteText } from "../../database/codec/byte_text.ts";
import type { Entry } from "../read/decode_entries.ts";
import { stampsOf } from "../read/get_many.ts";
import type { KvOperation } from "../options.ts";
import { excessOf } from "../write/dry_run.ts";
import { decide, type EntryUpdate, type UpdateFunction } from "./entry_update.ts";
import { targetTaken } from "./updater.ts";

/** Tallies what an `Updater` would do with each batch, and writes nothing. */
export function dryRunUpdater(
  kv: Deno.Kv,
  operation: KvOperation,
  update: UpdateFunction,
): (entries: Entry[]) => Promise<void> {
  const targets = new NameSet();
  return async (entries) => {
    const moves: EntryUpdate[] = [];
    for (const entry of entries) {
      operation.stopped.throwIfAborted();
      const change = await decide(operation, update, entry, 0);
      if (!change) continue;
      const excess = change.write && excessOf(change.write);
      if (excess) operation.fail(change.key, new TypeError(excess));
      else if (change.target) moves.push(change);
      else operation.applied++;
    }
    if (moves.length === 0) return;
    const found = await stampsOf(kv, operation, moves.map(({ write }) => write!.key));
    moves.forEach(({ key, write }, index) => {
      if (!found[index].exists && targets.add(fromByteText(write!.id))) operation.applied++;
      else operation.fail(key, targetTaken());
    });
  };
}
