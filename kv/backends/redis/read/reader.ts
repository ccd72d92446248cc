import { cutByWeight } from "../../../../core/chunk.ts";
import { monotonicNow } from "../../../../core/timers.ts";
import { text } from "../../../../redis/bytes.ts";
import type { RawReply } from "../../../../redis/store.ts";
import { toByteText } from "../../../database/codec/byte_text.ts";
import { isOneKey, type ReadRange, type StoredEntry } from "../../../database/codec/stored.ts";
import { MAX_READ_ENTRIES, MAX_VALUE_BYTES } from "../../../database/limits.ts";
import type { Database } from "../database.ts";
import { answerWhenSafe, type Page, type Read } from "../durability/answer_when_safe.ts";
import { DeclaredKeys, fromRecord, hashOf, MARK, splitReply } from "../layout.ts";
import { GET, LIST, ROUND_TRIP_BYTES, SMALL_RECORD_BYTES } from "../lua/read.ts";
import { PlainRead } from "./plain_read.ts";
import { type Budgets, budgetsOf } from "./read_budgets.ts";
import { areEventual, rangeWords, runRead, wantDeletes } from "./read_script.ts";

/** What the reads of one tick may ask of Upstash, whose replies are base64 and capped at 10 MB. */
const UPSTASH_REPLY_BYTES = 5_000_000;
/** What one round of plain commands fetches for gets. */
const LARGE_GETS_BYTES = 1_000_000;
/** The most gets in a script that has to return its records whatever their size. */
const MOST_GETS_OF_ANY_SIZE = 100;
/** How often a large page is fetched by plain commands while it keeps changing. */
const PLAIN_TRIES = 2;
const SIZE_SIGN = "#".charCodeAt(0);

/** How the script GET or LIST runs. */
interface Mode {
  /** The bytes at which it cuts its reply short. By default, what small records would take. */
  room?: number;
  /** Instead of cutting the reply short, it leaves large records to plain commands. */
  leave?: "leave-large" | "leave-unmeasured";
  /** Whether it goes in this tick, and does not wait for its budget. */
  isUrgent?: boolean;
}

/** One script for all, since other calls could come between it and plain commands. */
const IN_ONE_GO: Mode = { room: 1_000_000_000, isUrgent: true };

/**
 * Sends the reads of one tick: all gets as one script call, and each list page as one more. On Valkey
 * the scripts leave large records to plain commands. Upstash would bill those and send them to a
 * replica, so there a script stops at what fits, and the rest is gathered again.
 */
export class BatchReader {
  readonly #database: Database;
  readonly #budgets: Budgets;
  #gathered: (Read & { mostKeys?: number })[] = [];
  /** Whether the last gets were of large values. The next few then skip the script's round trip. */
  #expectsLarge = false;
  #serverClockAhead = 0;

  constructor(database: Database) {
    this.#database = database;
    this.#budgets = budgetsOf(database);
  }

  /** The time on the server, which is known once a get has met an entry that expires. */
  get serverTime(): number {
    return monotonicNow() + this.#serverClockAhead;
  }

  read(ranges: ReadRange[], consistency?: Deno.KvConsistencyLevel): Promise<Page[]> {
    if (ranges.length === 0) return Promise.resolve([]);
    const isEventual = consistency === "eventual";
    return new Promise((resolve, reject) => this.#gather({ ranges, isEventual, resolve, reject }));
  }

  /** With `keepsOrder`, the reads run before anything that is sent after them. */
  flush(keepsOrder = false): void {
    const reads = this.#gathered;
    if (reads.length === 0) return;
    this.#gathered = [];
    const guard = areEventual(reads) ? undefined : this.#database.durability.beginRead();
    const [gets, lists]: typeof reads[] = [[], []];
    for (const read of reads) {
      if (!read.isEventual) read.guard = guard;
      (read.ranges.every(isOneKey) ? gets : lists).push(read);
    }
    const { isUpstash } = this.#database.store;
    const most = keepsOrder && !isUpstash ? MOST_GETS_OF_ANY_SIZE : MAX_READ_ENTRIES;
    const runs = cutByWeight(gets, ({ ranges, mostKeys = most }) => ranges.length / mostKeys);
    let mode: Mode = keepsOrder ? IN_ONE_GO : { leave: "leave-large" };
    const room = Math.ceil(UPSTASH_REPLY_BYTES / (runs.length + lists.length));
    if (isUpstash) mode = { room, isUrgent: keepsOrder };

    for (const run of runs) this.#settle(run, this.#get(run, mode));
    // A page's size matters only when others compete for the budget.
    const { smallPages, largePages } = this.#budgets;
    const isOnlyPage = lists.length === 1 && smallPages.isIdle && largePages.isIdle;
    if (mode.leave && isOnlyPage) mode = { leave: "leave-unmeasured" };
    for (const read of lists) this.#settle([read], this.#list(read, mode));
  }

  readonly #gather = (read: Read & { mostKeys?: number }): void => {
    if (this.#gathered.push(read) === 1) Promise.resolve().then(() => this.flush());
  };

  async #get(reads: Read[], mode: Mode): Promise<void> {
    const { layout } = this.#database;
    const declared = new DeclaredKeys(layout, wantDeletes(reads) ? [layout.fixedKeys[0]] : []);
    const words: string[] = [];
    for (const { ranges } of reads) {
      for (const { start } of ranges) words.push(declared.placeOf(hashOf(start)), start);
    }
    const count = words.length / 2;
    const mostBytes = count * MAX_VALUE_BYTES;
    const skipsScript = mode.leave && this.#expectsLarge && mostBytes <= LARGE_GETS_BYTES &&
      this.#budgets.largeGets.hasRoom(mostBytes);
    if (skipsScript) return await this.#getLarge(reads, mostBytes);
    const reply = await this.#run(GET, declared.keys, words, reads, count, mode);
    const deletes = Array.isArray(reply) ? text(reply[1]) : undefined;
    const items = splitReply((Array.isArray(reply) ? reply[0] : reply) as Uint8Array);
    if (items[0].length > 0) this.#serverClockAhead = Number(toByteText(items[0])) - monotonicNow();

    const large: [Read, number][] = [];
    let [next, allBytes] = [1, 0];
    for (const read of reads) {
      const first = next;
      // The reply was cut short. The keys of one read are one snapshot, so it is sent again whole.
      if ((next += read.ranges.length) > items.length) {
        this.#gather({ ...read, mostKeys: Math.min(MAX_READ_ENTRIES, 2 * (items.length - 1)) });
        continue;
      }
      const pages: Page[] = [];
      let bytes = 0;
      for (let at = first; at < next; at++) {
        const item = items[at];
        const isLeft = item[0] === SIZE_SIGN;
        bytes += isLeft ? Number(toByteText(item.subarray(1))) : item.length;
        const { start } = read.ranges[at - first];
        if (!isLeft) pages.push({ entries: item.length > 0 ? [fromRecord(start, item)] : [] });
      }
      allBytes += bytes;
      if (pages.length < read.ranges.length) large.push([read, bytes]);
      else this.#answer(read, pages, deletes);
    }
    if (mode.leave) this.#expectsLarge = allBytes > roomForSmall(count);
    for (const part of cutByWeight(large, ([, bytes]) => bytes / LARGE_GETS_BYTES)) {
      const run = part.map(([read]) => read);
      this.#settle(run, this.#getLarge(run, part.reduce((sum, [, bytes]) => sum + bytes, 0)));
    }
  }

