import { decodeKey } from "../../database/codec/decode_key.ts";
import { encodeKey } from "../../database/codec/encode_key.ts";
import type { ByteText, StoredEntry } from "../../database/codec/stored.ts";
import type { Reader } from "../../database/reader.ts";
import type { KvOperation } from "../options.ts";
import { whenUnlocked } from "../when_unlocked.ts";
import { rangeOf, type Selector } from "./selector.ts";

/** How the keys of receipts begin. They are not the app's data, so no page holds them. */
export const RECEIPT_PREFIX: ByteText = encodeKey(["kvkit-receipt"]);

/** The first key of a range, or with `reverse` its last. */
export async function outerKey(
  store: Reader,
  operation: KvOperation,
  range: Selector,
  reverse = false,
): Promise<Deno.KvKey | undefined> {
  const { index } = store;
  const { start, end } = rangeOf(range);
  const [key] = index && start < end
    ? await whenUnlocked(operation, () => index.keys({ start, end, limit: 1, reverse }))
    : (await readRange(store, operation, range, 1, reverse)).map(({ key }) => key);
  return key === undefined ? undefined : decodeKey(key);
}

export interface StoredPage {
  page: StoredEntry[];
  /** Like `page`, with the entries that do not match the range's pattern. */
  found: StoredEntry[];
  next?: Deno.KvKey;
  /** No key from `next` up to this is selected. */
  floor?: ByteText;
  /** With a pattern, the most entries that are worth asking for next. */
  most?: number;
}

/**
 * Asks for the first `limit` entries of a range. If the range may go on, the last of them is held
 * back, and `next` is its key: a key of the greatest length has no successor that the store accepts
 * as a start.
 */
export async function readStoredPage(
  store: Reader,
  operation: KvOperation,
  range: Selector,
  limit: number,
): Promise<StoredPage> {
  const { pattern } = range;
  const found = await readRange(store, operation, range, limit, false);
  const most = found.length === limit ? pattern?.nextPageSize(found) : undefined;
  const last = found.length === limit ? found.pop()!.key : undefined;
  const floor = (last && pattern?.jumpFrom(last)) ?? range.floor;
  const page = pattern ? found.filter(({ key }) => pattern.matches(key)) : found;
  const mayHoldReceipts = page.length > 0 && page[0].key < `${RECEIPT_PREFIX}\xff` &&
    page.at(-1)!.key > RECEIPT_PREFIX;
  return {
    page: mayHoldReceipts ? page.filter(({ key }) => !isReceiptKey(key)) : page,
    next: last === undefined ? undefined : decodeKey(last),
    found,
    floor,
    most,
  };
}

export function isReceiptKey(key: ByteText): boolean {
  return key.startsWith(`${RECEIPT_PREFIX}\x02`);
}

/** One strongly consistent read of up to `limit` entries, whether or not they match a pattern. */
export async function readRange(
  store: Reader,
  operation: KvOperation,
  range: Selector,
  limit: number,
  reverse: boolean,
): Promise<StoredEntry[]> {
  const ranges = [{ ...rangeOf(range), limit, reverse }];
  if (ranges[0].start >= ranges[0].end) return [];
  return (await whenUnlocked(operation, () => store.readBulk(ranges)))[0];
}
