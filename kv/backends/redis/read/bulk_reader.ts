import { monotonicNow } from "../../../../core/timers.ts";
import { text } from "../../../../redis/bytes.ts";
import { rangeAfter, readInFull } from "../../../database/backend.ts";
import { closedError } from "../../../database/errors.ts";
import type { ByteText, KeyRange, ReadRange, StoredEntry } from "../../../database/codec/stored.ts";
import { MAX_READ_ENTRIES } from "../../../database/limits.ts";
import type {
  KeyIndex,
  Reader,
  Snapshot,
  SnapshotOptions,
  Traits,
} from "../../../database/reader.ts";
import { clockAhead } from "../timing.ts";
import { MARK } from "../layout.ts";
import { CLOCK, COUNT, LIST_KEYS } from "../lua/read.ts";
import { type LiveDatabase, RedisSnapshot } from "../snapshot/snapshot.ts";
import { rangeWords } from "./read_script.ts";

const COMPARE_CLOCKS_MS = 60_000;

/** The reads of bulk work on a database on Redis. */
export class BulkReader implements Reader, KeyIndex {
  // As many of the largest values as fit in a reply of any server.
  readonly traits: Traits = { showsExpiry: true, isLocal: false, keysPerRead: 100 };
  readonly #backend: LiveDatabase;
  #clock?: { ahead: Promise<number>; staleAt: number };

  constructor(backend: LiveDatabase) {
    this.#backend = backend;
  }

  async readBulk(ranges: ReadRange[]): Promise<StoredEntry[][]> {
    this.#checkOpen();
    // Apart, since one snapshot of them all could pass the size of a reply.
    const pages = await Promise.all(ranges.map((range) => readInFull(this.#backend, [range])));
    return await this.#byOwnClock(pages.flat());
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

  async snapshot(options?: SnapshotOptions): Promise<Snapshot> {
    this.#checkOpen();
    const snapshot = new RedisSnapshot(this.#backend);
    await snapshot.open(options);
    return {
      traits: this.traits,
      readBulk: async (ranges) => {
        this.#checkOpen();
        return await this.#byOwnClock(await snapshot.read(ranges));
      },
      origin: snapshot.origin,
      messages: snapshot.messages,
      verify: () => snapshot.verify(),
      changedKeys: snapshot.tracksChanges ? () => snapshot.changedKeys() : undefined,
      [Symbol.asyncDispose]: () => snapshot[Symbol.asyncDispose](),
    };
  }

  /** Callers work out the time that is left from this process's clock. */
  async #byOwnClock(pages: StoredEntry[][]): Promise<StoredEntry[][]> {
    let ahead: number | undefined;
    for (const entries of pages) {
      for (const entry of entries) {
        if (entry.expiresAt !== undefined) entry.expiresAt -= ahead ??= await this.#clockAhead();
      }
    }
    return pages;
  }

  /** How many milliseconds the server's clock is ahead of ours, or behind if negative. */
  #clockAhead(): Promise<number> {
    if (this.#clock && monotonicNow() < this.#clock.staleAt) return this.#clock.ahead;
    const askedAt = Date.now();
    const ahead = this.#ask(CLOCK, []).then(([time]) => clockAhead(Number(time), askedAt));
    ahead.catch(() => this.#clock = undefined);
    this.#clock = { ahead, staleAt: monotonicNow() + COMPARE_CLOCKS_MS };
    return ahead;
  }

  async #ask(script: typeof COUNT, words: string[]): Promise<string[]> {
    this.#checkOpen();
    const { database } = this.#backend;
    const ask = () => script.run(database.store, database.layout.fixedKeys, words);
    const reply = await (script === CLOCK ? database.run(ask) : database.readSafe(ask));
    return text(reply).split(MARK);
  }

  #checkOpen(): void {
    if (this.#backend.database.closed.aborted) throw closedError();
  }
}
