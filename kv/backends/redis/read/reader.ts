import { text } from "../../../../redis/bytes.ts";
import type { RawReply } from "../../../../redis/store.ts";
import { toByteText } from "../../../database/codec/byte_text.ts";
import { isOneKey, type ReadRange, type StoredEntry } from "../../../database/codec/stored.ts";
import { MAX_READ_ENTRIES, MAX_VALUE_BYTES } from "../../../database/limits.ts";
import type { Page } from "../../../database/backend.ts";
import type { Database } from "../database.ts";
import { DeclaredKeys, fromRecord, hashOf, MARK, splitReply } from "../layout.ts";
import { GET, LIST, ROUND_TRIP_BYTES, SMALL_RECORD_BYTES } from "../lua/read.ts";
import { PlainRead } from "./plain_read.ts";
import { type ReadBudget, type ReadBudgets, readBudgetsOf } from "./read_budgets.ts";
import { rangeWords, runRead } from "./read_script.ts";
import { cutByWeight, TickBatch, type Waiting } from "../../../database/tick_batch.ts";

/** What the reads of one tick may ask of Upstash, whose replies are base64 and capped at 10 MB. */
const UPSTASH_REPLY_BYTES = 5_000_000;
/** More than the largest page. */
const ANY_REPLY_BYTES = 1_000_000_000;
/** What one round of plain commands fetches for gets. */
const LARGE_GETS_BYTES = 1_000_000;
/** The most gets in a script that has to return its records whatever their size. */
const MOST_GETS_OF_ANY_SIZE = 100;
/** How often a large page is fetched by plain commands while it keeps changing. */
const PLAIN_TRIES = 2;
const SIZE_SIGN = "#".charCodeAt(0);

type Read = Waiting<{ ranges: ReadRange[]; isEventual: boolean }, Page[]>;

/** What a script does about the size of the records: the first two words of GET and LIST. */
interface SizeLimit {
  room: number;
  leavesLarge?: boolean;
  skipsSizes?: boolean;
}

/** Large values take two round trips, and other calls could come between them. */
const NO_SIZE_LIMIT: SizeLimit = { room: ANY_REPLY_BYTES };

/**
 * Sends the reads of one tick: all gets as one script call, and each list page as one more. On Valkey
 * the scripts leave large records to plain commands. Upstash would bill those and send them to a
 * replica, so there a script stops at what fits.
 */
export class BatchReader {
  readonly #database: Database;
  readonly #reads = new TickBatch<Read["request"], Page[]>((reads) => this.#send(reads));
  #mustKeepOrder = false;
  /** Lowered when a reply was cut for its size, so that few keys are sent in vain. */
  #keysAtOnce = MAX_READ_ENTRIES;
  /** Whether the last gets were of large values. The next few then skip the script. */
  #expectsLarge = false;
  /** The server's time minus `performance.now()`. */
  #serverClockAhead = 0;

  constructor(database: Database) {
    this.#database = database;
  }

  get #budgets(): ReadBudgets {
    return readBudgetsOf(this.#database);
  }

  /** The time on the server, which is known once a get has met an entry that expires. */
  get serverTime(): number {
    return performance.now() + this.#serverClockAhead;
  }

  read(ranges: ReadRange[], consistency?: Deno.KvConsistencyLevel): Promise<Page[]> {
    if (ranges.length === 0) return Promise.resolve([]);
    return this.#reads.add({ ranges, isEventual: consistency === "eventual" });
  }

  /** With `mustKeepOrder`, the reads are answered before anything that is sent after them. */
  flush(mustKeepOrder = false): void {
    this.#mustKeepOrder = mustKeepOrder;
    this.#reads.flush();
    this.#mustKeepOrder = false;
  }

  #send(reads: Read[]): void {
    const gets: Read[] = [];
    const lists: Read[] = [];
    for (const read of reads) (read.request.ranges.every(isOneKey) ? gets : lists).push(read);
    const { isUpstash } = this.#database.store;
    const keepsOrder = this.#mustKeepOrder;
    const most = keepsOrder && !isUpstash ? MOST_GETS_OF_ANY_SIZE : this.#keysAtOnce;
    const runs = cutByWeight(gets, ({ request }) => request.ranges.length / most);

    const start = (
      run: Read[],
      budget: ReadBudget,
      ask: (sizeLimit: SizeLimit) => Promise<Next>,
    ) => {
      const count = countEntries(run);
      const sizeLimit: SizeLimit = isUpstash
        ? { room: Math.ceil(UPSTASH_REPLY_BYTES / (runs.length + lists.length)) }
        : keepsOrder
        ? NO_SIZE_LIMIT
        : { room: roomForSmall(count), leavesLarge: true };
      const bytes = Math.min(sizeLimit.room, count * MAX_VALUE_BYTES);
      const asked = keepsOrder ? ask(sizeLimit) : budget.holding(bytes, () => ask(sizeLimit));
      this.#settle(run, asked.then((next) => next?.()));
    };
    const budgets = this.#budgets;
    for (const run of runs) {
      const bytes = countEntries(run) * MAX_VALUE_BYTES;
      const skipsScript = this.#expectsLarge && !keepsOrder && bytes <= LARGE_GETS_BYTES &&
        budgets.largeGets.hasRoom(bytes);
      if (skipsScript) this.#settle(run, this.#getLarge(run, bytes));
      else start(run, budgets.gets, (sizeLimit) => this.#get(run, sizeLimit));
    }
    // A page's size matters only when others compete for the budget.
    const skipsSizes = lists.length === 1 && budgets.pages.isIdle && budgets.largePages.isIdle;
    for (const read of lists) {
      start([read], budgets.pages, (sizeLimit) => this.#list(read, { ...sizeLimit, skipsSizes }));
    }
  }

  /** Fails the reads that `work` has not answered when it fails, and keeps `close` waiting for it. */
  #settle(reads: Read[], work: Promise<unknown>): void {
    this.#database.track(work.catch((error) => reads.forEach(({ reject }) => reject(error))));
  }

