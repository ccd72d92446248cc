import { blobKeyOf } from "../blob/layout.ts";
import type { KvOperation } from "../bulk/options.ts";
import { decodePage, type Entry } from "../bulk/read/decode_entries.ts";
import { getMany } from "../bulk/read/get_many.ts";
import { isReceiptKey, readRange, readStoredPage } from "../bulk/read/read_page.ts";
import {
  FIRST_PAGE,
  meanSize,
  pageSizeFor,
  sampledSize,
  scanSpans,
} from "../bulk/read/scan_pages.ts";
import { rangeOf, type Selector } from "../bulk/read/selector.ts";
import { decodeKey } from "../database/codec/decode_key.ts";
import { encodeKey } from "../database/codec/encode_key.ts";
import { sizeOf } from "../database/codec/lazy_entry.ts";
import type { ByteText } from "../database/codec/stored.ts";
import type { Reader } from "../database/reader.ts";
import { blobEntry, valueEntry, type ValueOrBlob } from "./value_or_blob.ts";

/** For matches that wait until the ranges before them have been read. */
const HELD_BYTES = 48 << 20;
/** What an entry takes on the heap beyond its stored size. */
const ENTRY_OVERHEAD = 400;

interface Order {
  reverse?: boolean;
  limit?: number;
  /** It must give all entries of a blob the same answer. */
  filter?: { matches(entry: Entry): boolean };
}

/**
 * Reads a page, and gives what is left of its range. That skips the rest of a blob's parts. `size` is
 * how many entries to ask for next.
 */
type Step = (
  store: Reader,
  operation: KvOperation,
  range: Selector,
  limit: number,
) => Promise<{ page: Entry[]; rest?: Selector; size?: number }>;

/**
 * The values and blobs of sorted ranges, in key order and in pages of about a megabyte. It reports
 * the entries that it has looked at as progress.
 */
export async function* readInOrder(
  store: Reader,
  operation: KvOperation,
  ranges: Selector[],
  { reverse = false, limit: wanted = Infinity, filter }: Order,
): AsyncGenerator<ValueOrBlob[], void> {
  const keep = (page: Entry[]) => {
    operation.read += page.length;
    operation.reportProgress();
    return filter ? page.filter((entry) => filter.matches(entry)) : page;
  };
  async function* pages(): AsyncGenerator<Entry[], void> {
    const isSearch = filter || ranges.some(({ pattern }) => pattern);
    const rest = filter && !reverse && !store.traits.isLocal
      ? yield* inParallel(store, operation, ranges, keep)
      : ranges;
    const most = () => isSearch ? Infinity : wanted + 1;
    for await (const page of inTurn(store, operation, rest, reverse, most)) yield keep(page);
  }
  const foldBlobs = blobFolder(store, operation);
  for await (const page of pages()) {
    const entries = (await foldBlobs(page)).slice(0, wanted);
    if (entries.length > 0) yield entries;
    if ((wanted -= entries.length) === 0) return;
  }
}

/** Reads one page after another, each of at most `wanted()` entries. */
async function* inTurn(
  store: Reader,
  operation: KvOperation,
  ranges: Selector[],
  reverse: boolean,
  wanted: () => number,
): AsyncGenerator<Entry[], void> {
  const step = reverse ? backwards : forwards;
  let pageSize = FIRST_PAGE;
  for (const whole of reverse ? ranges.toReversed() : ranges) {
    for (let range: Selector | undefined = whole; range;) {
      const limit = Math.min(pageSize, wanted());
      const { page, rest, size = pageSize } = await step(store, operation, range, limit);
      [range, pageSize] = [rest, size];
      yield page;
    }
  }
}

/**
 * Reads several parts of the ranges at once, as `scan` does, and puts what `keep` leaves of them in
 * order. If that is too much to hold, it stops, and returns the ranges that it has not given.
 */
