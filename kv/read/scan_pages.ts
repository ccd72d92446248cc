import { encodeKey } from "../codec/encode_key.ts";
import { estimateSize } from "../codec/estimate_size.ts";
import { MAX_READ_ENTRIES } from "../limits.ts";
import { listOnce, type Page, readPage } from "./read_page.ts";
import type { Selector } from "./selector.ts";
import { snapshotKey } from "../write/copy_input.ts";
import { splitPoints } from "./split_points.ts";
import type { KvOperation } from "../store/options.ts";

/** Nothing is known about the values of a new range, and a full page of them could be 64 MB. */
const FIRST_PAGE = 100;
const PAGE_BYTES = 1 << 20;
const BYTES_AHEAD = 8 << 20;
const NEAR_STORE_READERS = 4;
const SIZE_SAMPLES = 16;

/** Keys from `start` up to `end` that are yet to be read. */
interface Range extends Selector {
  limit: number;
  /** Set when `start` is the last key of the page before, encoded. */
  alreadyRead?: string;
  /** The highest key in the range, once it has been looked up. */
  highest?: Deno.KvKey;
}

/**
 * The entries of `selector`, a page at a time, in no set order. A range that proves long is split
 * while readers are idle. Ranges never overlap and leave no gap, wherever the splits fall.
 */
export async function* scanPages(
  kv: Deno.Kv,
  operation: KvOperation,
  selector: Selector,
): AsyncGenerator<Page, void> {
  const unread: Range[] = [{ ...selector, limit: FIRST_PAGE }];
  const ready: Page[] = [];
  const reading = new Set<Promise<void>>();
  let readers = operation.concurrency;
  let entriesRead = 0;
  let quickestMs = Infinity;
  let wake = () => {};

  const idleReaders = () => readers - reading.size - unread.length;

  async function read(range: Range): Promise<void> {
    const worthSplitting = range.alreadyRead && entriesRead >= MAX_READ_ENTRIES &&
      idleReaders() > 1;
    const askedAt = performance.now();
    const [page, highest] = await Promise.all([
      readPage(kv, operation, range, range.limit),
      range.highest ??
        (worthSplitting
          ? listOnce(kv, operation, range, 1, true).then(([last]) => last?.key)
          : undefined),
    ]);
    quickestMs = Math.min(quickestMs, performance.now() - askedAt);
    if (page.length === range.limit) {
      const entryBytes = sampledSize(page);
      const limit = Math.max(2, Math.min(MAX_READ_ENTRIES, Math.floor(PAGE_BYTES / entryBytes)));
      const byMemory = Math.ceil(BYTES_AHEAD / (limit * entryBytes));
      // Readers hide waiting. On a store that answers at once, more than a few only cost memory.
      const byLatency = NEAR_STORE_READERS + Math.floor(quickestMs);
      readers = Math.min(operation.concurrency, byMemory, byLatency);
      const splits = highest ? splitPoints(page.map(({ key }) => key), highest, idleReaders()) : [];
      unread.push(...remainder({ ...range, limit, highest }, page.at(-1)!.key, splits));
    }
    if (page.length > 0 && encodeKey(page[0].key) === range.alreadyRead) page.shift();
    entriesRead += page.length;
    if (page.length > 0) ready.push(page);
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
      const page = ready.shift();
      startReaders();
      if (page) yield page;
      else if (reading.size > 0) await new Promise<void>((resolve) => wake = resolve);
      else return;
    }
  } finally {
    await Promise.all(reading);
  }
}

/**
 * What is left of `range` after `lastRead`, cut at `splits`. It starts at that key, not after it,
 * because a key of the greatest length has no successor that the store accepts.
 */
function remainder(range: Range, lastRead: Deno.KvKey, splits: Deno.KvKey[]): Range[] {
  // The caller gets the entry, and may change its key.
  const start = snapshotKey(lastRead);
  return [start, ...splits].map((from, index) => ({
    prefix: range.prefix,
    start: from,
    end: splits[index] ?? range.end,
    limit: index === 0 ? range.limit : Math.min(range.limit, FIRST_PAGE),
    alreadyRead: index === 0 ? encodeKey(start) : undefined,
    highest: index === splits.length ? range.highest : undefined,
  }));
}

/** Mean bytes of an entry, from a few that include the last: the next page is most like it. */
export function sampledSize(page: Page): number {
  const step = Math.ceil(page.length / SIZE_SAMPLES);
  let bytes = 0;
  for (let index = page.length - 1; index >= 0; index -= step) {
    bytes += estimateSize(page[index].key) + estimateSize(page[index].value);
  }
  return bytes / Math.ceil(page.length / step);
}
