import { DatabaseSync } from "node:sqlite";

/**
 * A connection that waits for a file's lock. Any Deno KV handle takes that for a moment on a thread
 * of its own, just after it opens and at each sweep.
 */
export function openSqlite(path: string): DatabaseSync {
  const sqlite = new DatabaseSync(path);
  sqlite.exec("PRAGMA busy_timeout = 5000");
  return sqlite;
}
