import { monotonicNow } from "../../../core/timers.ts";
import { estimateSize } from "../../database/codec/estimate_size.ts";
import { keyOf, sizeOf } from "../../database/codec/lazy_entry.ts";
import type { StoredEntry } from "../../database/codec/stored.ts";
import { MAX_READ_ENTRIES } from "../../database/limits.ts";
import type { Reader } from "../../database/reader.ts";
import type { KvOperation } from "../options.ts";
import { decodePage, type Entry, type OnUnreadable, toPortable } from "./decode_entries.ts";
import { outerKey, readStoredPage } from "./read_page.ts";
import type { Selector } from "./selector.ts";
import { splitPoints } from "./split_points.ts";

/** Nothing is known about the values of a new range, and a full page of them could be 64 MB. */
export const FIRST_PAGE = 100;
const PAGE_BYTES = 1 << 20;
const BYTES_AHEAD = 8 << 20;
const NEAR_STORE_READERS = 4;
const SIZE_SAMPLES = 16;

/** A page, and the keys of which it holds all that exist. Its bounds share no array with it. */
export interface Span {
  page: StoredEntry[];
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

/** The decoded entries of selectors that do not overlap, a page at a time, in no set order. */
export async function* scanPages(
  store: Reader,
  operation: KvOperation,
  selectors: Selector[],
  onUnreadable?: OnUnreadable,
): AsyncGenerator<Entry[], void> {
  for await (const span of scanSpans(store, operation, selectors)) {
    const page = await decodePage(store, operation, span.page, onUnreadable);
    if (page.length > 0) yield page;
  }
}

/** Like {@linkcode scanSpans}, for entries on their way to another store. See `toPortable`. */
export async function* scanPortable(
  store: Reader,
  operation: KvOperation,
  selectors: Selector[],
): AsyncGenerator<Span, void> {
  for await (const { page, covers } of scanSpans(store, operation, selectors)) {
    yield { page: await toPortable(store, operation, page), covers };
  }
}

/**
 * Reads entries as bytes. A range that proves long is split while readers are idle. Spans never
 * overlap and leave no gap, wherever the splits fall. With a single reader they come in order.
 * `firstPage`, at least 2, is how many entries to ask for at first.
 */
export async function* scanSpans(
  store: Reader,
  operation: KvOperation,
  selectors: Selector[],
  firstPage: number = FIRST_PAGE,
): AsyncGenerator<Span, void> {
  const unread = selectors.map((selector): Range => ({ ...selector, limit: firstPage }));
  const ready: Span[] = [];
  const reading = new Set<Promise<void>>();
  const mostReaders = store.traits.isLocal ? 1 : operation.concurrency;
  let readers = mostReaders;
  let entriesRead = 0;
  let quickestMs = Infinity;
  let wake = () => {};

  const idleReaders = () => readers - reading.size - unread.length;

  async function read(range: Range): Promise<void> {
    const worthSplitting = range.continues && entriesRead >= MAX_READ_ENTRIES && idleReaders() > 1;
    const askedAt = monotonicNow();
    const [{ page, found, next, floor, most }, highest] = await Promise.all([
      readStoredPage(store, operation, range, range.limit),
      range.highest ?? (worthSplitting ? outerKey(store, operation, range, true) : undefined),
    ]);
    quickestMs = Math.min(quickestMs, monotonicNow() - askedAt);
    if (next) {
      const entryBytes = meanSize(found, sizeOf);
      const limit = pageSizeFor(entryBytes, most);
      const byMemory = Math.ceil(BYTES_AHEAD / (limit * entryBytes));
      // Readers hide waiting. On a store that answers at once, more than a few only cost memory.
      const byLatency = NEAR_STORE_READERS + Math.floor(quickestMs);
      readers = Math.min(mostReaders, byMemory, byLatency);
      const splits = highest && idleReaders() > 0
        ? splitPoints([...found.map(keyOf), next], highest, idleReaders())
        : [];
      const rest = remainder({ ...range, floor, limit, highest }, next, splits);
      unread.splice(mostReaders === 1 ? 0 : unread.length, 0, ...rest);
    }
    entriesRead += found.length;
    const { prefix, start, end, pattern } = range;
    ready.push({ page, covers: { prefix, start, end: next ?? end, floor: range.floor, pattern } });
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
    pattern: range.pattern,
    start,
    end: splits[index] ?? range.end,
    limit: index === 0 ? range.limit : Math.min(range.limit, FIRST_PAGE),
    continues: index === 0,
    highest: index === splits.length ? range.highest : undefined,
  }));
}

/** How many entries of this size to ask for at once. One of them is held back, so two at least. */
export function pageSizeFor(entryBytes: number, most = Infinity): number {
  return Math.max(2, Math.min(MAX_READ_ENTRIES, Math.floor(PAGE_BYTES / entryBytes), most));
}

/** Mean bytes of a decoded entry. */
export function sampledSize(page: Entry[]): number {
  return meanSize(page, ({ key, value }) => estimateSize(key) + estimateSize(value));
}

/** From a few entries that include the last: the next page is most like it. */
export function meanSize<Item>(page: Item[], weigh: (entry: Item) => number): number {
  const step = Math.ceil(page.length / SIZE_SAMPLES);
  let bytes = 0;
  for (let index = page.length - 1; index >= 0; index -= step) bytes += weigh(page[index]);
  return bytes / Math.ceil(page.length / step);
}
