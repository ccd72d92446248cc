import { decodeKey } from "../../database/codec/decode_key.ts";
import type { KvOperation } from "../options.ts";
import type { FoundEntry } from "../../database/reader.ts";
import { type Readable, readerOf } from "../../backends/reader_of.ts";
import { whenUnlocked } from "../when_unlocked.ts";
import { decodeEntries, type Entry, type OnUnreadable } from "./decode_entries.ts";
import { rangeOf, type Selector } from "./selector.ts";

/** One strongly consistent read of up to `limit` entries. */
export async function listOnce(
  kv: Readable,
  operation: KvOperation,
  range: Selector,
  limit: number,
  reverse = false,
): Promise<Entry[]> {
  const found = await readRange(kv, operation, range, limit, reverse);
  return present(await decodeEntries(kv, operation, found));
}

/** The first key of a range, or with `reverse` its last. */
export async function outerKey(
  kv: Readable,
  operation: KvOperation,
  range: Selector,
  reverse = false,
): Promise<Deno.KvKey | undefined> {
  const reader = readerOf(kv);
  const [key] = reader.keys
    ? await whenUnlocked(operation, () => reader.keys!({ ...rangeOf(range), limit: 1, reverse }))
    : (await readRange(reader, operation, range, 1, reverse)).map(({ key }) => key);
  return key === undefined ? undefined : decodeKey(key);
}

/**
 * Asks for the first `limit` entries of a range. If the range may go on, the last of them is held
 * back, and `next` is its key: a key of the greatest length has no successor that the store accepts
 * as a start.
 */
export async function readPage(
  kv: Readable,
  operation: KvOperation,
  range: Selector,
  limit: number,
  onUnreadable?: OnUnreadable,
): Promise<{ page: Entry[]; next?: Deno.KvKey }> {
  const found = await readRange(kv, operation, range, limit, false);
  const next = found.length === limit ? decodeKey(found.pop()!.key) : undefined;
  const page = present(await decodeEntries(kv, operation, found, onUnreadable));
  readerOf(kv).release?.(found);
  return { page, next };
}

async function readRange(
  kv: Readable,
  operation: KvOperation,
  range: Selector,
  limit: number,
  reverse: boolean,
): Promise<FoundEntry[]> {
  const ranges = [{ ...rangeOf(range), limit, reverse }];
  return (await whenUnlocked(operation, () => readerOf(kv).read(ranges)))[0];
}

function present(entries: (Entry | undefined)[]): Entry[] {
  return entries.filter((entry) => entry !== undefined);
}
