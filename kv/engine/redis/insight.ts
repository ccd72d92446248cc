import { text } from "../../../core/redis/bytes.ts";
import type { ByteText, KeyRange, ReadRange, StoredEntry } from "../../codec/stored.ts";
import { MAX_READ_ENTRIES } from "../../limits.ts";
import type { Insight } from "../../store/insight.ts";
import { rangeAfter, readInFull } from "../backend.ts";
import { MARK } from "./layout.ts";
import { COUNT, LIST_KEYS } from "./lua/read.ts";
import { rangeWords } from "./reader.ts";
import type { RedisBackend } from "./redis_backend.ts";

/** What kvkit's own functions learn from a database on Redis. */
export class RedisInsight implements Insight {
  readonly #backend: RedisBackend;

  constructor(backend: RedisBackend) {
    this.#backend = backend;
  }

  async read(ranges: ReadRange[]): Promise<StoredEntry[][]> {
    this.#checkOpen();
    // Apart, since one snapshot of them all could pass the size of a reply.
    const pages = await Promise.all(ranges.map((range) => readInFull(this.#backend, [range])));
    return pages.map(([entries]) => entries);
  }

  async keys(range: ReadRange): Promise<ByteText[]> {
    const keys: ByteText[] = [];
    for (let rest = range;;) {
      const [last, ...found] = await this.#ask(LIST_KEYS, rangeWords(rest));
      if (keys.push(...found) >= range.limit || !last) return keys.slice(0, range.limit);
      rest = rangeAfter(range, last, MAX_READ_ENTRIES);
    }
  }

  async count({ start, end }: KeyRange): Promise<number> {
    const [total, ...expired] = await this.#ask(COUNT, [
      `[${start}`,
      `(${end}`,
      `${MAX_READ_ENTRIES}`,
    ]);
    if (expired.length < MAX_READ_ENTRIES) {
      return Number(total) - expired.filter((key) => key >= start && key < end).length;
    }
    // Too many entries have expired to name them all.
    let count = 0;
    for (let rest = { start, end, limit: MAX_READ_ENTRIES, reverse: false };;) {
      const [last, ...found] = await this.#ask(LIST_KEYS, rangeWords(rest));
      count += found.length;
      if (!last) return count;
      rest = rangeAfter(rest, last);
    }
  }

  async #ask(script: typeof COUNT, words: string[]): Promise<string[]> {
    this.#checkOpen();
    const { database } = this.#backend;
    const reply = await database.run(() =>
      script.run(database.store, database.layout.fixedKeys, words)
    );
    return text(reply).split(MARK);
  }

  #checkOpen(): void {
    if (this.#backend.database.closed.aborted) throw new Deno.errors.BadResource("Bad resource ID");
  }
}
