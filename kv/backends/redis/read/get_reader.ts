import { monotonicNow } from "../../../../core/timers.ts";
import { toByteText } from "../../../database/codec/byte_text.ts";
import { MAX_READ_ENTRIES, MAX_VALUE_BYTES } from "../../../database/limits.ts";
import { cutByWeight } from "../../../database/tick_batch.ts";
import type { Database } from "../database.ts";
import { DeclaredKeys, fromRecord, hashOf, splitReply } from "../layout.ts";
import { GET } from "../lua/read.ts";
import { PlainRead } from "./plain_read.ts";
import { budgetsOf } from "./read_budgets.ts";
import {
  type Batch,
  countEntries,
  type Read,
  roomForSmall,
  runBatch,
  settle,
} from "./read_script.ts";

/** What one round of plain commands fetches. */
const PLAIN_BYTES = 1_000_000;
/** The most gets in a script that has to return its records whatever their size. */
const MOST_OF_ANY_SIZE = 100;
const SIZE_SIGN = "#".charCodeAt(0);

/** Reads single keys: by a script, and then by plain commands what that has left as too large. */
export class GetReader {
  readonly #database: Database;
  readonly #readAgain: (read: Read) => void;
  /** Whether the last gets were of large values. The next few then skip the script. */
  #expectsLarge = false;
  #serverClockAhead = 0;

  constructor(database: Database, readAgain: (read: Read) => void) {
    this.#database = database;
    this.#readAgain = readAgain;
  }

  get serverTime(): number {
    return monotonicNow() + this.#serverClockAhead;
  }

  /** Cuts `reads` into the runs that one script each takes. */
  cut(reads: Read[], keepsOrder: boolean): Read[][] {
    const most = keepsOrder && !this.#database.store.isUpstash
      ? MOST_OF_ANY_SIZE
      : MAX_READ_ENTRIES;
    return cutByWeight(reads, ({ ranges, mostKeys = most }) => ranges.length / mostKeys);
  }

  send(reads: Read[], batch: Batch): void {
    const bytes = countEntries(reads) * MAX_VALUE_BYTES;
    const skipsScript = this.#expectsLarge && !batch.keepsOrder && bytes <= PLAIN_BYTES &&
      budgetsOf(this.#database).gets.plain.hasRoom(bytes);
    const work = skipsScript ? this.#plainly(reads, bytes, batch) : this.#byScript(reads, batch);
    settle(this.#database, reads, work);
  }

  async #byScript(reads: Read[], batch: Batch): Promise<void> {
    const { layout, store } = this.#database;
    const declared = new DeclaredKeys(layout, batch.wantsDeletes ? [layout.fixedKeys[0]] : []);
    const words: string[] = [];
    for (const { ranges } of reads) {
      for (const { start } of ranges) words.push(declared.placeOf(hashOf(start)), start);
    }
    const call = { script: GET, keys: declared.keys, words, kind: "gets" } as const;
    const { reply, deletes } = await runBatch(this.#database, call, reads, batch);
    const items = splitReply(reply[0] as Uint8Array);
    if (items[0].length > 0) this.#noteTime(Number(toByteText(items[0])));

    const large: [Read, number][] = [];
    let [next, allBytes] = [1, 0];
    for (const read of reads) {
      const records = items.slice(next, next += read.ranges.length);
      // The reply was cut short. The keys of one read are one snapshot, so it is sent again whole.
      if (records.length < read.ranges.length) {
        this.#readAgain({ ...read, mostKeys: Math.min(MAX_READ_ENTRIES, 2 * (items.length - 1)) });
        continue;
      }
      let bytes = 0;
      for (const item of records) {
        bytes += item[0] === SIZE_SIGN ? Number(toByteText(item.subarray(1))) : item.length;
      }
      allBytes += bytes;
      if (records.some((item) => item[0] === SIZE_SIGN)) large.push([read, bytes]);
      else {
        const pages = records.map((record, at) => ({
          entries: record.length > 0 ? [fromRecord(read.ranges[at].start, record)] : [],
        }));
        batch.answer(read, pages, deletes);
      }
    }
    if (!store.isUpstash && !batch.keepsOrder) {
      this.#expectsLarge = allBytes > roomForSmall(next - 1);
    }
    for (const part of cutByWeight(large, ([, bytes]) => bytes / PLAIN_BYTES)) {
      const run = part.map(([read]) => read);
      const bytes = part.reduce((sum, [, bytes]) => sum + bytes, 0);
      settle(this.#database, run, this.#plainly(run, bytes, batch));
    }
  }

  #plainly(reads: Read[], bytes: number, batch: Batch): Promise<void> {
    return budgetsOf(this.#database).gets.plain.holding(bytes, async () => {
      const keys = reads.flatMap(({ ranges }) => ranges.map(({ start }) => start));
      const found = await PlainRead.send(this.#database, {
        keys,
        asSnapshot: keys.length > reads.length,
        isEventual: reads.every((read) => read.isEventual),
        wantsDeletes: batch.wantsDeletes,
      });
      this.#noteTime(found.now);
      this.#expectsLarge = found.bytes > roomForSmall(keys.length);
      const changed = reads.filter((read) => {
        const pages = found.gets(read.ranges);
        if (pages) batch.answer(read, pages, found.deletes);
        return !pages;
      });
      if (changed.length > 0) await this.#byScript(changed, { ...batch, keepsOrder: true });
    });
  }

  #noteTime(serverTime: number): void {
    this.#serverClockAhead = serverTime - monotonicNow();
  }
}
