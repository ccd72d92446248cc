// How a message is read from a file's tables, and moved between them. The functions that write do
// so in the caller's transaction.
import type { SQLInputValue } from "node:sqlite";
import { fromByteText, toByteText } from "../../database/codec/byte_text.ts";
import { Encoding } from "../../database/codec/stored.ts";
import { MAX_KEY_BYTES, MAX_MUTATIONS } from "../../database/limits.ts";
import { FAILED_KEPT, type MessageState, type StoredMessage } from "../../database/queue.ts";
import type { Connection } from "./connection.ts";
import { orEmpty, type QueueTables } from "./queue_tables.ts";

const PAGE_SIZE = 500;
/** The columns that every table of messages has. The last two are JSON. */
const MESSAGE = "id, data, backoff_schedule, keys_if_undelivered";
/** For a list of ids as JSON. */
export const IN_IDS = "id IN (SELECT value FROM json_each(?))";

/**
 * How the backoff schedule of a message begins while kvkit runs it. Deno takes one wait from the
 * schedule of a message whose worker has died, and this spare one makes that cost nothing. Deno
 * never writes the space, which therefore tells kvkit's running messages from Deno's.
 */
const SPARE_WAIT = "[ 0";
const IS_KVKITS = `instr(backoff_schedule, '${SPARE_WAIT}') = 1`;

interface Row {
  id: string;
  data: Uint8Array;
  backoff_schedule: string;
  keys_if_undelivered: string;
  dueAt: number;
  failures: number | null;
  error: string | null;
  whole_schedule?: string | null;
}

/** A message that is due. */
export interface DueRow extends Pick<Row, "id" | "data" | "backoff_schedule" | "dueAt"> {
  rowid: number;
  /** How many workers in a row have died with it. */
  crashes: number;
}

/** The table of a state's messages, their column of time, and its range. */
export function placeOf(state: MessageState, now: number) {
  const end = Number.MAX_SAFE_INTEGER;
  const [table, time, from, to] = ({
    waiting: ["queue", "ts", 0, now],
    delayed: ["queue", "ts", now + 1, end],
    running: ["queue_running", "deadline", 0, end],
    failed: ["kvkit_failed", "failed_at", now - FAILED_KEPT.ms, end],
  } as const)[state];
  return { table, time, from, to };
}

/** The messages of a state's table that the SQL after WHERE selects. It may name `dueAt`. */
export function readMessages(
  tables: Connection,
  state: MessageState,
  where: string,
  ...values: SQLInputValue[]
): StoredMessage[] {
  const { table, time } = placeOf(state, 0);
  const from = table === "kvkit_failed" ? orEmpty(tables, table) : `${table}
    LEFT JOIN ${orEmpty(tables, "kvkit_failures")} USING (id)
    LEFT JOIN ${orEmpty(tables, "kvkit_schedules")} USING (id)`;
  return tables.all<Row>(`SELECT ${time} AS dueAt, * FROM ${from} WHERE ${where}`, ...values)
    .map((row) => toStoredMessage(row, state));
}

/** Pages of the messages, by their times. */
export function* listMessages(
  tables: Connection,
  now: number,
  wanted?: MessageState,
): Generator<StoredMessage[]> {
  for (const state of ["running", "waiting", "delayed", "failed"] as const) {
    if (wanted && state !== wanted) continue;
    const { from, to } = placeOf(state, now);
    const page = `(dueAt, id) > (?, ?) AND dueAt <= ? ORDER BY dueAt, id LIMIT ${PAGE_SIZE}`;
    for (let last = { dueAt: from, id: "" };;) {
      const messages = readMessages(tables, state, page, last.dueAt, last.id, to);
      if (messages.length === 0) break;
      last = messages.at(-1)!;
      yield messages;
    }
  }
}

function toStoredMessage(row: Row, state: MessageState): StoredMessage {
  const failures = row.failures ?? 0;
  // A wait that an older release used up is no longer known.
  const known: number[] = JSON.parse(row.whole_schedule ?? "[]");
  const used = state === "failed" ? [] : Array.from({ length: failures }, (_, n) => known[n] ?? 0);
  return {
    id: row.id,
    payload: row.data,
    state,
    dueAt: row.dueAt,
    failures,
    error: row.error ?? undefined,
    backoffSchedule: [...used, ...waitsOf(row)],
    keysIfUndelivered: JSON.parse(row.keys_if_undelivered || "[]")
      .map((key: number[]) => toByteText(Uint8Array.from(key))),
  };
}

function waitsOf({ backoff_schedule }: Pick<Row, "backoff_schedule">): number[] {
  const waits = JSON.parse(backoff_schedule) ?? [];
  return backoff_schedule.startsWith(SPARE_WAIT) ? waits.slice(1) : waits;
}

/** Adds a failed message to those that are kept, and any other to the queue. */
export function insertMessage(tables: QueueTables, message: StoredMessage): void {
  const { id, payload, failures, error = null } = message;
  const dueAt = Math.ceil(message.dueAt);
  const waits = message.backoffSchedule.map(Math.ceil);
  const keys = JSON.stringify(message.keysIfUndelivered.map((key) => [...fromByteText(key)]));
  const row = (waits: number[]) => [dueAt, id, payload, JSON.stringify(waits), keys];
  if (message.state === "failed") {
    const columns = `failed_at, ${MESSAGE}, failures, error`;
    const query = `REPLACE INTO kvkit_failed (${columns}) VALUES (?, ?, ?, ?, ?, ?, ?)`;
    tables.run(query, ...row(waits), failures, error);
    if (message.isUnwritten) writeUndelivered(tables, message);
    return;
  }
  const query = `INSERT INTO queue (ts, ${MESSAGE}) VALUES (?, ?, ?, ?, ?)`;
  tables.run(query, ...row(waits.slice(failures)));
  if (failures === 0 && error === null) return;
  tables.run("REPLACE INTO kvkit_failures VALUES (?, ?, ?, 0)", id, failures, error);
  tables.run("REPLACE INTO kvkit_schedules VALUES (?, ?)", id, JSON.stringify(waits));
}

