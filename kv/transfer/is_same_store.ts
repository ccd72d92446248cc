import type { KvOperation } from "../bulk/options.ts";
import { stampsOf } from "../bulk/read/get_many.ts";
import { outerKey } from "../bulk/read/read_page.ts";
import { commit } from "../bulk/write/commit.ts";
import { deleting, removeOwnKeys } from "../bulk/write/receipts.ts";
import { buildCommit } from "../database/atomic_operation.ts";
import type { Backend } from "../database/backend.ts";
import { encodeKey } from "../database/codec/encode_key.ts";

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
    return await stampOf(source, operation, marker) !== null;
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

async function stampOf(store: Backend, operation: KvOperation, key: Deno.KvKey) {
  return (await stampsOf(store, operation, [encodeKey(key)]))[0].versionstamp;
}
