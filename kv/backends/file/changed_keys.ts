// A file keeps no log of its changes. Each row has the version of its last write, and deletes show
// against a list of the keys that were there before. That list is a temporary table, which SQLite
// keeps on disk, and removes with the connection.
import { fromByteText, toByteText } from "../../database/codec/byte_text.ts";
import type { ByteText, KeyRange } from "../../database/codec/stored.ts";
import { bounds, type Connection, IN_RANGE, JOINED_KEYS, splitKeys } from "./connection.ts";

/**
 * How many known keys are compared in one step. Only a step whose count is off is compared key by
 * key.
 */
const STEP_KEYS = 400;
/** SQLite answers on this thread, so it gets no more rows than this at a time. */
const ROWS_AT_ONCE = 5000;

const ROWS = `SELECT k, version FROM kv WHERE ${IN_RANGE} ORDER BY k LIMIT ${ROWS_AT_ONCE}`;
const WRITTEN = `SELECT count(*) AS total,
  CAST(group_concat(k, '') FILTER (WHERE version > ?) AS BLOB) AS keys,
  json_group_array(length(k)) FILTER (WHERE version > ?) AS keyLengths FROM (${ROWS})`;
const DELETED = `SELECT ${JOINED_KEYS} FROM (SELECT k FROM known WHERE ${IN_RANGE}
  EXCEPT SELECT k FROM kv WHERE ${IN_RANGE} ORDER BY 1 LIMIT -1)`;

/** Finds the keys of a file that were written or deleted between two transactions of a connection. */
export class ChangedKeys {
  readonly #connection: Connection;
  readonly #ranges: KeyRange[];
  #version?: number;

  constructor(connection: Connection, ranges: KeyRange[]) {
    this.#connection = connection;
    this.#ranges = ranges;
    connection.exec("CREATE TEMP TABLE known (k BLOB PRIMARY KEY) WITHOUT ROWID");
  }

  get hasBaseline(): boolean {
    return this.#version !== undefined;
  }

  /**
   * It yields often, even an empty page, so that the caller can let other work run. The first call
   * has nothing to compare with, and gives none.
   */
  *sinceLastCall(): Generator<ByteText[], void> {
    const version = this.#get("SELECT version FROM data_version").version as number;
    if (version === this.#version) return;
    if (version < (this.#version ?? 0)) throw new Error("The file has gone back to an older state");
    for (const range of this.#ranges) {
      yield* this.#version === undefined ? this.#learn(range) : this.#compare(range, this.#version);
    }
    this.#version = version;
  }

  *#learn({ start, end }: KeyRange): Generator<ByteText[], void> {
    while (start < end) {
      const step = { start, end: this.#keyAt("kv", { start, end }, ROWS_AT_ONCE) ?? end };
      this.#run(`INSERT INTO known SELECT k FROM kv WHERE ${IN_RANGE}`, ...bounds(step));
      start = step.end;
      yield [];
    }
  }

  *#compare({ start, end }: KeyRange, version: number): Generator<ByteText[], void> {
    let [changed, rows]: [ByteText[], number] = [[], 0];
    while (start < end) {
      const next = this.#keyAt("known", { start, end }, STEP_KEYS);
      const step = { start, end: next ?? end };
      const found = this.#get(WRITTEN, version, version, ...bounds(step));
      const total = found.total as number;
      if (total === ROWS_AT_ONCE) step.end = this.#keyAt("kv", step, total) ?? step.end;
      let expected = STEP_KEYS;
      for (const key of splitKeys(found)) {
        expected += this.#run("INSERT OR IGNORE INTO known VALUES (?)", fromByteText(key));
        changed.push(key);
      }
      // `known` now has every key of the step, so equal counts mean equal keys.
      if (step.end !== next || total !== expected) {
        for (const key of splitKeys(this.#get(DELETED, ...bounds(step), ...bounds(step)))) {
          this.#run("DELETE FROM known WHERE k = ?", fromByteText(key));
          changed.push(key);
        }
      }
      start = step.end;
      rows += Math.max(total, STEP_KEYS);
      if (rows < ROWS_AT_ONCE && start < end) continue;
      yield changed;
      [changed, rows] = [[], 0];
    }
  }

  /** The key that has `offset` keys of the range before it. */
  #keyAt(table: string, { start, end }: KeyRange, offset: number): ByteText | undefined {
    // An upper bound would be compared with every row on the way.
    const query = `SELECT k FROM ${table} WHERE k >= ? ORDER BY k LIMIT 1 OFFSET ?`;
    const [row] = this.#connection.prepared(query).all(fromByteText(start), offset);
    const key = row ? toByteText(row.k as Uint8Array) : end;
    return key < end ? key : undefined;
  }

  #get(query: string, ...values: (Uint8Array | number)[]): Record<string, unknown> {
    return this.#connection.prepared(query).all(...values)[0];
  }

  /** Gives the number of rows changed. */
  #run(query: string, ...values: Uint8Array[]): number {
    return Number(this.#connection.prepared(query).run(...values).changes);
  }
}
