import { chunk } from "../../../../core/chunk.ts";
import { text } from "../../../../redis/bytes.ts";
import type { Script } from "../../../../redis/script.ts";
import type { RawReply } from "../../../../redis/store.ts";
import { Encoding } from "../../../database/codec/stored.ts";
import { FAILED_KEPT, type MessageState } from "../../../database/queue.ts";
import { TickBatch } from "../../../database/tick_batch.ts";
import type { Database } from "../database.ts";
import { LIST, MOST_PER_SCRIPT, REMOVE, TRIM, UPDATE, WAKE } from "../lua/queue.ts";
import { UNDECLARED } from "../lua/save_messages.ts";
import { NEVER } from "../lua/shared.ts";
import { clockAhead } from "../server_clock.ts";
import type { Writer } from "../write/writer.ts";
import { FAILED, fromMessageRecord, type MessageRecord, type Row, UNWRITTEN } from "./message.ts";

/** A message, with its status as the server last had it. */
export interface MessageRef {
  id: string;
  status: string;
}

export interface RowPage {
  rows: Row[];
  /** How many milliseconds the server's clock is ahead of ours, or behind if negative. */
  clockAhead: number;
}

/** Scores from the first to the second, as the LIST script takes them. */
export type ScoreRange = [start: string, highest: string];

/** The reads and writes of single messages. The writes of one tick share a script call. */
export class MessageStore {
  readonly #database: Database;
  readonly #writer: Writer;
  #openSnapshots: string[] = [];
  readonly #removals = this.#batched(REMOVE);
  readonly #updates = this.#batched(UPDATE);

  /** Tells the listeners of all processes that a message is due sooner than they thought. */
  readonly wakeListeners: () => Promise<unknown> = oncePerTick(() => {
    const { store, layout } = this.#database;
    const published = this.#database.track(store.send(["PUBLISH", layout.queueChannel, "1"]));
    return Promise.allSettled([published, this.change(WAKE, [])]);
  });

  /** Keeps the failed messages within their bounds. */
  readonly trim: () => Promise<unknown> = oncePerTick(async () => {
    const bounds = [`${FAILED_KEPT.ms}`, `${FAILED_KEPT.count}`];
    while (Number(await this.change(TRIM, bounds)) === MOST_PER_SCRIPT);
  });

  constructor(database: Database, writer: Writer) {
    this.#database = database;
    this.#writer = writer;
  }