  #getLarge(reads: Read[], bytes: number): Promise<void> {
    return this.#budgets.largeGets.holding(bytes, async () => {
      const keys = reads.flatMap(({ ranges }) => ranges.map(({ start }) => start));
      const found = await PlainRead.send(this.#database, reads, keys);
      this.#serverClockAhead = found.now - monotonicNow();
      this.#expectsLarge = found.bytes > roomForSmall(keys.length);
      const changed = reads.filter((read) => {
        const pages = found.gets(read.ranges);
        if (pages) this.#answer(read, pages, found.deletes);
        return !pages;
      });
      if (changed.length > 0) await this.#get(changed, IN_ONE_GO);
    });
  }

  async #list(read: Read, mode: Mode): Promise<void> {
    const { ranges } = read;
    const count = ranges.reduce((sum, { limit }) => sum + limit, 0);
    const [{ allKeys }, words] = [this.#database.layout, ranges.flatMap(rangeWords)];
    const reply = await this.#run(LIST, allKeys, words, [read], count, mode) as RawReply[];
    const deletes = wantDeletes([read]) ? text(reply.pop()!) : undefined;
    if (reply[0] instanceof Uint8Array) return this.#answer(read, reply.map(toPage), deletes);

    const [bytes, ...listed] = reply.map(text);
    let keys = listed.flatMap((joined) => joined ? joined.split(MARK) : []);
    await this.#budgets.largePages.holding(Number(bytes), async () => {
      for (let tries = 0; tries < PLAIN_TRIES; tries++) {
        const found = await PlainRead.send(this.#database, [read], keys, ranges);
        const pages = found.pages(ranges);
        if (pages) return this.#answer(read, pages, found.deletes);
        keys = found.listed.flat();
      }
      await this.#list(read, IN_ONE_GO);
    });
  }

  /** Runs GET or LIST for at most `count` entries. */
  #run(
    script: typeof GET,
    keys: string[],
    words: string[],
    reads: Read[],
    count: number,
    mode: Mode,
  ) {
    const database = this.#database;
    const { room = roomForSmall(count), leave = "" } = mode;
    const all = [String(room), leave, wantDeletes(reads) ? "deletes" : ""].concat(words);
    const isEventual = areEventual(reads);
    const run = () => database.read(() => runRead(database.store, script, keys, all, isEventual));
    const budget = script === GET ? this.#budgets.smallGets : this.#budgets.smallPages;
    return mode.isUrgent ? run() : budget.holding(Math.min(room, count * MAX_VALUE_BYTES), run);
  }

  #answer(read: Read, pages: Page[], deletes?: string): void {
    answerWhenSafe(this.#database, read, pages, deletes, this.#gather);
  }

  /** Fails the reads that `work` has not answered when it fails, and keeps `close` waiting for it. */
  #settle(reads: Read[], work: Promise<void>): void {
    this.#database.track(work.catch((error) => reads.forEach(({ reject }) => reject(error))));
  }
}

function roomForSmall(count: number): number {
  return ROUND_TRIP_BYTES + count * SMALL_RECORD_BYTES;
}

function toPage(reply: RawReply): Page {
  const items = splitReply(reply as Uint8Array);
  const entries: StoredEntry[] = [];
  for (let at = 1; at < items.length; at += 2) {
    entries.push(fromRecord(toByteText(items[at]), items[at + 1]));
  }
  return { entries, stoppedAt: toByteText(items[0]) || undefined };
}
