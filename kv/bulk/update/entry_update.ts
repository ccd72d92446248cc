import { checkFields, isPlainObject, LONGEST_EXPIRY_MS } from "../../../core/arguments.ts";
import type { Job } from "../../../core/bulk/batch.ts";
import { unlessAborted } from "../../../core/unless_aborted.ts";
import { encodeKey } from "../../database/codec/encode_key.ts";
import type { Expiring } from "../read/decode_entries.ts";
import type { KvOperation } from "../options.ts";
import { copyKey, copyValue } from "../write/copy_input.ts";
import { toDelete, toSet, type WriteJob } from "../write/write_job.ts";

/** What an entry is to become. */
export interface Replacement {
  /** Its new value. */
  value: unknown;
  /** Moves it here, if this key is free. */
  key?: Deno.KvKey;
  /**
   * Milliseconds until it expires, or null for never. Left out, the expiry stays as it is where
   * the store reveals it (see `openKv`). Elsewhere, as on a remote, the entry no longer expires.
   */
  expireIn?: number | null;
}

/** Decides about one entry: undefined leaves it, and null deletes it. It may be asked again. */
export type UpdateFunction<Value = unknown> = (
  entry: Deno.KvEntry<Value> & Expiring,
) => Replacement | null | undefined | void | Promise<Replacement | null | undefined | void>;

/** What the function decided about the entry at `key`, as it was at `versionstamp`. */
export interface EntryUpdate extends Job<Deno.KvKey> {
  versionstamp: string;
  /** None for a delete. */
  write?: WriteJob;
  /** For a move: the versionstamp that its target must have. An expired entry may still have one. */
  target?: { versionstamp: string | null };
  conflicts: number;
}

/** Asks `update`. An entry that it leaves or fails on is tallied here, and gives nothing. */
export async function decide(
  operation: KvOperation,
  update: UpdateFunction,
  entry: Deno.KvEntry<unknown> & Expiring,
  conflicts: number,
): Promise<EntryUpdate | undefined> {
  // The function may change the entry that it is given.
  const [key, { versionstamp, expiresAt }] = [copyKey(entry.key), entry];
  const { id, bytes: checkBytes } = toDelete(operation, key)!;
  const change: EntryUpdate = { key, versionstamp, conflicts, bytes: 2 * checkBytes, keyBytes: 0 };
  try {
    const given = update(entry);
    // A function that is stuck must not keep a stopped call waiting.
    const answer =
      await (given instanceof Promise ? unlessAborted(given, operation.stopped) : given);
    if (answer === undefined) return void operation.skipped++;
    if (answer === null) return change;
    const { key: newKey = key, value, expireIn } = checkReplacement(answer);
    const moves = encodeKey(newKey) !== id;
    const write = toSet(
      { fail: (_, reason) => operation.fail(key, reason) },
      moves ? copyKey(newKey) : key,
      copyValue(value),
      expireIn ?? undefined,
    );
    if (!write) return;
    if (expireIn === undefined) write.expiresAt = expiresAt;
    change.write = write;
    change.bytes += write.bytes + write.keyBytes;
    change.keyBytes = write.keyBytes;
    change.alone = write.alone;
    if (moves) change.target = { versionstamp: null };
    return change;
  } catch (reason) {
    operation.stopped.throwIfAborted();
    operation.fail(key, reason);
  }
}

export function addTo(atomic: Deno.AtomicOperation, change: EntryUpdate): void {
  const { key, versionstamp, write, target } = change;
  atomic.check({ key, versionstamp });
  if (!write || target) atomic.delete(key);
  if (!write) return;
  if (target) atomic.check({ key: write.key, versionstamp: target.versionstamp });
  const expireIn = write.expiresAt === undefined
    ? write.expireIn
    : Math.max(0, Math.min(write.expiresAt - Date.now(), LONGEST_EXPIRY_MS));
  atomic.set(write.key, write.value, expireIn === undefined ? undefined : { expireIn });
}

function checkReplacement(answer: unknown): Replacement {
  if (!isPlainObject(answer) || !("value" in answer)) {
    throw new TypeError("The function must give { value, key?, expireIn? }, null or undefined");
  }
  // The last two come along with `{ ...entry, value }`.
  checkFields(answer, ["value", "key", "expireIn", "versionstamp", "expiresAt"], "field");
  return answer as unknown as Replacement;
}