  /** Runs a script that changes messages, and is safe to repeat. `words` may differ for each try. */
  change(script: Script, words: string[] | ((isRepeat: boolean) => string[])): Promise<RawReply> {
    return this.#database.run((isRepeat) =>
      this.#send(script, Array.isArray(words) ? words : words(isRepeat))
    );
  }

  /** Runs a `writeScript` that changes messages. It resolves when no failover can lose it. */
  async changeOnce(script: Script, words: string[]): Promise<number> {
    return Number(await this.#database.write((ticket) => this.#send(script, words, [ticket])));
  }

  /** Runs a script that only reads, and gives its reply once no failover can undo a commit in it. */
  read(script: Script, words: string[]): Promise<RawReply> {
    const { store, layout } = this.#database;
    return this.#database.readSafe(() => script.run(store, layout.fixedKeys, words));
  }

  async remove(id: string): Promise<void> {
    await this.#removals.add([id]);
  }

  /**
   * Sets its status, and its score to the server's time plus `offset`. False if someone else has
   * changed its status.
   */
  async update({ id, status }: MessageRef, newStatus: string, offset: number): Promise<boolean> {
    return Number(await this.#updates.add([id, status, newStatus, `${Math.ceil(offset)}`])) === 1;
  }

  /** Sends this tick's writes now, ahead of what the caller sends next. */
  flush(): void {
    this.#removals.flush();
    this.#updates.flush();
  }

  /** The messages in a range, each at most once for every score that it has meanwhile. */
  async *scan([start, highest]: ScoreRange, withRecords: boolean): AsyncGenerator<RowPage> {
    let cursor = [start, ""];
    let latest: Row | undefined;
    while (true) {
      const askedAt = Date.now();
      const reply = await this.read(LIST, [...cursor, highest, withRecords ? "records" : ""]);
      const [now, ...words] = (reply as RawReply[]).map(text);
      if (words.length === 0) return;
      // The range ends where it did at first, or a busy queue would never be listed to its end.
      if (highest.startsWith("+")) highest = `${Number(now) + Number(highest)}`;
      const rows: Row[] = [];
      for (let at = 0; at < words.length; at += 5) {
        const [id, score, state, status, record] = words.slice(at, at + 5);
        const row = { id, score: Number(score), state: state as MessageState, status, record };
        // When the cursor's message has gone, the page starts at the first one with its score.
        if (!latest || row.score > latest.score || id > latest.id) rows.push(latest = row);
      }
      cursor = [`${Number(words.at(-4))}`, words.at(-5)!];
      yield { rows, clockAhead: clockAhead(Number(now), askedAt) };
    }
  }

  /** Writes a failed message to its `keysIfUndelivered`, and notes that this is done. */
  async writeUndelivered(message: MessageRef, record: MessageRecord): Promise<void> {
    const value = { encoding: Encoding.v8, data: record.payload };
    // One commit for each key, since together they could pass the size of a commit.
    await Promise.all(
      record.keysIfUndelivered.map((key) =>
        this.#writer.commit({ checks: [], mutations: [{ type: "set", key, value }], enqueues: [] })
      ),
    );
    await this.update(message, message.status, FAILED);
  }

  /**
   * Trims, and writes the `keysIfUndelivered` that have been waiting for `age` milliseconds. False
   * if it left younger ones.
   */
  async tidy(age: number): Promise<boolean> {
    const { store, layout } = this.#database;
    const isNoneBelow = async (score: number) => {
      const count = () => store.send(["ZCOUNT", layout.queueKey, `${UNWRITTEN}`, `(${score}`]);
      return Number(await this.#database.run(count)) === 0;
    };
    if (await isNoneBelow(NEVER)) return true;
    const oldEnough: ScoreRange = [`${UNWRITTEN}`, `+${UNWRITTEN - Math.ceil(age)}`];
    for await (const { rows } of this.scan(oldEnough, true)) {
      await Promise.all(
        rows.map((row) => this.writeUndelivered(row, fromMessageRecord(row.record))),
      );
    }
    await this.trim();
    return await isNoneBelow(FAILED);
  }

  /** Upstash lets a script touch only its KEYS, so the script names the snapshots that it lacks. */
  async #send(script: Script, words: string[], ticket: string[] = []): Promise<RawReply> {
    const { store, layout } = this.#database;
    if (!store.isUpstash) {
      return await script.run(store, layout.fixedKeys, [...words, "*", ...ticket]);
    }
    while (true) {
      const ids = this.#openSnapshots;
      const keys = [...layout.fixedKeys, ...layout.snapshotKeys(ids)];
      const reply = await script.run(store, keys, [...words, ids.join(), ...ticket]);
      if (!Array.isArray(reply) || text(reply[0]) !== UNDECLARED) return reply;
      this.#openSnapshots = text(reply[1]).split(",");
    }
  }

  #batched(script: Script): TickBatch<string[], RawReply> {
    return new TickBatch((batch) => {
      for (const run of chunk(batch, MOST_PER_SCRIPT)) {
        this.change(script, run.flatMap(({ request }) => request)).then(
          (reply) => run.forEach(({ resolve }, index) => resolve((reply as RawReply[])[index])),
          (error) => run.forEach(({ reject }) => reject(error)),
        );
      }
    });
  }
}

function oncePerTick(work: () => Promise<unknown>): () => Promise<unknown> {
  let next: Promise<unknown> | undefined;
  return () => next ??= Promise.resolve().then(() => (next = undefined, work()));
}
