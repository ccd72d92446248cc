import { pause } from "../../../core/pause.ts";
import { toByteText } from "../../database/codec/byte_text.ts";
import { decodeKey } from "../../database/codec/decode_key.ts";
import { deserialize } from "../../database/codec/value.ts";
import { MAX_KEY_BYTES, MAX_MUTATIONS } from "../../database/limits.ts";
import { crashError, MOST_CRASHES, SUSPECT_CRASHES } from "../../database/crashes.ts";
import type { Delivery, QueueListener } from "../../database/queue.ts";
import { isLocked } from "../../database/errors.ts";
import { nextTurn } from "./next_turn.ts";
import {
  backoffOf,
  IN_IDS,
  keysOf,
  MESSAGE,
  type MessageRow,
  type QueueTables,
  SPARE_WAIT,
} from "./queue_tables.ts";

/** As on a server. */
const LEASE_MS = 15_000;
/** How often to look for messages that other handles have enqueued. */
const POLL_MS = 250;

/** A row of `queue_running` that a listener of kvkit has claimed, and not Deno's. */
const IS_KVKITS = `instr(backoff_schedule, '${SPARE_WAIT}') = 1`;

interface ClaimedRow extends MessageRow {
  /** How many workers in a row have died with it. */
  crashes: number;
}

/** The next message has a value that only Deno's own listener can read. */
export class UnreadableMessage extends TypeError {}

/**
 * Takes messages from Deno's own tables, so that the two can share a file. Deno's listener cannot be
 * bounded or stopped, and counts a failure against every message that a dead worker held.
 */
export class FileListener implements QueueListener {
  readonly #tables: QueueTables;
  readonly #kv: Deno.Kv;
  readonly #onError: (error: unknown) => void;
  readonly #onEnd: () => void;
  readonly #running = new Set<string>();
  /** The outcomes that the next transaction stores. */
  readonly #finished = new Map<MessageRow, string | undefined>();
  readonly #renewer = setInterval(() => this.#renew(), LEASE_MS / 3);
  /** No message is taken while any of these run, so that a suspect runs alone. */
  #hold?: { suspect: string; ids: string[]; until: number };
  #settling?: Promise<void>;
  #waiting?: AbortController;
  #hasEnded = false;

  constructor(
    tables: QueueTables,
    kv: Deno.Kv,
    onError: (error: unknown) => void,
    onEnd: () => void,
  ) {
    this.#tables = tables;
    this.#kv = kv;
    this.#onError = onError;
    this.#onEnd = onEnd;
  }

  /** Says that a message may have fallen due. */
  readonly wake = (): void => this.#waiting?.abort();

