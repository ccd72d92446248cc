import { decodeKey } from "../../database/codec/decode_key.ts";
import { encodeKey, NEGATIVE_NAN } from "../../database/codec/encode_key.ts";
import { LazyEntry } from "../../database/codec/lazy_entry.ts";
import {
  type ByteText,
  isOneKey,
  type KeyRange,
  type ReadRange,
} from "../../database/codec/stored.ts";
import { MAX_READ_ENTRIES } from "../../database/limits.ts";

type Entry = Deno.KvEntry<unknown>;

/** Reads ranges of bytes through the `list` and `getMany` of any `Deno.Kv`. */
export function readThroughList(
  kv: Deno.Kv,
  ranges: ReadRange[],
): Promise<LazyEntry[][]> {
  const keys = ranges.map((range) => isOneKey(range) ? asKey(range.start) : undefined);
  return keys.every((key) => key !== undefined)
    ? getKeys(kv, keys)
    : Promise.all(ranges.map((range) => listRange(kv, range)));
}

async function getKeys(
  kv: Deno.Kv,
  keys: Deno.KvKey[],
): Promise<LazyEntry[][]> {
  return (await kv.getMany(keys)).map(({ value, versionstamp }, index) =>
    versionstamp === null ? [] : [new LazyEntry(keys[index], value, versionstamp)]
  );
}

/**
 * If the range's start is not a valid key, it lists from a key below, and drops what is too low.
 */
async function listRange(kv: Deno.Kv, range: ReadRange): Promise<LazyEntry[]> {
  const { end, limit, reverse } = range;
  let found: LazyEntry[] = [];
  let floor = range.start;
  for (let start = keyAtOrBelow(floor); floor < end;) {
    const isExact = encodeKey(start) === floor;
    const asked = isExact ? limit : Math.min(limit + 1, MAX_READ_ENTRIES);
    const entries = await list(kv, toSelector(start, range), asked, reverse);
    if (!reverse && entries.some(({ key }) => key.includes(NaN))) {
      await restoreNaNSigns(kv, start, entries);
    }
    const page = entries.map(({ key, value, versionstamp }) =>
      new LazyEntry(key, value, versionstamp)
    );
    found = found.concat(isExact ? page : page.filter(({ key }) => key >= floor));
    if (reverse || page.length < asked || found.length >= limit) break;
    start = entries.at(-1)!.key;
    if (found.length > 0) floor = `${found.at(-1)!.key}\0`;
  }
  return found.slice(0, limit);
}

/** A bound is a key, a key and "\0" for just after it, or a prefix and "\xff" for its end. */
function keyAtOrBelow(bound: ByteText): Deno.KvKey {
  const key = asKey(bound);
  if (key) return key;
  const stem = decodeKey(bound.slice(0, -1));
  // `true` is the highest part.
  if (bound.endsWith("\xff")) stem.push(true);
  return stem;
}

function toSelector(start: Deno.KvKey, range: KeyRange): Deno.KvListSelector {
  const end = asKey(range.end);
  if (end) return { start, end };
  const stem = range.end.slice(0, -1);
  const prefix = decodeKey(stem);
  return encodeKey(start) <= `${stem}\x01\0` ? { prefix } : { prefix, start };
}

function asKey(bound: ByteText): Deno.KvKey | undefined {
  try {
    return decodeKey(bound);
  } catch {
    return undefined;
  }
}

function list(
  kv: Deno.Kv,
  selector: Deno.KvListSelector,
  limit: number,
  reverse = false,
): Promise<Entry[]> {
  return Array.fromAsync(
    kv.list(selector, { limit, batchSize: limit, reverse, consistency: "strong" }),
  );
}

/**
 * The store keeps a NaN's sign, as from `-Number("x")`, and sorts that key before all numbers, but
 * hands it back as the plain NaN that sorts after them. Unrestored, such a key could not be
 * deleted, and reading on from it would skip every number.
 */
async function restoreNaNSigns(kv: Deno.Kv, first: Deno.KvKey, page: Entry[]): Promise<void> {
  const exhausted = new Set<string>();
  for (const [position, { key }] of page.entries()) {
    for (const [index, part] of key.entries()) {
      if (!Number.isNaN(part)) continue;
      const start = withPart(key, index, NEGATIVE_NAN[0]);
      const end = withPart(key, index, -Infinity);
      const limit = encodeKey(end);
      const previous = position > 0 ? page[position - 1].key : first;
      const from = encodeKey(previous);
      if (exhausted.has(limit) || from >= limit) continue;
      const inside = from >= encodeKey(start);
      const left = await list(kv, { start: inside ? previous : start, end }, 2);
      const alreadyRead = inside && position > 0 && left.length > 0 &&
        left[0].key.length === previous.length &&
        left[0].versionstamp === page[position - 1].versionstamp;
      if (left.length > Number(alreadyRead)) (key as Deno.KvKeyPart[])[index] = NEGATIVE_NAN[0];
      else exhausted.add(limit);
    }
  }
}

/** The key up to `index`, then `part`. An array of numbers alone could lose a NaN's sign. */
function withPart(key: Deno.KvKey, index: number, part: number): Deno.KvKey {
  const parts = key.slice(0, index + 1);
  parts[index] = part;
  return parts;
}
