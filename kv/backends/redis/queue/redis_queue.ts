import { chunk, cutByWeight } from "../../../../core/chunk.ts";
import { text } from "../../../../redis/bytes.ts";
import type { RawReply } from "../../../../redis/store.ts";
import { MAX_COMMIT_BYTES } from "../../../database/limits.ts";
import type {
  MessageCounts,
  MessageSelector,
  MessageState,
  Queue,
  QueueListener,
  Receive,
  StoredMessage,
} from "../../../database/queue.ts";
import { timing } from "../timing.ts";
import type { Database } from "../database.ts";
import { Listener } from "./listener.ts";
import { COUNT, FORGET, MOST_PER_SCRIPT, RECEIVE, RETRY_OR_DELETE, SCORES } from "../lua/queue.ts";
import {
  FAILED,
  formatStatus,
  RECEIVED,
  toMessageRecord,
  toStoredMessage,
  UNWRITTEN,
} from "./message.ts";
import { MessageStore, type ScoreRange } from "./message_store.ts";
import type { Notices } from "../watch/notices.ts";
import type { Writer } from "../write/writer.ts";

/** The queue of a database on Valkey, a cluster or Upstash. */
export class RedisQueue implements Queue {
  readonly #database: Database;
  readonly #notices: Notices;
  readonly #messages: MessageStore;

  constructor(database: Database, writer: Writer, notices: Notices) {
    this.#database = database;
    this.#notices = notices;
    this.#messages = new MessageStore(database, writer);
  }

  listen(): QueueListener {
    return new Listener(this.#database, this.#messages, this.#notices);
  }

  async count(): Promise<MessageCounts> {
    const reply = await this.#messages.read(COUNT, [`${timing.lease}`]) as RawReply[];
    let [waiting, failed, later, running] = reply.map(Number);
    if (running < 0) {
      running = 0;
      for await (const { rows } of this.#scan("running", false)) running += rows.length;
      running = Math.min(running, later);
    }
    return { waiting, delayed: later - running, running, failed };
  }

  async *list(state?: MessageState): AsyncGenerator<StoredMessage[]> {
    for await (const { rows, clockAhead } of this.#scan(state, true)) {
      yield rows.map((row) => toStoredMessage(row, clockAhead));
    }
  }

  async retry(messages: MessageSelector): Promise<number> {
    const retried = await this.#retryOrDelete("retry", messages);
    if (retried > 0) await this.#messages.wakeListeners();
    return retried;
  }

  delete(messages: MessageSelector): Promise<number> {
    return this.#retryOrDelete("delete", messages);
  }

  receiver({ replaces }: { replaces: boolean }): Receive {
    return async ({ present, gone }) => {
      const added = present.length > 0 ? await this.#receive(present, replaces) : 0;
      for (const ids of chunk(gone, MOST_PER_SCRIPT)) await this.#messages.changeOnce(FORGET, ids);
      return added;
    };
  }

  /** The ids of all messages. One that changes meanwhile may come twice, or not at all. */
  async *ids(): AsyncGenerator<string[]> {
    for await (const { rows } of this.#scan(undefined, false)) yield rows.map(({ id }) => id);
  }

  async #receive(page: StoredMessage[], replaces: boolean): Promise<number> {
    const ahead = await this.#database.clock.ahead();
    const messages = page.map((message) => toReceiveWords(message, ahead));
    const weigh = (words: string[]) =>
      Math.max(1 / MOST_PER_SCRIPT, words[3].length / MAX_COMMIT_BYTES);
    let added = 0;
    for (const run of cutByWeight(messages, weigh)) {
      added += await this.#messages.changeOnce(RECEIVE, [replaces ? "replace" : "", ...run.flat()]);
    }
    if (added > 0 || replaces) await this.#messages.wakeListeners();
    return added;
  }

  async received(): Promise<string[]> {
    const { store, layout } = this.#database;
    const ids = new Set<string>();
    let cursor = "0";
    do {
      const [next, fields] = await this.#database.run(() =>
        store.send(["HSCAN", layout.fixedKeys[4], cursor, "MATCH", `${RECEIVED}*`, "COUNT", "1000"])
      ) as [RawReply, RawReply[]];
      for (let at = 0; at < fields.length; at += 2) {
        ids.add(text(fields[at]).slice(RECEIVED.length));
      }
      cursor = text(next);
    } while (cursor !== "0");
    return [...ids];
  }

  async missing(ids: string[]): Promise<string[]> {
    const missing: string[] = [];
    for (const run of chunk(ids, MOST_PER_SCRIPT)) {
      const scores = await this.#messages.read(SCORES, run) as RawReply[];
      missing.push(...run.filter((_, index) => scores[index] === null));
    }
    return missing;
  }

  async *#scan(state: MessageState | undefined, withRecords: boolean) {
    for (const range of rangesOf(state)) {
      for await (const page of this.#messages.scan(range, withRecords)) {
        const rows = page.rows.filter((row) => !state || row.state === state);
        if (rows.length > 0) yield { ...page, rows };
      }
    }
  }

  async #retryOrDelete(action: "retry" | "delete", messages: MessageSelector): Promise<number> {
    const state = typeof messages === "string" ? messages : "";
    let changed = 0;
    const change = async (ids: string[]) =>
      changed += await this.#messages.changeOnce(RETRY_OR_DELETE, [action, state, ...ids]);
    if (!state) {
      for (const ids of chunk([...new Set(messages)], MOST_PER_SCRIPT)) await change(ids);
    } else {
      for await (const { rows } of this.#scan(state, false)) await change(rows.map(({ id }) => id));
    }
    return changed;
  }
}

function rangesOf(state?: MessageState): ScoreRange[] {
  const failed: ScoreRange[] = [[`${UNWRITTEN}`, `+${UNWRITTEN}`], [`${FAILED}`, `+${FAILED}`]];
  if (state === "failed") return failed;
  if (state === "waiting") return [["-inf", "+0"]];
  if (state === "running") return [["now", `+${timing.lease}`]];
  if (state === "delayed") return [["now", `(${UNWRITTEN}`]];
  return [["-inf", `(${UNWRITTEN}`], ...failed];
}

function toReceiveWords(message: StoredMessage, ahead: number): string[] {
  const { id, state, dueAt, failures, error, isUnwritten } = message;
  const base = state !== "failed" ? 0 : isUnwritten ? UNWRITTEN : FAILED;
  const status = failures > 0 || error ? formatStatus({ failures, error }) : "";
  return [id, `${base + dueAt + ahead}`, status, toMessageRecord(message)];
}
