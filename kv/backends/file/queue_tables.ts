// Deno keeps a message in the table `queue` until it is due, and in `queue_running`, under a
// deadline, while it runs. Any handle that is open on the file requeues those past their deadline.
import { retry } from "../../../core/retry.ts";
import { Connection } from "./connection.ts";
import { nextTurn, WHILE_LOCKED } from "./waiting.ts";

/**
 * The columns, after `id`, of the tables for what Deno's have no place for. A table never gains a
 * column, because older releases insert rows by position.
 */
const OWN_TABLES = {
  // `claims` counts the workers in a row that have taken the message and stored no outcome.
  kvkit_failures: ["failures INTEGER NOT NULL", "error TEXT", "claims INTEGER NOT NULL"],
  // The whole backoff schedule of a message that has failed, since Deno's column loses used waits.
  kvkit_schedules: ["whole_schedule TEXT NOT NULL"],
  kvkit_failed: [
    "failed_at INTEGER NOT NULL",
    "failures INTEGER NOT NULL",
    "error TEXT",
    "backoff_schedule TEXT NOT NULL",
    "keys_if_undelivered TEXT NOT NULL",
    "data BLOB NOT NULL",
  ],
  kvkit_received: [],
  kvkit_notes: ["note TEXT NOT NULL"],
};

const CREATE_TABLES =
  Object.entries(OWN_TABLES).map(([table, columns]) =>
    `CREATE TABLE IF NOT EXISTS ${table} (${["id TEXT PRIMARY KEY", ...columns]}) WITHOUT ROWID;`
  ).join("") + "CREATE INDEX IF NOT EXISTS kvkit_failed_at ON kvkit_failed (failed_at)";

/** The longest that this thread stands still for the lock. */
const BLOCKING_MS = 50;

/** What to read one of kvkit's tables from. Only a write creates them, so it may be missing. */
export function orEmpty(file: Connection, table: keyof typeof OWN_TABLES): string {
  if (file.has(table)) return table;
  const columns = ["id", ...OWN_TABLES[table]].map((column) => `NULL AS ${column.split(" ")[0]}`);
  return `(SELECT ${columns} LIMIT 0)`;
}

/** A connection that writes to a KV file. */
export class QueueTables extends Connection {
  /** Set whenever the `Deno.Kv` beside this connection has made a commit. */
  isHandleWriting = false;
  #hasOwnTables = false;

  constructor(path: string) {
    // A read-only connection makes no file where one has been removed.
    new Connection(path).close();
    super(path, { readOnly: false });
    this.exec(`PRAGMA busy_timeout = ${BLOCKING_MS}`);
  }

  /** Once this connection has made kvkit's tables, SQLite need not be asked for them. */
  override has(table: string): boolean {
    return (this.#hasOwnTables && table in OWN_TABLES) || super.has(table);
  }

  /** One transaction, now. Unless it `syncs`, a power cut can undo it. */
  writeOnce<Result>(work: () => Result, { syncs = true, blocks = true } = {}): Result {
    try {
      this.exec(`PRAGMA synchronous = ${syncs ? "FULL" : "NORMAL"};
        PRAGMA busy_timeout = ${blocks ? BLOCKING_MS : 0}; BEGIN IMMEDIATE`);
    } finally {
      this.exec(`PRAGMA busy_timeout = ${BLOCKING_MS}`);
    }
    try {
      if (!this.#hasOwnTables) this.exec(CREATE_TABLES);
      const result = work();
      this.run("COMMIT");
      this.#hasOwnTables = true;
      return result;
    } catch (error) {
      this.rollBack();
      throw error;
    }
  }

  /** One transaction, as soon as no other handle has the file locked. */
  write<Result>(work: () => Result, syncs = () => true): Promise<Result> {
    return retry(async (tries) => {
      await nextTurn();
      // A busy app leaves the lock free only if this thread stands still until its commits are done.
      // While another process has the lock they make no progress, and standing still is of no use.
      const blocks = tries > 1 && this.isHandleWriting;
      this.isHandleWriting = false;
      return this.writeOnce(work, { syncs: syncs(), blocks });
    }, WHILE_LOCKED);
  }
}
