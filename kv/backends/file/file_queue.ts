import { fromByteText, toByteText } from "../../database/codec/byte_text.ts";
import { closedError } from "../../database/closed_error.ts";
import type { Settings } from "../../database/settings.ts";
import type {
  MessageCounts,
  MessageSelector,
  MessageState,
  MovableQueue,
  QueueListener,
  Receive,
  StoredMessage,
} from "../../database/queue.ts";
import { Workers } from "../../database/workers.ts";
import { setWorkers } from "../../database/workers_of.ts";
import { FileListener, UnreadableMessage } from "./file_listener.ts";
import { nextTurn } from "./next_turn.ts";
import {
  backoffOf,
  IN_IDS,
  keysOf,
  MESSAGE,
  type MessageRow,
  QueueTables,
} from "./queue_tables.ts";

const PAGE_SIZE = 500;
const ALL_IDS = "SELECT id FROM queue UNION ALL SELECT id FROM queue_running";

interface ListedRow extends MessageRow {
  dueAt: number;
  failures: number | null;
  error: string | null;
}

/** The queue of a KV file, beside the `Deno.Kv` that has it open. It connects when first needed. */
export class FileQueue implements MovableQueue, Disposable {
  readonly #path: string;
  readonly #kv: Deno.Kv;
  readonly #settings: Settings;
  readonly #closing = new AbortController();
  readonly #listeners = new Set<FileListener>();
  readonly #connections = new Set<QueueTables>();
  #shared?: QueueTables;