  async #get(reads: Read[], sizeLimit: SizeLimit): Promise<Next> {
    const declared = new DeclaredKeys(this.#database.layout, []);
    const words: string[] = [];
    for (const { request } of reads) {
      for (const { start } of request.ranges) words.push(declared.placeOf(hashOf(start)), start);
    }
    const items = splitReply(
      await this.#run(GET, declared.keys, sizeLimit, words, reads) as Uint8Array,
    );
    if (items[0].length > 0) this.#noteTime(Number(toByteText(items[0])));
    const large: [Read, number][] = [];
    let [next, allBytes] = [1, 0];
    for (const read of reads) {
      const { ranges } = read.request;
      const first = next;
      next += ranges.length;
      // The keys of one read are one snapshot, so a read that was answered in part is sent again
      // whole.
      if (next > items.length) {
        this.#reads.put(read);
        continue;
      }
      let [bytes, isLeft] = [0, false];
      for (let at = first; at < next; at++) {
        const isSize = items[at][0] === SIZE_SIGN;
        bytes += isSize ? Number(toByteText(items[at].subarray(1))) : items[at].length;
        isLeft ||= isSize;
      }
      allBytes += bytes;
      if (isLeft) large.push([read, bytes]);
      else {
        const pages: Page[] = [];
        for (let at = first; at < next; at++) {
          const { start } = ranges[at - first];
          pages.push({ entries: items[at].length > 0 ? [fromRecord(start, items[at])] : [] });
        }
        read.resolve(pages);
      }
    }
    const fitting = next > items.length ? items.length - 1 : this.#keysAtOnce;
    this.#keysAtOnce = Math.min(MAX_READ_ENTRIES, 2 * fitting);
    if (sizeLimit.leavesLarge) this.#expectsLarge = allBytes > sizeLimit.room;
    if (large.length === 0) return;
    return () => {
      for (const part of cutByWeight(large, ([, bytes]) => bytes / LARGE_GETS_BYTES)) {
        const run = part.map(([read]) => read);
        this.#settle(run, this.#getLarge(run, part.reduce((sum, [, bytes]) => sum + bytes, 0)));
      }
    };
  }

  #getLarge(reads: Read[], bytes: number): Promise<void> {
    return this.#budgets.largeGets.holding(bytes, async () => {
      const keys = reads.flatMap(({ request }) => request.ranges.map(({ start }) => start));
      const found = await PlainRead.send(this.#database, {
        keys,
        asSnapshot: keys.length > reads.length,
        isEventual: areEventual(reads),
      });
      this.#noteTime(found.now);
      this.#expectsLarge = found.bytes > roomForSmall(keys.length);
      const changed = reads.filter(({ request, resolve }) => {
        const pages = found.gets(request.ranges);
        if (pages) resolve(pages);
        return !pages;
      });
      if (changed.length > 0) await this.#get(changed, NO_SIZE_LIMIT);
    });
  }

  async #list(read: Read, sizeLimit: SizeLimit): Promise<Next> {
    const words = read.request.ranges.flatMap(rangeWords);
    const { allKeys } = this.#database.layout;
    const reply = await this.#run(LIST, allKeys, sizeLimit, words, [read]) as RawReply[];
    if (reply[0] instanceof Uint8Array) {
      return void read.resolve((reply as Uint8Array[]).map(toPage));
    }
    const [bytes, ...listed] = reply.map(text);
    const keys = listed.flatMap((joined) => joined ? joined.split(MARK) : []);
    return () => this.#budgets.largePages.holding(Number(bytes), () => this.#listLarge(read, keys));
  }

  async #listLarge(read: Read, keys: string[]): Promise<void> {
    const { ranges, isEventual } = read.request;
    for (let tries = 0; tries < PLAIN_TRIES; tries++) {
      const found = await PlainRead.send(this.#database, {
        keys,
        ranges,
        asSnapshot: true,
        isEventual,
      });
      const pages = found.pages(ranges);
      if (pages) return read.resolve(pages);
      keys = found.listed.flat();
    }
    await this.#list(read, NO_SIZE_LIMIT);
  }

  #run(script: typeof GET, keys: string[], sizeLimit: SizeLimit, words: string[], reads: Read[]) {
    const leave = sizeLimit.skipsSizes ? "leave-unmeasured" : "leave-large";
    const all = [String(sizeLimit.room), sizeLimit.leavesLarge ? leave : "", ...words];
    const database = this.#database;
    return database.read(() => runRead(database.store, script, keys, all, areEventual(reads)));
  }

  #noteTime(serverTime: number): void {
    this.#serverClockAhead = serverTime - performance.now();
  }
}

/** What is left to do after a script, once its share of the budget has been given back. */
type Next = (() => unknown) | undefined;

function roomForSmall(count: number): number {
  return ROUND_TRIP_BYTES + count * SMALL_RECORD_BYTES;
}

function countEntries(reads: Read[]): number {
  let count = 0;
  for (const { request } of reads) for (const { limit } of request.ranges) count += limit;
  return count;
}

/** Reads that share a script with a strong one are strong, at no further cost. */
function areEventual(reads: Read[]): boolean {
  return reads.every(({ request }) => request.isEventual);
}

function toPage(reply: Uint8Array): Page {
  const items = splitReply(reply);
  const entries: StoredEntry[] = [];
  for (let at = 1; at < items.length; at += 2) {
    entries.push(fromRecord(toByteText(items[at]), items[at + 1]));
  }
  return { entries, stoppedAt: toByteText(items[0]) || undefined };
}
