import { NameSet } from "../../../core/name_set.ts";
import type { Backend } from "../../database/backend.ts";
import { fromByteText } from "../../database/codec/byte_text.ts";
import type { KvOperation } from "../options.ts";
import type { Entry } from "../read/decode_entries.ts";
import { lookUp } from "../read/get_many.ts";
import { rehearse } from "../write/dry_run.ts";
import { decide, type EntryUpdate, toCommit, type UpdateFunction } from "./entry_update.ts";
import { checkFailed, failingChecks, withoutWrongTypes } from "./own_checks.ts";
import { targetTaken } from "./updater.ts";

/** Tallies what an `Updater` would do with each batch, and writes nothing. */
export function dryRunUpdater(
  store: Backend,
  operation: KvOperation,
  update: UpdateFunction,
): (entries: Entry[]) => Promise<void> {
  const targets = new NameSet();
  return async (entries) => {
    const changes: EntryUpdate[] = [];
    for (const entry of entries) {
      operation.stopped.throwIfAborted();
      const change = await decide(store, operation, update, entry);
      if (!change) continue;
      try {
        rehearse(store, toCommit([change]));
        changes.push(change);
      } catch (reason) {
        operation.fail(change.key, reason);
      }
    }
    const failing = await failingChecks(store, operation, changes);
    const moves: EntryUpdate[] = [];
    for (const change of await withoutWrongTypes(store, operation, changes)) {
      if (change.checks.some((check) => failing.has(check))) {
        operation.fail(change.key, checkFailed());
      } else if (change.isMove) moves.push(change);
      else operation.applied++;
    }
    if (moves.length === 0) return;
    const found = await lookUp(store, operation, moves.map(({ write }) => write!.id));
    moves.forEach(({ key, write }, index) => {
      if (!found[index] && targets.add(fromByteText(write!.id))) operation.applied++;
      else operation.fail(key, targetTaken());
    });
  };
}
