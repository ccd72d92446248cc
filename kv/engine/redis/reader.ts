import { toByteText } from "../../codec/byte_text.ts";
import { isOneKey, type ReadRange, type StoredEntry } from "../../codec/stored.ts";
import { MAX_READ_ENTRIES } from "../../limits.ts";
import type { Page } from "../backend.ts";
import type { Database } from "./database.ts";
import { DeclaredKeys, fromRecord, hashOf, splitReply } from "./layout.ts";
import { GET, LIST } from "./lua/read.ts";
import { cutByWeight, TickBatch, type Waiting } from "./tick_batch.ts";

/** What the reads of one tick may ask of Upstash, whose replies are base64 and capped at 10 MB. */
const UPSTASH_REPLY_BYTES = 5_000_000;
/** More than the largest page. */
const ANY_REPLY_BYTES = 1_000_000_000;

type Read = Waiting<ReadRange[], Page[]>;

/** Sends the reads of one tick: all gets as one script call, and each list page as one more. */
export class Reader {
  readonly #database: Database;
  readonly #reads = new TickBatch<ReadRange[], Page[]>((reads) => this.#send(reads));
  /** Lowered when a reply was cut for its size, so that the server does not read far past the cut. */
  #keysAtOnce = MAX_READ_ENTRIES;

  constructor(database: Database) {
    this.#database = database;
  }

  read(ranges: ReadRange[]): Promise<Page[]> {
    return ranges.length === 0 ? Promise.resolve([]) : this.#reads.add(ranges);
  }

  flush(): void {
    this.#reads.flush();
  }

  #send(reads: Read[]): void {
    const gets: Read[] = [];
    const lists: Read[] = [];
    for (const read of reads) (read.request.every(isOneKey) ? gets : lists).push(read);
    const runs = cutByWeight(gets, ({ request }) => request.length / this.#keysAtOnce);
    const room = String(
      this.#database.store.isUpstash
        ? Math.ceil(UPSTASH_REPLY_BYTES / (runs.length + lists.length))
        : ANY_REPLY_BYTES,
    );
    for (const run of runs) {
      this.#get(run, room).catch((error) => run.forEach(({ reject }) => reject(error)));
    }
    for (const { request, resolve, reject } of lists) {
      this.#list(request, room).then(resolve, reject);
    }
  }

  async #get(reads: Read[], room: string): Promise<void> {
    const { store, layout } = this.#database;
    const declared = new DeclaredKeys(layout, []);
    const words = [room];
    for (const { request } of reads) {
      for (const { start } of request) words.push(declared.placeOf(hashOf(start)), start);
    }
    const records = splitReply(
      await this.#database.run(() => GET.run(store, declared.keys, words)) as Uint8Array,
    );
    let next = 0;
    for (const read of reads) {
      // The keys of one read are one snapshot, so half an answer is none.
      if (next + read.request.length > records.length) {
        next = Infinity;
        this.#reads.put(read);
        continue;
      }
      read.resolve(read.request.map(({ start }) => {
        const record = records[next++];
        return { entries: record.length > 0 ? [fromRecord(start, record)] : [] };
      }));
    }
    const fitting = next === Infinity ? records.length : this.#keysAtOnce;
    this.#keysAtOnce = Math.min(MAX_READ_ENTRIES, 2 * fitting);
  }

  async #list(ranges: ReadRange[], room: string): Promise<Page[]> {
    const { store, layout } = this.#database;
    const words = [room, ...ranges.flatMap(rangeWords)];
    const pages = await this.#database.run(() => LIST.run(store, layout.allKeys, words));
    return (pages as Uint8Array[]).map((page) => {
      const items = splitReply(page);
      const entries: StoredEntry[] = [];
      for (let at = 1; at < items.length; at += 2) {
        entries.push(fromRecord(toByteText(items[at]), items[at + 1]));
      }
      return { entries, stoppedAt: toByteText(items[0]) || undefined };
    });
  }
}

/** A range as the scripts take it. */
export function rangeWords({ start, end, limit, reverse }: ReadRange): string[] {
  const bounds = [`[${start}`, `(${end}`];
  return [...reverse ? bounds.reverse() : bounds, String(limit), reverse ? "reverse" : ""];
}
