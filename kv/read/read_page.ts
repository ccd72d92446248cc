import { encodeKey } from "../codec/encode_key.ts";
import type { Selector } from "./selector.ts";
import type { KvOperation } from "../store/options.ts";
import { throwExplained } from "../store/errors.ts";

export type Page = Deno.KvEntry<unknown>[];

const NEGATIVE_NAN = new Float64Array(new BigUint64Array([0xfff8n << 48n]).buffer);

/** One strongly consistent request for up to `limit` entries. */
export function listOnce(
  kv: Deno.Kv,
  operation: KvOperation,
  { prefix, start, end }: Selector,
  limit: number,
  reverse = false,
): Promise<Page> {
  const selector = (start && end ? { start, end } : { prefix, start, end }) as Deno.KvListSelector;
  return operation.request(() =>
    Array.fromAsync(kv.list(selector, { limit, batchSize: limit, reverse, consistency: "strong" }))
      .catch(throwExplained)
  );
}

/** The first `limit` entries of a range, with keys that address them exactly. */
export async function readPage(
  kv: Deno.Kv,
  operation: KvOperation,
  range: Selector,
  limit: number,
): Promise<Page> {
  const page = await listOnce(kv, operation, range, limit);
  if (page.some(({ key }) => key.includes(NaN))) await restoreNaNSigns(kv, operation, range, page);
  return page;
}

/**
 * The store keeps a NaN's sign, as from `-Number("x")`, and sorts that key before all numbers, but
 * hands it back as the plain NaN that sorts after them. Unrestored, such a key could not be
 * deleted, and reading on from it would skip every number.
 */
async function restoreNaNSigns(
  kv: Deno.Kv,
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
      const left = await listOnce(kv, operation, { start: inside ? previous : start, end }, 2);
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
