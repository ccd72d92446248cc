import { decodeKey } from "../codec/decode_key.ts";
import { encodeKey, NEGATIVE_NAN } from "../codec/encode_key.ts";
import { insightOf, type Readable } from "../store/insight.ts";
import type { KvOperation } from "../store/options.ts";
import { whenUnlocked } from "../store/when_unlocked.ts";
import { decodeEntries, type Entry, type OnUnreadable } from "./decode_entries.ts";
import { rangeOf, type Selector } from "./selector.ts";

export type Page = Entry[];

/** One strongly consistent request for up to `limit` entries. */
export async function listOnce(
  kv: Readable,
  operation: KvOperation,
  range: Selector,
  limit: number,
  reverse = false,
): Promise<Page> {
  const stored = await readStored(kv, operation, range, limit, reverse);
  if (stored) return present(await decodeEntries(kv, operation, stored));
  return aboveFloor(await list(kv, operation, range, limit, reverse), range);
}

/** The first key of a range, or with `reverse` its last. */
export async function outerKey(
  kv: Readable,
  operation: KvOperation,
  range: Selector,
  reverse = false,
): Promise<Deno.KvKey | undefined> {
  const insight = insightOf(kv);
  if (!insight) return (await list(kv, operation, range, 1, reverse))[0]?.key;
  const one = { ...rangeOf(range), limit: 1, reverse };
  return (await whenUnlocked(operation, () => insight.keys(one))).map(decodeKey)[0];
}

/**
 * Asks for the first `limit` entries of a range, and gives them with keys that address them
 * exactly. If the range may go on, the last of them is held back, and `next` is its key: a key of
 * the greatest length has no successor that the store accepts as a start.
 */
export async function readPage(
  kv: Readable,
  operation: KvOperation,
  range: Selector,
  limit: number,
  onUnreadable?: OnUnreadable,
): Promise<{ page: Page; next?: Deno.KvKey }> {
  const stored = await readStored(kv, operation, range, limit, false);
  if (stored) {
    const next = stored.length === limit ? decodeKey(stored.pop()!.key) : undefined;
    return { page: present(await decodeEntries(kv, operation, stored, onUnreadable)), next };
  }
  const page = await list(kv, operation, range, limit);
  if (page.some(({ key }) => key.includes(NaN))) await restoreNaNSigns(kv, operation, range, page);
  const next = page.length === limit ? page.pop()!.key : undefined;
  return { page: aboveFloor(page, range), next };
}

/** Nothing from a store without an `Insight`. */
async function readStored(
  kv: Readable,
  operation: KvOperation,
  range: Selector,
  limit: number,
  reverse: boolean,
) {
  const insight = insightOf(kv);
  if (!insight) return undefined;
  const ranges = [{ ...rangeOf(range), limit, reverse }];
  return (await whenUnlocked(operation, () => insight.read(ranges)))[0];
}

function list(
  kv: Readable,
  operation: KvOperation,
  { prefix, start, end }: Selector,
  limit: number,
  reverse = false,
): Promise<Page> {
  const selector = (start && end ? { start, end } : { prefix, start, end }) as Deno.KvListSelector;
  const options = { limit, batchSize: limit, reverse, consistency: "strong" } as const;
  return whenUnlocked(operation, () => Array.fromAsync(kv.list(selector, options)));
}

function present(entries: (Entry | undefined)[]): Page {
  return entries.filter((entry) => entry !== undefined);
}

function aboveFloor(page: Page, { floor }: Selector): Page {
  return floor === undefined ? page : page.filter(({ key }) => encodeKey(key) >= floor);
}

/**
 * The store keeps a NaN's sign, as from `-Number("x")`, and sorts that key before all numbers, but
 * hands it back as the plain NaN that sorts after them. Unrestored, such a key could not be
 * deleted, and reading on from it would skip every number.
 */
async function restoreNaNSigns(
  kv: Readable,
  operation: KvOperation,
  range: Selector,
  page: Page,
): Promise<void> {
  const exhausted = new Set<string>();
  for (const [position, { key }] of page.entries()) {
    for (const [index, part] of key.entries()) {
      if (!Number.isNaN(part)) continue;
      const start = withPart(key, index, NEGATIVE_NAN[0]);
      const end = withPart(key, index, -Infinity);
      const limit = encodeKey(end);
      const previous = position > 0 ? page[position - 1].key : range.start ?? [];
      const from = encodeKey(previous);
      if (exhausted.has(limit) || from >= limit) continue;
      const inside = from >= encodeKey(start);
      const left = await list(kv, operation, { start: inside ? previous : start, end }, 2);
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
