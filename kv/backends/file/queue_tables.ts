// Deno keeps a message in the table `queue` until it is due, and in `queue_running`, under a
// deadline, while it runs. Any handle that is open on the file requeues those past their deadline.
import type { DatabaseSync, SQLInputValue, StatementSync } from "node:sqlite";
import { backoff } from "../../../core/backoff.ts";
import { pause } from "../../../core/pause.ts";
import { closedError } from "../../database/closed_error.ts";
import { isLocked } from "../../database/errors.ts";
import { Connection } from "./connection.ts";
import { nextTurn } from "./next_turn.ts";

/** The columns that both tables have. The last two are JSON. */
export const MESSAGE = "id, data, backoff_schedule, keys_if_undelivered";
/** For a list of ids as JSON. */
export const IN_IDS = "id IN (SELECT value FROM json_each(?))";

/** What Deno's tables have no place for. Each is made when it is first needed. */
const OWN_TABLES = {
  // `claims` counts the workers in a row that have taken the message and stored no outcome.
  kvkit_failures:
    "id TEXT PRIMARY KEY, failures INTEGER NOT NULL, error TEXT, claims INTEGER NOT NULL",
  kvkit_received: "id TEXT PRIMARY KEY",
};

/**
 * How the backoff schedule of a message begins while kvkit runs it. Deno takes one wait from the
 * schedule of a message whose worker has died, and this spare one makes that cost nothing. Deno
 * never writes the space, which therefore tells kvkit's running messages from Deno's.
 */
export const SPARE_WAIT = "[ 0";

/** The longest that this thread stands still for the lock. */
const BLOCKING_MS = 50;
/** The lock is free only for moments between another writer's commits, so waits stay short. */
const BACKOFF_SCALE = 0.01;
const LOCKED_FOR_MS = 30_000;

export interface MessageRow {
  id: string;
  data: Uint8Array;
  backoff_schedule: string;
  keys_if_undelivered: string;
}

/** A connection to the queue of a KV file. */
export class QueueTables {
  /** Set whenever the `Deno.Kv` beside this connection has made a commit. */
  isHandleWriting = false;
  readonly #sqlite: DatabaseSync;
  readonly #statements = new Map<string, StatementSync>();
  #isClosed = false;

  constructor(path: string) {
    // That checks the schema, and makes no file where one has been removed.
    new Connection(path).close();
    this.#sqlite = new (globalThis.process.getBuiltinModule("node:sqlite").DatabaseSync)(path);
    this.#sqlite.exec(`PRAGMA busy_timeout = ${BLOCKING_MS}`);
  }

  all<Row>(query: string, ...values: SQLInputValue[]): Row[] {
    return this.#prepared(query).all(...values) as Row[];
  }

  /** The first column of the first row. */
  value<Value = number>(query: string, ...values: SQLInputValue[]): Value {
    return Object.values(this.all<object>(query, ...values)[0])[0];
  }

  /** Gives the number of rows changed. */
  run(query: string, ...values: SQLInputValue[]): number {
    return Number(this.#prepared(query).run(...values).changes);
  }

  has(table: keyof typeof OWN_TABLES): boolean {
    return this.value("SELECT count(*) FROM sqlite_master WHERE name = ?", table) > 0;
  }

  create(table: keyof typeof OWN_TABLES): void {
    this.run(`CREATE TABLE IF NOT EXISTS ${table} (${OWN_TABLES[table]}) WITHOUT ROWID`);
  }

  /** One transaction, now. Unless it `syncs`, a power cut can undo it. */
  writeOnce<Result>(work: () => Result, { syncs = true, blocks = true } = {}): Result {
    this.#checkOpen();
    try {
      // On Deno 2.5, only `exec` says that a lock is why it failed.
      this.#sqlite.exec(`PRAGMA synchronous = ${syncs ? "FULL" : "NORMAL"};
        PRAGMA busy_timeout = ${blocks ? BLOCKING_MS : 0}; BEGIN IMMEDIATE`);
    } finally {
      this.#sqlite.exec(`PRAGMA busy_timeout = ${BLOCKING_MS}`);
    }
    try {
      const result = work();
      this.run("COMMIT");
      return result;
    } catch (error) {
      try {
        this.run("ROLLBACK");
      } catch {
        // SQLite has rolled back by itself, as it does when the disk is full.
      }
      throw error;
    }
  }

  /** One transaction, as soon as no other handle has the file locked. */
  async write<Result>(work: () => Result, syncs = true): Promise<Result> {
    const deadline = performance.now() + LOCKED_FOR_MS;
    for (let attempt = 1;; attempt++) {
      await nextTurn();
      // A busy app leaves the lock free only if this thread stands still until its commits are done.
      // While another process has the lock they make no progress, and standing still is of no use.
      const blocks = attempt > 1 && this.isHandleWriting;
      this.isHandleWriting = false;
      try {
        return this.writeOnce(work, { syncs, blocks });
      } catch (error) {
        if (!isLocked(error) || performance.now() > deadline) throw error;
        await pause(backoff(attempt) * BACKOFF_SCALE);
      }
    }
  }

  close(): void {
    if (!this.#isClosed) this.#sqlite.close();
    this.#isClosed = true;
  }

  #checkOpen(): void {
    if (this.#isClosed) throw closedError();
  }

  #prepared(query: string): StatementSync {
    this.#checkOpen();
    if (!this.#statements.has(query)) this.#statements.set(query, this.#sqlite.prepare(query));
    return this.#statements.get(query)!;
  }
}

/** The waits that are left: Deno drops each one as it is used. */
export function backoffOf(row: MessageRow): number[] {
  const waits = JSON.parse(row.backoff_schedule) ?? [];
  return row.backoff_schedule.startsWith(SPARE_WAIT) ? waits.slice(1) : waits;
}

export function keysOf(row: MessageRow): Uint8Array[] {
  return JSON.parse(row.keys_if_undelivered || "[]").map((key: number[]) => Uint8Array.from(key));
}
