// What differs between two transactions of a connection is gathered in temporary tables, which
// SQLite keeps on disk and removes with the connection. The generators yield after each short step,
// so that the caller can let other work run.
import type { SQLInputValue } from "node:sqlite";
import type { ByteText } from "../../database/codec/stored.ts";
import type { MessagePage } from "../../database/queue.ts";
import { type Connection, JOINED_KEYS, splitKeys } from "./connection.ts";
import { IN_IDS, readMessages } from "./message_rows.ts";
import { orEmpty } from "./queue_tables.ts";

const ROWS_AT_ONCE = 2000;
const MESSAGES_AT_ONCE = 500;

/**
 * For each table: the column that names a row, one that every write changes, and the one that
 * orders the rows, with a value below the first. A key is a blob, and the id of a message is text.
 */
export const FOLLOWED_TABLES = [
  { table: "kv", name: "k", stamp: "version", place: "k", start: 0 },
  { table: "queue", name: "id", stamp: "ts", place: "rowid", start: 0 },
  { table: "queue_running", name: "id", stamp: "deadline", place: "rowid", start: 0 },
  { table: "kvkit_failed", name: "id", stamp: "failed_at", place: "id", start: "" },
] as const;
/** SQLite puts it after every number, text and key. */
const END = Uint8Array.of(0xff);

/** `ts` is a message's latest time in `queue`, which has an index of times and none of ids. */
const noteChanged = (rows: string) =>
  `INSERT INTO changed ${rows} ON CONFLICT (name) DO UPDATE SET ts = ifnull(excluded.ts, ts)`;

/** The keys and messages of a file that have changed, each of them once. */
export class ChangedRows {
  readonly connection: Connection;
  /** Of the transaction that the table `known` is a copy of. */
  #knownVersion?: number;

  constructor(connection: Connection) {
    this.connection = connection;
    connection.exec(`CREATE TEMP TABLE changed (name UNIQUE, ts);
      CREATE TEMP TABLE known (source, place, name, stamp, PRIMARY KEY (source, place)) WITHOUT ROWID`);
  }

  get canCompare(): boolean {
    return this.#knownVersion !== undefined;
  }

  clear(): void {
    this.connection.run("DELETE FROM changed");
  }

  /** Takes the changes from the file's log, after number `done`. It ends any comparing. */
  *readLog(done: number, last: number): Generator<void> {
    this.#knownVersion = undefined;
    const rows = "SELECT name, ts FROM kvkit_changes WHERE n > ? AND n <= ? ORDER BY n";
    for (; done < last; done += ROWS_AT_ONCE) {
      this.connection.run(noteChanged(rows), done, done + ROWS_AT_ONCE);
      yield;
    }
  }

  /** Finds the changes by looking at every row. Without `canCompare`, it only learns the rows. */
  *compare(): Generator<void> {
    const { connection } = this;
    const version = connection.value("PRAGMA data_version");
    if (version === this.#knownVersion) return;
    for (const { table, name, stamp, place, start } of FOLLOWED_TABLES) {
      const from = `FROM ${table === "kvkit_failed" ? orEmpty(connection, table) : table} AS t`;
      const stale =
        `FROM known WHERE source = '${table}' AND place > ? AND place <= ? AND NOT EXISTS
        (SELECT 1 ${from} WHERE t.${place} = place AND t.${name} = name AND t.${stamp} = stamp)`;
      const fresh = `${from} WHERE t.${place} > ? AND t.${place} <= ? AND NOT EXISTS
        (SELECT 1 FROM known WHERE source = '${table}' AND place = +t.${place}) ORDER BY t.${place}`;
      const endOfStep = `SELECT (SELECT t.${place} ${from} WHERE t.${place} > ?
        ORDER BY 1 LIMIT 1 OFFSET ${ROWS_AT_ONCE})`;
      const carry = (noted: string, update: string, step: SQLInputValue[]) => {
        if (!this.canCompare || connection.run(noteChanged(noted), ...step)) {
          connection.run(update, ...step);
        }
      };
      for (let done = start as SQLInputValue; done !== END;) {
        const step: SQLInputValue[] = [
          done,
          done = connection.value<SQLInputValue>(endOfStep, done) ?? END,
        ];
        carry(`SELECT name, NULL ${stale}`, `DELETE ${stale}`, step);
        carry(
          `SELECT ${name}, ${table === "queue" ? "t.ts" : "NULL"} ${fresh}`,
          `INSERT INTO known SELECT '${table}', t.${place}, ${name}, ${stamp} ${fresh}`,
          step,
        );
        yield;
      }
    }
    this.#knownVersion = version;
  }

  keys(): Iterable<ByteText[]> {
    return this.#pages<Record<string, unknown>>("blob", JOINED_KEYS, ROWS_AT_ONCE).map(splitKeys);
  }

  *messages(now: number): Generator<MessagePage> {
    const columns = "json_group_array(k) AS ids, json_group_array(json_array(ts, k)) AS places";
    const inPlaces =
      `queue.rowid IN (SELECT q.rowid FROM json_each(?) AS place CROSS JOIN queue AS q
      ON q.ts = place.value ->> 0 AND q.id = place.value ->> 1) ORDER BY queue.rowid`;
    type Page = { ids: string; places: string };
    for (const { ids, places } of this.#pages<Page>("text", columns, MESSAGES_AT_ONCE)) {
      if (ids === "[]") continue;
      const queued = readMessages(this.connection, "waiting", inPlaces, places);
      for (const message of queued) if (message.dueAt > now) message.state = "delayed";
      const present = (["running", "failed"] as const)
        .flatMap((state) => readMessages(this.connection, state, IN_IDS, ids)).concat(queued);
      const gone = new Set<string>(JSON.parse(ids));
      for (const { id } of present) gone.delete(id);
      yield { present, gone: [...gone] };
    }
  }

  /** The `columns` of each run of `size` changes, over those whose name has this type. */
  *#pages<Page>(type: "blob" | "text", columns: string, size: number): Generator<Page> {
    const query = `SELECT ${columns} FROM (SELECT name AS k, ts FROM changed
      WHERE rowid > ? AND rowid <= ? AND typeof(name) = '${type}')`;
    const last = this.connection.value("SELECT ifnull(max(rowid), 0) FROM changed");
    for (let done = 0; done < last; done += size) {
      yield this.connection.all<Page>(query, done, done + size)[0];
    }
  }
}