  /** Takes over the `listenQueue` of `kv`. */
  constructor(path: string, kv: Deno.Kv, settings: Settings) {
    this.#path = path;
    this.#kv = kv;
    this.#settings = settings;
    const workers = new Workers(this, settings, this.#closing.signal);
    const listenWithDeno = kv.listenQueue.bind(kv);
    setWorkers(kv, workers);
    kv.listenQueue = (handler) =>
      workers.listen(handler).catch((error) => {
        // Deno's own listener reads every value, and a schema that is newer than kvkit.
        const isForDeno = error instanceof UnreadableMessage ||
          (!this.#shared && !this.#closing.signal.aborted && typeof handler === "function");
        if (!isForDeno) throw error;
        // It cannot be stopped, so `stopListening` must not say that it was.
        setWorkers(kv, undefined);
        return listenWithDeno(handler);
      });
  }

  /** Says that the handle has made a commit. */
  noteCommit(hasEnqueued: boolean): void {
    if (this.#shared) this.#shared.isHandleWriting = true;
    if (hasEnqueued) this.#wake();
  }

  listen(): QueueListener {
    const onEnd = () => void this.#listeners.delete(listener);
    const listener = new FileListener(this.#tables, this.#kv, this.#settings.onError, onEnd);
    this.#listeners.add(listener);
    return listener;
  }

  async count(): Promise<MessageCounts> {
    await nextTurn();
    const [{ waiting, queued, running }] = this.#tables.all<Record<string, number>>(
      `SELECT (SELECT count(*) FROM queue WHERE ts <= ?) AS waiting,
        (SELECT count(*) FROM queue) AS queued, (SELECT count(*) FROM queue_running) AS running`,
      Date.now(),
    );
    return { waiting, delayed: queued - waiting, running, failed: 0 };
  }

  async *list(wanted?: MessageState): AsyncGenerator<StoredMessage[]> {
    const tables = this.#connect();
    try {
      tables.run("BEGIN");
      const failures = tables.has("kvkit_failures")
        ? "kvkit_failures"
        : "(SELECT NULL AS id, NULL AS failures, NULL AS error)";
      const now = Date.now();
      for (const state of ["running", "waiting", "delayed"] as const) {
        if (wanted && state !== wanted) continue;
        const { table, time, from, to } = placeOf(state, now);
        const query = `SELECT ${time} AS dueAt, ${MESSAGE}, failures, error FROM ${table}
          LEFT JOIN ${failures} USING (id) WHERE (${time}, ${table}.id) > (?, ?) AND ${time} <= ?
          ORDER BY ${time}, ${table}.id LIMIT ${PAGE_SIZE}`;
        for (let last = { dueAt: from, id: "" };;) {
          await nextTurn();
          const rows = tables.all<ListedRow>(query, last.dueAt, last.id, to);
          if (rows.length === 0) break;
          last = rows.at(-1)!;
          yield rows.map((row) => toStoredMessage(row, state));
        }
      }
    } finally {
      this.#connections.delete(tables);
      tables.close();
    }
  }

  async retry(messages: MessageSelector): Promise<number> {
    if (messages === "failed") return 0;
    const [only, ...ids] = typeof messages === "string"
      ? [""]
      : [`AND ${IN_IDS}`, JSON.stringify(messages)];
    const retried = await this.#tables.write(() =>
      this.#tables.run(
        `UPDATE queue SET ts = ? WHERE ts > ? ${only}`,
        Date.now(),
        Date.now(),
        ...ids,
      )
    );
    this.#wake();
    return retried;
  }

  async delete(messages: MessageSelector): Promise<number> {
    if (messages === "failed" || messages.length === 0) return 0;
    return await this.#tables.write(() => this.#delete(messages));
  }

  receiver(): Receive {
    const tables = this.#tables;
    // Deno has no index of the ids.
    const held = this.#ids();
    return async (page) => {
      // A file keeps no failed messages, nor should it run one that has failed since it left.
      const failed = page.filter(({ state }) => state === "failed").map(({ id }) => id);
      await this.delete(failed.filter((id) => held.has(id)));
      const added = await tables.write(() => {
        tables.create("kvkit_received");
        const fresh = page.filter(({ id, state }) =>
          state !== "failed" &&
          tables.run("INSERT OR IGNORE INTO kvkit_received VALUES (?)", id) > 0 && !held.has(id)
        );
        for (const message of fresh) this.#insert(message);
        return fresh.length;
      });
      this.#wake();
      return { added, refused: failed.length };
    };
  }

  async received(): Promise<string[]> {
    await nextTurn();
    if (!this.#tables.has("kvkit_received")) return [];
    return JSON.parse(
      this.#tables.value<string>("SELECT json_group_array(id) FROM kvkit_received"),
    );
  }

  async missing(ids: string[]): Promise<string[]> {
    await nextTurn();
    const held = this.#ids();
    return ids.filter((id) => !held.has(id));
  }

  [Symbol.dispose](): void {
    this.#closing.abort();
    for (const listener of this.#listeners) listener.close();
    for (const tables of this.#connections) tables.close();
  }

  #wake(): void {
    for (const listener of this.#listeners) listener.wake();
  }

  get #tables(): QueueTables {
    return this.#shared ??= this.#connect();
  }

  #connect(): QueueTables {
    if (this.#closing.signal.aborted) throw closedError();
    const tables = new QueueTables(this.#path);
    this.#connections.add(tables);
    return tables;
  }

  #ids(): Set<string> {
    const ids = this.#tables.value<string>(`SELECT json_group_array(id) FROM (${ALL_IDS})`);
    return new Set(JSON.parse(ids));
  }

  #delete(messages: readonly string[] | Exclude<MessageState, "failed">): number {
    const tables = this.#tables;
    let deleted = 0;
    if (typeof messages === "string") {
      const { table, time, from, to } = placeOf(messages, Date.now());
      deleted = tables.run(`DELETE FROM ${table} WHERE ${time} BETWEEN ? AND ?`, from, to);
    } else {
      for (const table of ["queue", "queue_running"]) {
        deleted += tables.run(`DELETE FROM ${table} WHERE ${IN_IDS}`, JSON.stringify(messages));
      }
    }
    if (tables.has("kvkit_failures")) {
      tables.run(`DELETE FROM kvkit_failures WHERE id NOT IN (${ALL_IDS})`);
    }
    return deleted;
  }

  #insert(message: StoredMessage): void {
    const { id, payload, dueAt, failures, error, backoffSchedule, keysIfUndelivered } = message;
    this.#tables.run(
      `INSERT INTO queue (ts, ${MESSAGE}) VALUES (?, ?, ?, ?, ?)`,
      Math.ceil(dueAt),
      id,
      payload,
      JSON.stringify(backoffSchedule.slice(failures).map(Math.ceil)),
      JSON.stringify(keysIfUndelivered.map((key) => [...fromByteText(key)])),
    );
    if (failures === 0) return;
    this.#tables.create("kvkit_failures");
    this.#tables.run(
      "REPLACE INTO kvkit_failures VALUES (?, ?, ?, 0)",
      id,
      failures,
      error ?? null,
    );
  }
}

/** The table of a state's messages, their column of time, and its range. */
function placeOf(state: Exclude<MessageState, "failed">, now: number) {
  const end = Number.MAX_SAFE_INTEGER;
  if (state === "running") return { table: "queue_running", time: "deadline", from: 0, to: end };
  const [from, to] = state === "waiting" ? [0, now] : [now + 1, end];
  return { table: "queue", time: "ts", from, to };
}

function toStoredMessage(row: ListedRow, state: MessageState): StoredMessage {
  const failures = row.failures ?? 0;
  return {
    id: row.id,
    payload: row.data,
    state,
    dueAt: row.dueAt,
    failures,
    error: row.error ?? undefined,
    // The waits that were used are no longer known.
    backoffSchedule: [...Array(failures).fill(0), ...backoffOf(row)],
    keysIfUndelivered: keysOf(row).map(toByteText),
  };
}
