import type { KvOperation } from "../bulk/options.ts";
import { lookUp } from "../bulk/read/get_many.ts";
import { outerKey } from "../bulk/read/read_page.ts";
import { whenUnlocked } from "../bulk/when_unlocked.ts";
import { commit } from "../bulk/write/commit.ts";
import { deleting, removeOwnKeys } from "../bulk/write/receipts.ts";
import { buildCommit } from "../database/atomic_operation.ts";
import type { Backend } from "../database/backend.ts";
import { encodeKey } from "../database/codec/encode_key.ts";
import { onlyKey } from "../database/codec/stored.ts";

/** A marker that a killed process leaves behind goes by itself. */
const MARKER_MS = 60_000;

/**
 * Whether two handles lead to one database. Where reading cannot tell, as between a file and its
 * copy, a marker is written to `destination`, looked for in `source`, and deleted. Unless it
 * `mayWrite`, they are then taken to differ.
 */
export async function isSameStore(
  source: Backend,
  destination: Backend,
  operation: KvOperation,
  { mayWrite = true } = {},
): Promise<boolean> {
  if ((source.native ?? source) === (destination.native ?? destination)) return true;
  const [one, other] = [source.file?.id, destination.file?.id];
  if (one && other) return one === other;
  if (!mayWrite || await holdsMore(source, destination, operation)) return false;
  if (await holdsMore(destination, source, operation)) return false;

  const marker = ["kvkit-probe", crypto.randomUUID()];
  try {
    await commit(
      destination,
      operation,
      () => buildCommit((atomic) => atomic.set(marker, new Uint8Array(), { expireIn: MARKER_MS })),
    );
    return await stampOf(source, operation, marker) !== undefined;
  } finally {
    if (operation.stopped.aborted) await removeOwnKeys(destination, operation, [encodeKey(marker)]);
    else await commit(destination, operation, () => deleting([encodeKey(marker)]));
  }
}

/** Whether the first entry of `a` was not in `b` at a time when it was in `a`. */
async function holdsMore(a: Backend, b: Backend, operation: KvOperation): Promise<boolean> {
  const key = await outerKey(a, operation);
  const stamp = key && await stampOf(a, operation, key);
  return !!stamp && await stampOf(b, operation, key) !== stamp &&
    await stampOf(a, operation, key) === stamp;
}

/** Another handle on the same file may still show an entry that has expired, so those count too. */
async function stampOf(store: Backend, operation: KvOperation, key: Deno.KvKey) {
  const [{ file }, id] = [store, encodeKey(key)];
  const [live] = await lookUp(store, operation, [id]);
  if (live || !file) return live?.versionstamp;
  return (await whenUnlocked(operation, () => file.unswept([onlyKey(id)])))[0][0]?.versionstamp;
}
