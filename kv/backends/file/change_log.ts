// Deno's writers keep no log of their changes, so while a large file has followers, triggers keep one.
// The triggers also trim it, because a follower's own write can make the app's commit meet a lock.
import { retry } from "../../../core/retry.ts";
import { startInterval, stopTimer, type Timer, unrefTimer } from "../../../core/timers.ts";
import { FOLLOWED_TABLES } from "./changed_rows.ts";
import type { Connection } from "./connection.ts";
import type { FileAccess } from "./file_access.ts";
import { QueueTables } from "./queue_tables.ts";
import { WHILE_LOCKED } from "./waiting.ts";

/** For how many more changes a follower asks. One that was killed costs the file no more than that. */
export const LEASE_CHANGES = 200_000;
const CHECK_MS = 250;
const LEAVING_MS = 2000;

const TRIGGERS = FOLLOWED_TABLES.flatMap(({ table, name }) =>
  ["insert", "update", "delete"].map((event) => {
    const row = event === "delete" ? "old" : "new";
    const time = table === "queue" && row === "new" ? "new.ts" : "NULL";
    return {
      name: `kvkit_${table}_${event}`,
      body: `AFTER ${event} ON ${table} WHEN EXISTS (SELECT 1 FROM kvkit_followers)
        BEGIN INSERT INTO kvkit_changes VALUES (NULL, ${row}.${name}, ${time}); END`,
    };
  })
);

// The newest row always stays, so that no number is given twice.
const CREATE = `
  CREATE TABLE IF NOT EXISTS kvkit_changes (n INTEGER PRIMARY KEY, name NOT NULL, ts INTEGER);
  CREATE TABLE IF NOT EXISTS kvkit_followers (id TEXT PRIMARY KEY, lease TEXT NOT NULL,
    has_read INTEGER NOT NULL, until_change INTEGER NOT NULL) WITHOUT ROWID;
  CREATE TRIGGER IF NOT EXISTS kvkit_trim AFTER INSERT ON kvkit_changes WHEN new.n % 1024 = 0 BEGIN
    DELETE FROM kvkit_followers WHERE until_change < new.n;
    DELETE FROM kvkit_changes WHERE n < ifnull((SELECT min(has_read) FROM kvkit_followers), new.n);
  END;
  ${TRIGGERS.map(({ name, body }) => `CREATE TRIGGER IF NOT EXISTS ${name} ${body};`).join("")}`;
const DROP = `${TRIGGERS.map(({ name }) => `DROP TRIGGER IF EXISTS ${name};`).join("")}
  DROP TABLE kvkit_changes; DROP TABLE kvkit_followers`;

const NEWEST = "SELECT ifnull(max(n), 0) FROM kvkit_changes";

/** A point in the log. Two can be compared only if they have the same `lease`. */
export interface LogPosition {
  lease: string;
  n: number;
}

/** One follower's lease on the log of a file. While its row is there, every change is logged. */
export class ChangeLog implements AsyncDisposable {
  /** The log may forget the changes up to this one. */
  hasRead = 0;
  readonly #tables: QueueTables;
  readonly #file: FileAccess;
  readonly #renewer: Timer;
  readonly #id: string;
  #lease = "";

  constructor(file: FileAccess, id: string = crypto.randomUUID()) {
    this.#id = id;
    this.#file = file;
    // Not one of the store's connections, since it is needed just after those have closed.
    this.#tables = new QueueTables(file.path);
    unrefTimer(this.#renewer = startInterval(() => this.#renew(), CHECK_MS));
  }

  /** Takes a new lease, unless it still has one. A file that is read-only or full gives none. */
  async join(): Promise<void> {
    if (this.position(this.#tables)) return;
    await retry(() =>
      this.#write((tables) => {
        tables.exec(CREATE);
        [this.#lease, this.hasRead] = [crypto.randomUUID(), tables.value(NEWEST)];
        tables.run(
          "REPLACE INTO kvkit_followers VALUES (?, ?, ?, ?)",
          this.#id,
          this.#lease,
          ...this.#terms(),
        );
      }), WHILE_LOCKED).catch((error) => {
        if (!/readonly|disk is full|disk I\/O error/.test(error.message)) throw error;
      });
  }

  /** The end of the log, as `tables` sees it. Nothing if the lease has lapsed. */
  position(tables: Connection): LogPosition | undefined {
    if (!tables.has("kvkit_followers")) return undefined;
    const query = `SELECT lease, (${NEWEST}) AS n FROM kvkit_followers WHERE lease = ?`;
    return tables.all<LogPosition>(query, this.#lease)[0];
  }

  /** The last follower to leave removes the log. If that fails, its lease lapses by itself. */
  async [Symbol.asyncDispose](): Promise<void> {
    stopTimer(this.#renewer);
    await retry(() =>
      this.#write((tables) => {
        tables.run("DELETE FROM kvkit_followers WHERE lease = ?", this.#lease);
        if (tables.value("SELECT count(*) FROM kvkit_followers") === 0) tables.exec(DROP);
      }), { ...WHILE_LOCKED, forMs: LEAVING_MS }).catch(() => {});
    this.#tables.close();
  }

  #renew(): void {
    try {
      const isDue = this.#tables.value(
        `SELECT count(*) FROM kvkit_followers
        WHERE lease = ? AND until_change < (${NEWEST}) + ?`,
        this.#lease,
        LEASE_CHANGES / 2,
      );
      if (!isDue) return;
      const query = "UPDATE kvkit_followers SET has_read = ?, until_change = ? WHERE lease = ?";
      this.#write((tables) => tables.run(query, ...this.#terms(), this.#lease));
    } catch {
      // The next check tries again. If the lease lapses first, the follower reads everything.
    }
  }

  #terms(): number[] {
    return [this.hasRead, this.#tables.value(NEWEST) + LEASE_CHANGES];
  }

  #write(work: (tables: QueueTables) => void): void {
    // A file that has taken the place of ours would take our commit for one of its own.
    this.#file.checkInPlace();
    this.#tables.writeOnce(() => work(this.#tables), { syncs: false });
  }
}
