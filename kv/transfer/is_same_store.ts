import { stampsOf } from "../bulk/read/get_many.ts";
import { outerKey } from "../bulk/read/read_page.ts";
import { commit, removeOwnKey } from "../bulk/write/commit.ts";
import { readerOf } from "../backends/reader_of.ts";
import type { KvOperation } from "../bulk/options.ts";

/** A marker that a killed process leaves behind goes by itself. */
const MARKER_MS = 60_000;

/**
 * Whether two handles lead to one database. Where reading cannot tell, as between a file and its
 * copy, a marker is written to `destination`, looked for in `source`, and deleted. Unless it
 * `mayWrite`, they are then taken to differ.
 */
export async function isSameStore(
  source: Deno.Kv,
  destination: Deno.Kv,
  operation: KvOperation,
  { mayWrite = true } = {},
): Promise<boolean> {
  if (source === destination) return true;
  const [one, other] = [source, destination].map((kv) => readerOf(kv).file?.id);
  if (one && other) return one === other;
  if (!mayWrite || await holdsMore(source, destination, operation)) return false;
  if (await holdsMore(destination, source, operation)) return false;

  const marker = ["kvkit-probe", crypto.randomUUID()];
  try {
    await commit(
      destination,
      operation,
      () => destination.atomic().set(marker, new Uint8Array(), { expireIn: MARKER_MS }),
    );
    return await stampOf(source, operation, marker) !== null;
  } finally {
    if (operation.stopped.aborted) await removeOwnKey(destination, operation, marker);
    else await commit(destination, operation, () => destination.atomic().delete(marker));
  }
}

/** Whether the first entry of `a` was not in `b` at a time when it was in `a`. */
async function holdsMore(a: Deno.Kv, b: Deno.Kv, operation: KvOperation): Promise<boolean> {
  const key = await outerKey(a, operation, { prefix: [] });
  const stamp = key && await stampOf(a, operation, key);
  return !!stamp && await stampOf(b, operation, key) !== stamp &&
    await stampOf(a, operation, key) === stamp;
}

async function stampOf(kv: Deno.Kv, operation: KvOperation, key: Deno.KvKey) {
  return (await stampsOf(kv, operation, [key]))[0].versionstamp;
}
