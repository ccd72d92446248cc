// Deno's own writers note nothing, so changes to a file's queue show against a temporary table of
// the rows that were there before. New rows have the highest rowids, and workers take the rows that
// are due first, so only those two ends are compared. Counts tell whether anything else has changed.
import { chunk } from "../../../core/chunk.ts";
import type { MessagePage, StoredMessage } from "../../database/queue.ts";
import type { Connection } from "./connection.ts";
import { IN_IDS, placeOf, readMessages } from "./message_rows.ts";
import { QueueTables } from "./queue_tables.ts";

const ROWS_AT_ONCE = 500;
const END = Number.MAX_SAFE_INTEGER;

const IS_STALE = `NOT EXISTS (SELECT 1 FROM queue
  WHERE queue.rowid = n AND queue.ts = known_ts AND queue.id = known_id)`;
const IS_NEW = `queue.rowid > ? AND queue.rowid <= ? AND
  NOT EXISTS (SELECT 1 FROM known_queue WHERE n = queue.rowid)`;

/** Finds the messages of a file that changed between two transactions of a connection. */
export class ChangedMessages {
  readonly #tables: QueueTables;
  /** The time of each running and each failed message. There are few of those. */
  readonly #known = { running: new Map<string, number>(), failed: new Map<string, number>() };
  #dataVersion?: number;

  constructor(connection: Connection) {
    this.#tables = new QueueTables(connection);
    connection.exec(`
      CREATE TEMP TABLE known_queue (n INTEGER PRIMARY KEY, known_ts INTEGER, known_id TEXT);
      CREATE INDEX known_queue_ts ON known_queue (known_ts);
      CREATE TEMP TABLE moved (id TEXT PRIMARY KEY, is_present INTEGER) WITHOUT ROWID`);
  }

  get hasBaseline(): boolean {
    return this.#dataVersion !== undefined;
  }

  /** The first call gives every message. It yields often, so that the caller can let others run. */
  *sinceLastCall(now: number): Generator<MessagePage, void> {
    const tables = this.#tables;
    const dataVersion = tables.value("PRAGMA data_version");
    if (dataVersion === this.#dataVersion) return;
    for (const present of this.#changedRows(now)) {
      if (this.hasBaseline) this.#noteMoved(present.map(({ id }) => id), true);
      yield { present, gone: [] };
    }
    const query = `SELECT id FROM moved WHERE id > ? AND NOT is_present ORDER BY id LIMIT ?`;
    for (let gone = [""]; (gone = this.#ids(query, gone.at(-1)!, ROWS_AT_ONCE)).length > 0;) {
      yield { present: [], gone };
    }
    tables.run("DELETE FROM moved");
    this.#dataVersion = dataVersion;
  }

  *#changedRows(now: number): Generator<StoredMessage[], void> {
    const tables = this.#tables;
    yield* this.#compareSmall("running", now);
    yield* this.#compareSmall("failed", now);

    const firstDue = tables.value(`SELECT ifnull(min(ts), ${END}) FROM queue`);
    while (this.#forget("known_ts <= ?", firstDue) === ROWS_AT_ONCE) yield [];
    const lastKnown = tables.value(
      `SELECT ifnull((SELECT n FROM known_queue WHERE NOT ${IS_STALE} ORDER BY n DESC LIMIT 1), 0)`,
    );
    yield* this.#compare(lastKnown, END, now);

    // A deletion by id lowers the first count, and a retry raises the second.
    const counts = (table: string, time: string) =>
      tables.value<string>(
        `SELECT (SELECT count(*) FROM ${table}) || ' ' || count(*) FROM ${table} WHERE ${time} <= ?`,
        now,
      );
    if (counts("queue", "ts") === counts("known_queue", "known_ts")) return;
    yield* this.#compare(0, lastKnown, now);
  }

  /** The rows of `queue` whose rowids are above `done` and up to `last`. */
  *#compare(done: number, last: number, now: number): Generator<StoredMessage[], void> {
    const tables = this.#tables;
    while (done < last) {
      const ends = ["queue", "known_queue"].map((table) =>
        tables.value(
          `SELECT ifnull((SELECT rowid FROM ${table} WHERE rowid > ? ORDER BY rowid
          LIMIT 1 OFFSET ${ROWS_AT_ONCE - 1}), ${END})`,
          done,
        )
      );
      const step = [done, done = Math.min(last, ...ends)];
      this.#forget("n > ? AND n <= ?", ...step);
      const messages = readMessages(tables, "waiting", `${IS_NEW} ORDER BY queue.rowid`, ...step);
      tables.run(
        `INSERT INTO known_queue SELECT rowid, ts, id FROM queue WHERE ${IS_NEW}`,
        ...step,
      );
      for (const message of messages) if (message.dueAt > now) message.state = "delayed";
      yield messages;
    }
  }

  *#compareSmall(state: "running" | "failed", now: number): Generator<StoredMessage[], void> {
    const tables = this.#tables;
    const { table, time, from } = placeOf(state, now);
    const rows = table === "kvkit_failed" ? tables.orEmpty(table) : table;
    const query =
      `SELECT json_group_array(json_array(id, ${time})) FROM ${rows} WHERE ${time} >= ?`;
    const [known, times] = [
      this.#known[state],
      new Map<string, number>(JSON.parse(tables.value<string>(query, from))),
    ];
    this.#known[state] = times;
    this.#noteMoved(known.keys().filter((id) => !times.has(id)).toArray(), false);
    const changed = times.keys().filter((id) => known.get(id) !== times.get(id)).toArray();
    for (const ids of chunk(changed, ROWS_AT_ONCE)) {
      yield readMessages(tables, state, IN_IDS, JSON.stringify(ids));
    }
  }

  /** Drops some of the known rows that `where` selects and the queue no longer has. */
  #forget(where: string, ...values: number[]): number {
    const stale = `SELECT n FROM known_queue WHERE ${where} AND ${IS_STALE} LIMIT ${ROWS_AT_ONCE}`;
    const query = `DELETE FROM known_queue WHERE n IN (${stale}) RETURNING known_id AS id`;
    const ids = this.#ids(query, ...values);
    this.#noteMoved(ids, false);
    return ids.length;
  }

  /** A message that has left one row for another is present. */
  #noteMoved(ids: string[], isPresent: boolean): void {
    if (ids.length === 0) return;
    this.#tables.run(
      `INSERT OR ${isPresent ? "REPLACE" : "IGNORE"} INTO moved SELECT value, ? FROM json_each(?)`,
      Number(isPresent),
      JSON.stringify(ids),
    );
  }

  #ids(query: string, ...values: (string | number)[]): string[] {
    return this.#tables.all<{ id: string }>(query, ...values).map(({ id }) => id);
  }
}
