import { blobKeyOf } from "../blob/layout.ts";
import type { KvOperation } from "../bulk/options.ts";
import { decodePage, type Entry } from "../bulk/read/decode_entries.ts";
import { getMany } from "../bulk/read/get_many.ts";
import { FIRST_PAGE, readPage, sampledSize } from "../bulk/read/read_page.ts";
import { scanSpans } from "../bulk/read/scan_pages.ts";
import type { KeyRanges } from "../bulk/read/selection.ts";
import { under } from "../bulk/read/selector.ts";
import { encodeKey } from "../database/codec/encode_key.ts";
import { type ByteText, hasKeys, type KeyRange, type ReadRange } from "../database/codec/stored.ts";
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
 * The values and blobs of a selection, in key order and in pages of about a megabyte. It reports
 * the entries that it has looked at as progress.
 */
export async function* readInOrder(
  store: Reader,
  operation: KvOperation,
  selection: KeyRanges,
  { reverse = false, limit: wanted = Infinity, filter }: Order,
): AsyncGenerator<ValueOrBlob[], void> {
  const keep = (page: Entry[]) => {
    operation.noteRead(page.length);
    return filter ? page.filter((entry) => filter.matches(entry)) : page;
  };
  async function* pages(): AsyncGenerator<Entry[], void> {
    const { pattern } = selection;
    const ranges = filter && !reverse && !store.traits.isLocal
      ? yield* inParallel(store, operation, selection, keep)
      : selection.ranges;
    let pageSize = FIRST_PAGE;
    for (const whole of reverse ? ranges.toReversed() : ranges) {
      for (let range: KeyRange | undefined = whole; range;) {
        const limit = filter || pattern ? pageSize : Math.min(pageSize, wanted + 1);
        const read = await readPage(store, operation, { ...range, limit, reverse }, pattern);
        const page = await decodePage(store, operation, read.page);
        range = read.rest && pastBlob(read.rest, page.at(-1)?.key);
        pageSize = read.rest?.limit ?? pageSize;
        yield keep(page);
      }
    }
  }
  const foldBlobs = blobFolder(store, operation);
  for await (const page of pages()) {
    const entries = (await foldBlobs(page)).slice(0, wanted);
    if (entries.length > 0) yield entries;
    if ((wanted -= entries.length) === 0) return;
  }
}

/** `rest` without the other entries of the blob that `lastKey` belongs to, if it does. */
function pastBlob({ start, end, reverse }: ReadRange, lastKey: Deno.KvKey = []): KeyRange {
  const head = headOf(lastKey);
  if (!head) return { start, end };
  const [first, past] = [encodeKey(head), under(head).end];
  return reverse
    ? { start, end: first < end ? first : end }
    : { start: past > start ? past : start, end };
}

/**
 * Reads several parts of the ranges at once, as `scan` does, and puts what `keep` leaves of them in
 * order. If that is too much to hold, it stops, and returns the ranges that it has not given.
 */
async function* inParallel(
  store: Reader,
  operation: KvOperation,
  selection: KeyRanges,
  keep: (page: Entry[]) => Entry[],
): AsyncGenerator<Entry[], KeyRange[]> {
  const rest = [...selection.ranges];
  const held = new Map<ByteText, { matches: Entry[]; bytes: number; next: ByteText }>();
  let heldBytes = 0;
  for await (const { page, covers, next } of scanSpans(store, operation, selection)) {
    const matches = keep(await decodePage(store, operation, page));
    const bytes = matches.length && matches.length * (sampledSize(matches) + ENTRY_OVERHEAD);
    held.set(covers.ranges[0].start, { matches, bytes, next });
    heldBytes += bytes;
    for (let first; rest.length > 0 && (first = held.get(rest[0].start));) {
      held.delete(rest[0].start);
      heldBytes -= first.bytes;
      rest[0] = { start: first.next, end: rest[0].end };
      if (!hasKeys(rest[0])) rest.shift();
      if (first.matches.length > 0) yield first.matches;
    }
    if (heldBytes > HELD_BYTES) break;
  }
  return rest;
}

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
