import { decodeKey } from "../../database/codec/decode_key.ts";
import { encodeKey } from "../../database/codec/encode_key.ts";
import { estimateSize } from "../../database/codec/estimate_size.ts";
import { sizeOf } from "../../database/codec/lazy_entry.ts";
import {
  type ByteText,
  hasKeys,
  type KeyRange,
  type ReadRange,
  type StoredEntry,
} from "../../database/codec/stored.ts";
import { MAX_READ_ENTRIES } from "../../database/limits.ts";
import type { Reader } from "../../database/reader.ts";
import type { KvOperation } from "../options.ts";
import { whenUnlocked } from "../when_unlocked.ts";
import type { KeyPattern } from "./key_pattern.ts";
import { ALL_KEYS } from "./selector.ts";

/** How the keys of receipts begin. They are not the app's data, so no page holds them. */
export const RECEIPT_PREFIX: ByteText = encodeKey(["kvkit-receipt"]);

/** Nothing is known about the values of a new range, and a full page of them could be 64 MB. */
export const FIRST_PAGE = 100;
const PAGE_BYTES = 1 << 20;
const SIZE_SAMPLES = 16;

export function isReceiptKey(key: ByteText): boolean {
  return key.startsWith(`${RECEIPT_PREFIX}\x02`);
}

/** The first key of a range, or with `reverse` its last. */
export async function outerKey(
  store: Reader,
  operation: KvOperation,
  { start, end }: KeyRange = ALL_KEYS,
  reverse = false,
): Promise<Deno.KvKey | undefined> {
  const range = { start, end, limit: 1, reverse };
  const [key] = store.index && hasKeys(range)
    ? await whenUnlocked(operation, () => store.index!.keys(range))
    : (await readRange(store, operation, range)).map(({ key }) => key);
  return key === undefined ? undefined : decodeKey(key);
}

/** One strongly consistent read. */
export async function readRange(
  store: Reader,
  operation: KvOperation,
  range: ReadRange,
): Promise<StoredEntry[]> {
  return hasKeys(range) ? (await whenUnlocked(operation, () => store.readBulk([range])))[0] : [];
}

export interface StoredPage {
  page: StoredEntry[];
  /** All that was read, which with a pattern is more than `page`. */
  found: StoredEntry[];
  /** What to read next, unless the range has ended. Its `limit` is for about a megabyte. */
  rest?: ReadRange;
}

/**
 * Reads the start of a range, and keeps the entries that match `pattern`. Going forwards, the last
 * of a full page is left for the next, because Deno's `list` cannot start just after a key.
 */
export async function readPage(
  store: Reader,
  operation: KvOperation,
  range: ReadRange,
  pattern?: KeyPattern,
): Promise<StoredPage> {
  const { start, end, reverse } = range;
  const found = await readRange(store, operation, range);
  const last = found.at(-1)?.key;
  if (!last) return { page: [], found };
  // Deno's own remote client drops the sign of a NaN, which puts its key out of order.
  if (reverse && (last >= end || found.some(({ key }) => key < last))) {
    throw new Error("A key holds a negated NaN, so this store can only be listed forwards");
  }
  const isFull = found.length === range.limit;
  let page = isFull && !reverse ? found.slice(0, -1) : found;
  if (pattern) page = page.filter(({ key }) => pattern.matches(key));
  if (reverse || (start < `${RECEIPT_PREFIX}\xff` && last > RECEIPT_PREFIX)) {
    page = page.filter(({ key }) => !isReceiptKey(key));
  }
  if (!isFull) return { page, found };
  const fitting = Math.floor(PAGE_BYTES / meanSize(found, sizeOf));
  const useful = pattern?.nextPageSize(found, reverse) ?? Infinity;
  const limit = Math.max(2, Math.min(MAX_READ_ENTRIES, fitting, useful));
  const edge = pattern?.jumpFrom(last, reverse) ?? last;
  const rest = { start: reverse ? start : edge, end: reverse ? edge : end, limit, reverse };
  return { page, found, rest: hasKeys(rest) ? rest : undefined };
}

/** Mean bytes of a decoded entry. */
export function sampledSize(page: Deno.KvEntry<unknown>[]): number {
  return meanSize(page, ({ key, value }) => estimateSize(key) + estimateSize(value));
}

/** From a few entries that include the last: the next page is most like it. */
export function meanSize<Item>(page: Item[], weigh: (entry: Item) => number): number {
  const step = Math.ceil(page.length / SIZE_SAMPLES);
  let bytes = 0;
  for (let index = page.length - 1; index >= 0; index -= step) bytes += weigh(page[index]);
  return bytes / Math.ceil(page.length / step);
}
