import type { DatabaseSync, SQLInputValue, StatementSync } from "node:sqlite";
import { closedError } from "../../database/errors.ts";

/** A connection to a SQLite file, which prepares each query once. */
export class Sqlite implements Disposable {
  readonly #statements = new Map<string, StatementSync>();
  #database?: DatabaseSync;

  constructor(path: string, { readOnly = false } = {}) {
    // Only those who open a file wait for this module to load.
    const { DatabaseSync } = globalThis.process.getBuiltinModule("node:sqlite");
    this.#database = new DatabaseSync(path, { readOnly });
  }

  get isOpen(): boolean {
    return this.#database !== undefined;
  }

  /** On Deno 2.5, this is the only method whose error says why it failed, such as for a lock. */
  exec(statements: string): void {
    this.#open.exec(statements);
  }

  all<Row = Record<string, unknown>>(query: string, ...values: SQLInputValue[]): Row[] {
    return this.#prepared(query).all(...values) as Row[];
  }

  /** The first column of the first row, if there is one. */
  value<Value = number>(query: string, ...values: SQLInputValue[]): Value {
    return Object.values(this.all<object>(query, ...values)[0] ?? {})[0];
  }

  /** Gives the number of rows changed. */
  run(query: string, ...values: SQLInputValue[]): number {
    return Number(this.#prepared(query).run(...values).changes);
  }

  has(table: string): boolean {
    return this.value("SELECT count(*) FROM sqlite_master WHERE name = ?", table) > 0;
  }

  /** Runs `work` on one state of the file, whatever others write meanwhile. */
  atOnce<Result>(work: () => Result): Result {
    this.exec("SAVEPOINT reading");
    try {
      return work();
    } finally {
      this.exec("RELEASE reading");
    }
  }

  /** Runs the first steps on a new connection, and closes it if they throw. */
  setUp<Result>(work: () => Result): Result {
    try {
      return work();
    } catch (error) {
      this.close();
      throw error;
    }
  }

  rollBack(): void {
    try {
      this.exec("ROLLBACK");
    } catch {
      // SQLite has rolled back by itself, as it does when the disk is full.
    }
  }

  close(): void {
    this.#database?.close();
    this.#database = undefined;
  }

  [Symbol.dispose](): void {
    this.close();
  }

  get #open(): DatabaseSync {
    if (!this.#database) throw closedError();
    return this.#database;
  }

  #prepared(query: string): StatementSync {
    const database = this.#open;
    if (!this.#statements.has(query)) this.#statements.set(query, database.prepare(query));
    return this.#statements.get(query)!;
  }
}
