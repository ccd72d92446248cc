import { estimateSize } from "../../database/codec/estimate_size.ts";
import { MAX_READ_ENTRIES } from "../../database/limits.ts";
import type { KvOperation } from "../options.ts";
import { type Readable, readerOf } from "../../backends/reader_of.ts";
import type { Entry, OnUnreadable } from "./decode_entries.ts";
import { outerKey, readPage } from "./read_page.ts";
import type { Selector } from "./selector.ts";
import { splitPoints } from "./split_points.ts";

/** Nothing is known about the values of a new range, and a full page of them could be 64 MB. */
const FIRST_PAGE = 100;
const PAGE_BYTES = 1 << 20;
const BYTES_AHEAD = 8 << 20;
const NEAR_STORE_READERS = 4;
const SIZE_SAMPLES = 16;

export interface ScanOptions {
  onUnreadable?: OnUnreadable;
  /** The entries to ask for at first, where their size is known. At least 2. */
  firstPage?: number;
}

/** A page, and the keys of which it holds all that exist. Its bounds share no array with it. */
export interface Span {
  page: Entry[];
  covers: Selector;
}

/** Keys from `start` up to `end` that are yet to be read. */
interface Range extends Selector {
  limit: number;
  /** A page has been read up to `start`. */
  continues?: boolean;
  /** The highest key in the range, once it has been looked up. */
  highest?: Deno.KvKey;
}

/** The entries of selectors that do not overlap, a page at a time, in no set order. */
export async function* scanPages(
  kv: Readable,
  operation: KvOperation,
  selectors: Selector | Selector[],
  options?: ScanOptions,
): AsyncGenerator<Entry[], void> {
  for await (const { page } of scanSpans(kv, operation, selectors, options)) {
    if (page.length > 0) yield page;
  }
}

/**
 * A range that proves long is split while readers are idle. Spans never overlap and leave no gap,
 * wherever the splits fall. With a single reader they come in order.
 */
export async function* scanSpans(
  kv: Readable,
  operation: KvOperation,
  selectors: Selector | Selector[],
  { onUnreadable, firstPage = FIRST_PAGE }: ScanOptions = {},
): AsyncGenerator<Span, void> {
  const unread = [selectors].flat().map((selector): Range => ({ ...selector, limit: firstPage }));
  const ready: Span[] = [];
  const reading = new Set<Promise<void>>();
  const mostReaders = readerOf(kv).capabilities.parallelReads ? operation.concurrency : 1;
  let readers = mostReaders;
  let entriesRead = 0;
  let quickestMs = Infinity;
  let wake = () => {};

  const idleReaders = () => readers - reading.size - unread.length;

  async function read(range: Range): Promise<void> {
    const worthSplitting = range.continues && entriesRead >= MAX_READ_ENTRIES && idleReaders() > 1;
    const askedAt = performance.now();
    const [{ page, next }, highest] = await Promise.all([
      readPage(kv, operation, range, range.limit, onUnreadable),
      range.highest ?? (worthSplitting ? outerKey(kv, operation, range, true) : undefined),
    ]);
    quickestMs = Math.min(quickestMs, performance.now() - askedAt);
    if (next) {
      const entryBytes = page.length > 0 ? sampledSize(page) : PAGE_BYTES / FIRST_PAGE;
      const limit = Math.max(2, Math.min(MAX_READ_ENTRIES, Math.floor(PAGE_BYTES / entryBytes)));
      const byMemory = Math.ceil(BYTES_AHEAD / (limit * entryBytes));
      // Readers hide waiting. On a store that answers at once, more than a few only cost memory.
      const byLatency = NEAR_STORE_READERS + Math.floor(quickestMs);
      readers = Math.min(mostReaders, byMemory, byLatency);
      const splits = highest
        ? splitPoints([...page.map(({ key }) => key), next], highest, idleReaders())
        : [];
      const rest = remainder({ ...range, limit, highest }, next, splits);
      unread.splice(mostReaders === 1 ? 0 : unread.length, 0, ...rest);
    }
    entriesRead += page.length;
    const { prefix, start, end, floor } = range;
    ready.push({ page, covers: { prefix, start, end: next ?? end, floor } });
  }

  function startReaders(): void {
    while (unread.length > 0 && reading.size + ready.length < readers) {
      const reader = read(unread.shift()!).catch((cause) => operation.stop(cause)).then(() => {
        reading.delete(reader);
        wake();
      });
      reading.add(reader);
    }
  }

  try {
    while (true) {
      operation.stopped.throwIfAborted();
      const span = ready.shift();
      startReaders();
      if (span) yield span;
      else if (reading.size > 0) await new Promise<void>((resolve) => wake = resolve);
      else return;
    }
  } finally {
    await Promise.all(reading);
  }
}

/** What is left of `range` from `next` on, cut at `splits`. */
function remainder(range: Range, next: Deno.KvKey, splits: Deno.KvKey[]): Range[] {
  return [next, ...splits].map((start, index) => ({
    prefix: range.prefix,
    floor: range.floor,
    start,
    end: splits[index] ?? range.end,
    limit: index === 0 ? range.limit : Math.min(range.limit, FIRST_PAGE),
    continues: index === 0,
    highest: index === splits.length ? range.highest : undefined,
  }));
}

/** Mean bytes of an entry, from a few that include the last: the next page is most like it. */
export function sampledSize(page: Entry[]): number {
  const step = Math.ceil(page.length / SIZE_SAMPLES);
  let bytes = 0;
  for (let index = page.length - 1; index >= 0; index -= step) {
    bytes += estimateSize(page[index].key) + estimateSize(page[index].value);
  }
  return bytes / Math.ceil(page.length / step);
}
