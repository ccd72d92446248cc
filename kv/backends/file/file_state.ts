// Looks at a SQLite file without opening it as a Deno KV store, which would change it.
import { existsSync, realpathSync, rmSync, truncateSync } from "node:fs";
import { DatabaseSync } from "node:sqlite";
import { isLocked } from "../../database/errors.ts";

const BRIEF_LOCK_MS = 1000;
const HAS_ROWS = "SELECT 1 FROM kv UNION ALL SELECT 1 FROM queue " +
  "UNION ALL SELECT 1 FROM queue_running LIMIT 1";

/** "empty" is a file without tables. It throws if the file is locked, or not SQLite's. */
export function kindOfFile(path: string): "missing" | "empty" | "kv" | "other" {
  if (!existsSync(path)) return "missing";
  const tables = withSqlite(path, { readOnly: true }, (sqlite) => {
    // On Deno 2.5, only `exec` says that a lock is why it failed.
    sqlite.exec("BEGIN; SELECT 1 FROM sqlite_master");
    return sqlite.prepare("SELECT name FROM sqlite_master").all().map(({ name }) => name);
  });
  return tables.includes("queue_running") ? "kv" : tables.length > 0 ? "other" : "empty";
}

/** Whether the file is locked for longer than a commit takes, or Deno's own sweep as it opens one. */
export function staysLocked(path: string): boolean {
  // Opening a file that has been removed would create it again.
  if (!existsSync(path)) return false;
  try {
    const probe = `PRAGMA busy_timeout = ${BRIEF_LOCK_MS}; BEGIN IMMEDIATE; ROLLBACK`;
    withSqlite(path, { readOnly: false }, (sqlite) => sqlite.exec(probe));
    return false;
  } catch (error) {
    return isLocked(error);
  }
}

/** Undoes the creation of a KV file, unless it holds anything or another process has it open. */
export function undoCreation(location: string, before: "missing" | "empty"): void {
  if (!existsSync(location)) return;
  // SQLite follows a symbolic link, and keeps its log beside the target.
  const path = realpathSync(location);
  const hasRows = withSqlite(path, { readOnly: false }, (sqlite) => sqlite.prepare(HAS_ROWS).get());
  // The last connection to close removes the log.
  if (hasRows || existsSync(`${path}-wal`)) return;
  if (before === "missing") rmSync(path);
  else truncateSync(path);
}

function withSqlite<Result>(
  path: string,
  options: { readOnly: boolean },
  work: (sqlite: DatabaseSync) => Result,
): Result {
  const sqlite = new DatabaseSync(path, options);
  try {
    // SQLite would wait for a lock on this thread, where no timeout or signal can end it.
    sqlite.exec("PRAGMA busy_timeout = 0");
    return work(sqlite);
  } finally {
    sqlite.close();
  }
}