async function* inParallel(
  store: Reader,
  operation: KvOperation,
  ranges: Selector[],
  keep: (page: Entry[]) => Entry[],
): AsyncGenerator<Entry[], Selector[]> {
  const startOf = (range: Selector) => range.start ? encodeKey(range.start) : rangeOf(range).start;
  const rest = [...ranges];
  const held = new Map<ByteText, { matches: Entry[]; bytes: number; end?: Deno.KvKey }>();
  let heldBytes = 0;
  for await (const { page, covers } of scanSpans(store, operation, ranges)) {
    const matches = keep(await decodePage(store, operation, page));
    const bytes = matches.length && matches.length * (sampledSize(matches) + ENTRY_OVERHEAD);
    held.set(startOf(covers), { matches, bytes, end: covers.end });
    heldBytes += bytes;
    for (let next; rest.length > 0 && (next = held.get(startOf(rest[0])));) {
      held.delete(startOf(rest[0]));
      heldBytes -= next.bytes;
      if (next.end === rest[0].end) rest.shift();
      else rest[0] = { ...rest[0], start: next.end };
      if (next.matches.length > 0) yield next.matches;
    }
    if (heldBytes > HELD_BYTES) break;
  }
  return rest;
}

const forwards: Step = async (store, operation, range, limit) => {
  const read = await readStoredPage(store, operation, range, limit);
  const { next, floor } = read;
  const size = next && pageSizeFor(meanSize(read.found, sizeOf), read.most);
  const page = await decodePage(store, operation, read.page);
  if (!next) return { page };
  const head = page.length > 0 ? headOf(page[page.length - 1].key) : undefined;
  const pastBlob = head && `${encodeKey(head)}\xff`;
  // `true` sorts after every other key part, so this start is past all of the blob's parts.
  const start = pastBlob && encodeKey(next) < pastBlob
    ? { start: [...head, true], floor: pastBlob }
    : { start: next, floor };
  return { page, rest: { ...range, ...start }, size };
};

const backwards: Step = async (store, operation, range, limit) => {
  const { pattern } = range;
  const found = await readRange(store, operation, range, limit, true);
  const last = found.at(-1)?.key;
  if (!last) return { page: [] };
  // Deno's own remote client drops the sign of a NaN, which puts its key out of order.
  if (found.some(({ key }) => key < last) || last >= rangeOf(range).end) {
    throw new Error("A key holds a negated NaN, so this store can only be listed forwards");
  }
  const end = decodeKey(pattern?.jumpFrom(last, true) ?? last);
  const matching = found.filter(({ key }) => !isReceiptKey(key) && (pattern?.matches(key) ?? true));
  return {
    size: pageSizeFor(meanSize(found, sizeOf), pattern?.nextPageSize(found, true)),
    page: await decodePage(store, operation, matching),
    rest: { ...range, end: headOf(end) ?? end },
  };
};

/** Gives a function that replaces the entries of each blob, over successive pages, with one. */
function blobFolder(
  store: Reader,
  operation: KvOperation,
): (page: Entry[]) => Promise<ValueOrBlob[]> {
  const { showsExpiry } = store.traits;
  let lastHead: string | undefined;
  return async (page) => {
    const entries: (ValueOrBlob | Promise<ValueOrBlob | undefined>)[] = [];
    for (const entry of page) {
      const head = headOf(entry.key);
      const id = head && encodeKey(head);
      if (!head) entries.push(valueEntry(entry, showsExpiry));
      else if (id !== lastHead) entries.push(describeBlob(head, entry));
      lastHead = id;
    }
    return (await Promise.all(entries)).filter((entry) => entry !== undefined);
  };

  async function describeBlob(headKey: Deno.KvKey, first: Entry) {
    const isHead = headKey.length === first.key.length;
    const [head] = isHead ? [first] : await getMany(store, operation, [headKey]);
    return blobEntry(headKey.slice(0, -1), head);
  }
}

/** The key of the head, if the entry belongs to a blob. */
function headOf(entryKey: Deno.KvKey): Deno.KvKey | undefined {
  const blobKey = blobKeyOf(entryKey);
  return blobKey && entryKey.slice(0, blobKey.length + 1);
}
