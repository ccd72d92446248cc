import { checkFields, isPlainObject } from "../../../core/arguments.ts";
import type { Job } from "../../../core/bulk/batch.ts";
import { unlessAborted } from "../../../core/unless_aborted.ts";
import type { Backend, Commit } from "../../database/backend.ts";
import { copyKey } from "../../database/codec/copy_input.ts";
import { encodeKey } from "../../database/codec/encode_key.ts";
import type { ByteText } from "../../database/codec/stored.ts";
import type { KvOperation } from "../options.ts";
import type { Expiring } from "../read/decode_entries.ts";
import { toSet, type WriteJob } from "../write/write_job.ts";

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
  id: ByteText;
  versionstamp: string;
  /** None for a delete. */
  write?: WriteJob;
  /** For a move: the versionstamp that its target must have. An expired entry may still have one. */
  target?: { versionstamp: string | null };
  conflicts: number;
}

/** Asks `update`. An entry that it leaves or fails on is tallied here, and gives nothing. */
export async function decide(
  store: Backend,
  operation: KvOperation,
  update: UpdateFunction,
  entry: Deno.KvEntry<unknown> & Expiring,
  conflicts: number,
): Promise<EntryUpdate | undefined> {
  // The function may change the entry that it is given.
  const [key, { versionstamp, expiresAt }] = [copyKey(entry.key), entry];
  const id = encodeKey(key);
  const change: EntryUpdate = {
    key,
    id,
    versionstamp,
    conflicts,
    bytes: 2 * id.length,
    keyBytes: 0,
  };
  try {
    const given = update(entry);
    // A function that is stuck must not keep a stopped call waiting.
    const answer =
      await (given instanceof Promise ? unlessAborted(given, operation.stopped) : given);
    if (answer === undefined) return void operation.skipped++;
    if (answer === null) return change;
    const { key: newKey = key, value, expireIn } = checkReplacement(answer);
    const write = toSet(store, { key: newKey, value, expireIn: expireIn ?? undefined }, true);
    if (expireIn === undefined) write.expiresAt = expiresAt;
    change.write = write;
    change.bytes += write.bytes + write.keyBytes;
    change.keyBytes = write.keyBytes;
    change.alone = write.alone;
    if (write.id !== id) change.target = { versionstamp: null };
    return change;
  } catch (reason) {
    operation.stopped.throwIfAborted();
    operation.fail(key, reason);
  }
}

export function toCommit(changes: EntryUpdate[]): Commit {
  const commit: Commit = { checks: [], mutations: [], enqueues: [] };
  for (const { id, versionstamp, write, target } of changes) {
    commit.checks.push({ key: id, versionstamp });
    if (target) commit.checks.push({ key: write!.id, versionstamp: target.versionstamp });
    if (!write || target) commit.mutations.push({ type: "delete", key: id });
    if (write) commit.mutations.push(write.toMutation());
  }
  return commit;
}

function checkReplacement(answer: unknown): Replacement {
  if (!isPlainObject(answer) || !("value" in answer)) {
    throw new TypeError("The function must give { value, key?, expireIn? }, null or undefined");
  }
  // The last two come along with `{ ...entry, value }`.
  checkFields(answer, ["value", "key", "expireIn", "versionstamp", "expiresAt"], "field");
  return answer as unknown as Replacement;
}
