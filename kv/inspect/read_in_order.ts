import { blobKeyOf } from "../blob/layout.ts";
import type { KvOperation } from "../bulk/options.ts";
import type { Entry } from "../bulk/read/decode_entries.ts";
import { getMany } from "../bulk/read/get_many.ts";
import { listOnce, readPage } from "../bulk/read/read_page.ts";
import { sampledSize } from "../bulk/read/scan_pages.ts";
import { rangeOf, type Selector } from "../bulk/read/selector.ts";
import { encodeKey } from "../database/codec/encode_key.ts";
import { MAX_READ_ENTRIES } from "../database/limits.ts";
import type { Reader } from "../database/reader.ts";
import { blobEntry, valueEntry, type ValueOrBlob } from "./value_or_blob.ts";

const FIRST_PAGE = 100;
const PAGE_BYTES = 1 << 20;

/** Reads a page, and gives what is left of its range. That skips the rest of a blob's parts. */
type Step = (
  store: Reader,
  operation: KvOperation,
  range: Selector,
  limit: number,
) => Promise<{ page: Entry[]; rest?: Selector }>;

/** The values and blobs of sorted ranges, in key order and in pages of about a megabyte. */
export async function* readInOrder(
  store: Reader,
  operation: KvOperation,
  ranges: Selector[],
  { reverse = false, limit: wanted = Infinity },
): AsyncGenerator<ValueOrBlob[], void> {
  const step = reverse ? backwards : forwards;
  const foldBlobs = blobFolder(store, operation);
  let pageSize = FIRST_PAGE;
  for (const whole of reverse ? ranges.toReversed() : ranges) {
    for (let range: Selector | undefined = whole; range && !isEmpty(range);) {
      const { page, rest } = await step(store, operation, range, Math.min(pageSize, wanted + 1));
      const entries = (await foldBlobs(page)).slice(0, wanted);
      if (entries.length > 0) yield entries;
      if ((wanted -= entries.length) === 0) return;
      const fitting = page.length > 0 ? Math.floor(PAGE_BYTES / sampledSize(page)) : pageSize;
      pageSize = Math.max(2, Math.min(MAX_READ_ENTRIES, fitting));
      range = rest;
    }
  }
}

const forwards: Step = async (store, operation, range, limit) => {
  const { page, next } = await readPage(store, operation, range, limit);
  if (!next) return { page };
  const head = page.length > 0 ? headOf(page[page.length - 1].key) : undefined;
  const floor = head && `${encodeKey(head)}\xff`;
  // `true` sorts after every other key part, so this start is past all of the blob's parts.
  const start = floor && encodeKey(next) < floor
    ? { start: [...head, true], floor }
    : { start: next };
  return { page, rest: { ...range, ...start } };
};

const backwards: Step = async (store, operation, range, limit) => {
  const page = await listOnce(store, operation, range, limit, true);
  const last = page.at(-1)?.key;
  if (!last) return { page };
  // Deno's own remote client drops the sign of a NaN, which puts its key out of order.
  if (
    page.some(({ key }) => encodeKey(key) < encodeKey(last)) ||
    encodeKey(last) >= rangeOf(range).end
  ) {
    throw new Error("A key holds a negated NaN, so this store can only be listed forwards");
  }
  return { page, rest: { ...range, end: headOf(last) ?? last } };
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

function isEmpty(range: Selector): boolean {
  const { start, end } = rangeOf(range);
  return start >= end;
}