/** Deno's enqueue takes an empty or overlong key in `keysIfUndelivered`, which no commit may write. */
export function isWritable(key: string): boolean {
  return key.length > 0 && key.length <= MAX_KEY_BYTES;
}

/** Writes the entries itself, as Deno does, since together they may pass the size of a commit. */
function writeUndelivered(tables: QueueTables, message: StoredMessage): void {
  const keys = message.keysIfUndelivered.filter(isWritable);
  if (keys.length > 0) tables.run("UPDATE data_version SET version = version + 1");
  for (const key of keys) {
    tables.run(
      `REPLACE INTO kv (k, v, v_encoding, version, expiration_ms)
      SELECT ?, ?, ${Encoding.v8}, version, -1 FROM data_version`,
      fromByteText(key),
      message.payload,
    );
  }
}

/** Removes the failed messages that are too old, and with `byCount` those that are too many. */
export function trimFailed(tables: QueueTables, { byCount }: { byCount: boolean }): void {
  tables.run("DELETE FROM kvkit_failed WHERE failed_at < ?", Date.now() - FAILED_KEPT.ms);
  if (!byCount) return;
  tables.run(`DELETE FROM kvkit_failed WHERE id IN (SELECT id FROM kvkit_failed ORDER BY failed_at
    LIMIT max(0, (SELECT count(*) FROM kvkit_failed) - ${FAILED_KEPT.count}))`);
}

/** Removes the notes on messages that have left the queue: those with `ids`, or else all. */
export function deleteNotes(tables: QueueTables, ids?: string[]): void {
  const isGone = "id NOT IN (SELECT id FROM queue UNION ALL SELECT id FROM queue_running)";
  for (const table of ["kvkit_failures", "kvkit_schedules"]) {
    if (ids) tables.run(`DELETE FROM ${table} WHERE ${IN_IDS}`, JSON.stringify(ids));
    else tables.run(`DELETE FROM ${table} WHERE ${isGone}`);
  }
}

/** The messages of one commit share their time, and come in the order that they were added. */
export function firstDue(tables: QueueTables): DueRow | undefined {
  return tables.all<DueRow>(
    `SELECT queue.rowid, id, data, ts AS dueAt, backoff_schedule, ifnull(claims, 0) AS crashes
    FROM queue LEFT JOIN kvkit_failures USING (id) WHERE queue.rowid =
    (SELECT min(rowid) FROM (SELECT rowid FROM queue WHERE
      ts = (SELECT min(ts) FROM queue WHERE ts <= ?) LIMIT ${MAX_MUTATIONS}))`,
    Date.now(),
  )[0];
}

/** Moves a message to the running ones, and counts the claim until an outcome is stored. */
export function startRunning(tables: QueueTables, row: DueRow, deadline: number): void {
  tables.run(
    `INSERT INTO queue_running (deadline, ${MESSAGE})
    SELECT ?, id, data, ?, keys_if_undelivered FROM queue WHERE rowid = ?`,
    deadline,
    `${[SPARE_WAIT, ...waitsOf(row)].join()}]`,
    row.rowid,
  );
  tables.run("DELETE FROM queue WHERE rowid = ?", row.rowid);
  tables.run(
    `INSERT INTO kvkit_failures VALUES (?, 0, NULL, 1)
    ON CONFLICT (id) DO UPDATE SET claims = claims + 1`,
    row.id,
  );
}

/** The ids of kvkit's running messages that are past their deadline. */
export function overdueIds(tables: QueueTables): string[] {
  const query = `SELECT id FROM queue_running WHERE deadline <= ? AND ${IS_KVKITS}`;
  return tables.all<{ id: string }>(query, Date.now()).map(({ id }) => id);
}

/** Makes running messages due, without their spare wait. */
export function requeue(tables: QueueTables, ids: string[]): void {
  if (ids.length === 0) return;
  const rows = `FROM queue_running WHERE ${IS_KVKITS} AND ${IN_IDS}`;
  tables.run(
    `INSERT INTO queue (ts, ${MESSAGE}) SELECT ?, id, data, json_remove(backoff_schedule, '$[0]'),
    keys_if_undelivered ${rows}`,
    Date.now(),
    JSON.stringify(ids),
  );
  tables.run(`DELETE ${rows}`, JSON.stringify(ids));
}

/** Makes the failed messages that `filter` selects due, with all their tries. Gives their number. */
export function requeueFailed(tables: QueueTables, filter: string, values: string[]): number {
  const rows = `FROM kvkit_failed WHERE ${filter}`;
  tables.run(
    `INSERT INTO queue (ts, ${MESSAGE}) SELECT ?, ${MESSAGE} ${rows}`,
    Date.now(),
    ...values,
  );
  tables.run(`REPLACE INTO kvkit_failures SELECT id, 0, error, 0 ${rows}`, ...values);
  return tables.run(`DELETE ${rows}`, ...values);
}