  async dequeue(_most: number, stop: AbortSignal, waits: boolean): Promise<Delivery[]> {
    stop.addEventListener("abort", this.wake);
    try {
      while (!stop.aborted) {
        const dueAt = this.#nextDueAt();
        const isDue = dueAt <= Date.now();
        if (isDue && !this.#isHolding()) {
          const row = await this.#write(() => stop.aborted ? undefined : this.#claim())
            .catch((error) =>
              waits && isLocked(error) ? this.#onError(error) : Promise.reject(error)
            );
          if (row && await this.#mayRun(row)) return [this.#deliver(row)];
        } else if (!isDue && !waits) break;
        else {
          this.#waiting = new AbortController();
          const wait = isDue ? POLL_MS : Math.min(dueAt - Date.now(), POLL_MS);
          await pause(wait, this.#waiting.signal);
        }
      }
      return [];
    } finally {
      stop.removeEventListener("abort", this.wake);
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    try {
      if (this.#running.size > 0) await this.#write(() => this.#release());
    } finally {
      this.#end();
    }
  }

  /** For a store that is closing, and cannot wait. What is left returns at its deadline. */
  close(): void {
    try {
      if (this.#running.size > 0) this.#tables.writeOnce(() => (this.#settle(), this.#release()));
    } catch (error) {
      this.#onError(error);
    }
    this.#end();
  }

  #end(): void {
    this.#hasEnded = true;
    this.#running.clear();
    clearInterval(this.#renewer);
    this.#onEnd();
  }

  /**
   * Each transaction first stores the outcomes that are waiting, so that they need no transaction
   * of their own.
   */
  async #write<Result>(work: () => Result): Promise<Result | undefined> {
    let settled: MessageRow[] = [];
    try {
      // To wait for the disk would block the app, and a lost write only delivers a message again.
      const result = await this.#tables.write(() => (settled = this.#settle(), work()), false);
      for (const row of settled) {
        this.#finished.delete(row);
        this.#running.delete(row.id);
        if (this.#hold?.ids.includes(row.id)) this.wake();
      }
      return result;
    } catch (error) {
      if (!this.#hasEnded) throw error;
    }
  }

  #nextDueAt(): number {
    const dueAt = this.#tables.value<number | null>("SELECT min(ts) FROM queue") ?? Infinity;
    return dueAt > Date.now() && this.#abandoned().length > 0 ? 0 : dueAt;
  }

  /** The ids of the messages whose worker has died. Deno looks for them only once a minute. */
  #abandoned(): string[] {
    const query = `SELECT id FROM queue_running WHERE deadline <= ? AND ${IS_KVKITS}`;
    return this.#tables.all<{ id: string }>(query, Date.now())
      .map(({ id }) => id).filter((id) => !this.#running.has(id));
  }

  #isHolding(): boolean {
    if (!this.#hold || performance.now() > this.#hold.until) return false;
    return this.#hold.ids.some((id) => this.#running.has(id));
  }

  /** It lasts a lease at most, or one handler that hangs would stop the queue. */
  #holdFor(suspect: string, ids: string[]): void {
    this.#hold = { suspect, ids, until: performance.now() + LEASE_MS };
  }

  /** One at a time, so that a message that kills at once is the only one to see that death. */
  #claim(): ClaimedRow | undefined {
    const tables = this.#tables;
    this.#requeue(this.#abandoned());
    // The messages of one commit share their time, and are taken in the order that they were added.
    const [row] = tables.all<MessageRow & { rowid: number }>(
      `SELECT rowid, ${MESSAGE} FROM queue WHERE rowid =
      (SELECT min(rowid) FROM (SELECT rowid FROM queue WHERE
        ts = (SELECT min(ts) FROM queue WHERE ts <= ?) LIMIT ${MAX_MUTATIONS}))`,
      Date.now(),
    );
    if (!row) return undefined;
    checkReadable(row.data);
    tables.create("kvkit_failures");
    const crashes = tables.value("SELECT total(claims) FROM kvkit_failures WHERE id = ?", row.id);
    if (crashes >= SUSPECT_CRASHES) {
      const isAlone = this.#running.size === this.#finished.size;
      const mustWait = !isAlone && this.#hold?.suspect !== row.id;
      this.#holdFor(row.id, mustWait ? [...this.#running] : [row.id]);
      if (mustWait) return undefined;
    }
    tables.run(
      `INSERT INTO queue_running (deadline, ${MESSAGE})
      SELECT ?, id, data, ?, keys_if_undelivered FROM queue WHERE rowid = ?`,
      Date.now() + LEASE_MS,
      `${[SPARE_WAIT, ...backoffOf(row)].join()}]`,
      row.rowid,
    );
    tables.run("DELETE FROM queue WHERE rowid = ?", row.rowid);
    tables.run(
      `INSERT INTO kvkit_failures VALUES (?, 0, NULL, 1)
      ON CONFLICT (id) DO UPDATE SET claims = claims + 1`,
      row.id,
    );
    return { ...row, crashes };
  }

  /** If not, it has failed. A file keeps no failed message, so each gets the tries that Deno gives. */
  async #mayRun(row: ClaimedRow): Promise<boolean> {
    if (row.crashes < Math.max(MOST_CRASHES, backoffOf(row).length + 1)) return true;
    const error = crashError(row.id, row.crashes);
    this.#onError(error);
    await this.#deliver({ ...row, backoff_schedule: "[]" }).finish(String(error));
    return false;
  }

  #deliver(row: MessageRow): Delivery {
    this.#running.add(row.id);
    const finish = async (error?: string) => {
      if (error !== undefined && backoffOf(row).length === 0) await this.#writeUndelivered(row);
      if (this.#hasEnded) return;
      this.#finished.set(row, error);
      await (this.#settling ??= this.#settleSoon());
    };
    return { payload: row.data, finish: (error) => finish(error).catch(this.#onError) };
  }

  async #settleSoon(): Promise<void> {
    try {
      // A claim that follows at once stores them too.
      await nextTurn();
      await nextTurn();
      while (this.#finished.size > 0 && !this.#hasEnded) await this.#write(() => {});
    } finally {
      this.#settling = undefined;
    }
  }

  /** Through the handle, so that its watches see it. */
  async #writeUndelivered(row: MessageRow): Promise<void> {
    if (this.#tables.value("SELECT count(*) FROM queue_running WHERE id = ?", row.id) === 0) return;
    try {
      for (const key of keysOf(row)) {
        // Deno's enqueue takes such a key, though no commit can write it.
        if (key.length === 0 || key.length > MAX_KEY_BYTES) {
          this.#onError(new TypeError("A key in keysIfUndelivered is empty or too large"));
        } else await this.#kv.set(decodeKey(toByteText(key)), deserialize(row.data));
      }
    } catch (error) {
      // It returns when its lease ends, which must then no longer be renewed.
      this.#running.delete(row.id);
      throw error;
    }
  }

  #settle(): MessageRow[] {
    const tables = this.#tables;
    const done: string[] = [];
    for (const [row, error] of this.#finished) {
      const [delay, ...rest] = error === undefined ? [] : backoffOf(row);
      if (delay === undefined) {
        done.push(row.id);
        continue;
      }
      tables.run(
        `INSERT INTO queue (ts, ${MESSAGE})
        SELECT ?, id, data, ?, keys_if_undelivered FROM queue_running WHERE id = ?`,
        Date.now() + delay,
        JSON.stringify(rest),
        row.id,
      );
      tables.run(
        "UPDATE kvkit_failures SET failures = failures + 1, error = ?, claims = 0 WHERE id = ?",
        error!,
        row.id,
      );
      this.wake();
    }
    const rows = [...this.#finished.keys()];
    if (rows.length === 0) return rows;
    const ids = JSON.stringify(rows.map(({ id }) => id));
    if (tables.run(`DELETE FROM queue_running WHERE ${IN_IDS}`, ids) < rows.length) {
      // A handler that kept this thread for a whole lease has had its message requeued.
      tables.run(`DELETE FROM queue WHERE ${IN_IDS}`, JSON.stringify(done));
    }
    tables.run(`DELETE FROM kvkit_failures WHERE ${IN_IDS}`, JSON.stringify(done));
    return rows;
  }

  #release(): void {
    this.#requeue([...this.#running]);
    this.#tables.run(
      `UPDATE kvkit_failures SET claims = max(claims - 1, 0) WHERE ${IN_IDS}`,
      JSON.stringify([...this.#running]),
    );
  }

  /** Makes running messages due, less their spare wait. */
  #requeue(ids: string[]): void {
    if (ids.length === 0) return;
    const rows = `FROM queue_running WHERE ${IS_KVKITS} AND ${IN_IDS}`;
    this.#tables.run(
      `INSERT INTO queue (ts, ${MESSAGE}) SELECT ?, id, data, json_remove(backoff_schedule, '$[0]'),
      keys_if_undelivered ${rows}`,
      Date.now(),
      JSON.stringify(ids),
    );
    this.#tables.run(`DELETE ${rows}`, JSON.stringify(ids));
  }

  #renew(): void {
    if (this.#running.size === 0) return;
    this.#write(() =>
      this.#tables.run(
        `UPDATE queue_running SET deadline = ? WHERE ${IN_IDS}`,
        Date.now() + LEASE_MS,
        JSON.stringify([...this.#running]),
      )
    ).catch(this.#onError);
  }
}

function checkReadable(payload: Uint8Array): void {
  try {
    deserialize(payload);
  } catch (cause) {
    const why =
      "The next message holds a value that only listenQueue can read, such as a CryptoKey";
    throw new UnreadableMessage(why, { cause });
  }
}
