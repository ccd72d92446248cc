import { monotonicNow } from "../../../core/timers.ts";
import { keyOf, sizeOf } from "../../database/codec/lazy_entry.ts";
import type { ByteText, ReadRange, StoredEntry } from "../../database/codec/stored.ts";
import { MAX_READ_ENTRIES } from "../../database/limits.ts";
import type { Reader } from "../../database/reader.ts";
import type { KvOperation } from "../options.ts";
import { decodePage, type Entry, type OnUnreadable, toPortable } from "./decode_entries.ts";
import { FIRST_PAGE, meanSize, outerKey, readPage } from "./read_page.ts";
import type { KeyRanges } from "./selection.ts";
import { splitPoints } from "./split_points.ts";

const BYTES_AHEAD = 8 << 20;
const NEAR_STORE_READERS = 4;

/** A page, and the one range of which it holds every selected key. */
export interface Span {
  page: StoredEntry[];
  covers: KeyRanges;
  /** Where the span after it starts, unless a selected range ends here. */
  next: ByteText;
}

/** Keys that are yet to be read. */
interface Range extends ReadRange {
  /** A page has been read up to `start`. */
  continues?: boolean;
  /** The highest key in the range, once it has been looked up. */
  highest?: Deno.KvKey;
}

/** The decoded entries of a selection, a page at a time, in no set order. */
export async function* scanPages(
  store: Reader,
  operation: KvOperation,
  selection: KeyRanges,
  onUnreadable?: OnUnreadable,
): AsyncGenerator<Entry[], void> {
  for await (const span of scanSpans(store, operation, selection)) {
    const page = await decodePage(store, operation, span.page, onUnreadable);
    if (page.length > 0) yield page;
  }
}

/** Like {@linkcode scanSpans}, for entries on their way to another store. See `toPortable`. */
export async function* scanPortable(
  store: Reader,
  operation: KvOperation,
  selection: KeyRanges,
): AsyncGenerator<Span, void> {
  for await (const span of scanSpans(store, operation, selection)) {
    yield { ...span, page: await toPortable(store, operation, span.page) };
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
  { ranges, pattern }: KeyRanges,
  firstPage: number = FIRST_PAGE,
): AsyncGenerator<Span, void> {
  const unread = ranges.map((range): Range => ({ ...range, limit: firstPage, reverse: false }));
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
    const [{ page, found, rest }, highest] = await Promise.all([
      readPage(store, operation, range, pattern),
      range.highest ?? (worthSplitting ? outerKey(store, operation, range, true) : undefined),
    ]);
    quickestMs = Math.min(quickestMs, monotonicNow() - askedAt);
    if (rest) {
      const byMemory = Math.ceil(BYTES_AHEAD / (rest.limit * meanSize(found, sizeOf)));
      // Readers hide waiting. On a store that answers at once, more than a few only cost memory.
      const byLatency = NEAR_STORE_READERS + Math.floor(quickestMs);
      readers = Math.min(mostReaders, byMemory, byLatency);
      const splits = highest && idleReaders() > 0
        ? splitPoints(found.map(keyOf), highest, idleReaders())
        : [];
      unread.splice(mostReaders === 1 ? 0 : unread.length, 0, ...split(rest, splits, highest));
    }
    entriesRead += found.length;
    const covered = { start: range.start, end: rest ? found.at(-1)!.key : range.end };
    ready.push({ page, covers: { ranges: [covered], pattern }, next: rest?.start ?? range.end });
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

/** Cuts `range` at those of `points` that lie in it. */
function split(range: ReadRange, points: ByteText[], highest?: Deno.KvKey): Range[] {
  const starts = [range.start, ...points.filter((point) => point > range.start)];
  return starts.map((start, index) => ({
    start,
    end: starts[index + 1] ?? range.end,
    limit: index === 0 ? range.limit : Math.min(range.limit, FIRST_PAGE),
    reverse: false,
    continues: index === 0,
    highest: index === starts.length - 1 ? highest : undefined,
  }));
}
