// Looks at a SQLite file without opening it as a Deno KV store, which would change it.
import { existsSync, realpathSync, rmSync, truncateSync } from "node:fs";
import { isLocked } from "../../database/errors.ts";
import { Sqlite } from "./sqlite.ts";

const BRIEF_LOCK_MS = 1000;
const HAS_ROWS = "SELECT 1 FROM kv UNION ALL SELECT 1 FROM queue " +
  "UNION ALL SELECT 1 FROM queue_running LIMIT 1";

/** "empty" is a file without tables. It throws if the file is locked, or not SQLite's. */
export function kindOfFile(path: string): "missing" | "empty" | "kv" | "other" {
  if (!existsSync(path)) return "missing";
  using file = connect(path, { readOnly: true });
  file.exec("BEGIN; SELECT 1 FROM sqlite_master");
  if (file.has("queue_running")) return "kv";
  return file.value("SELECT count(*) FROM sqlite_master") > 0 ? "other" : "empty";
}

/** Whether the file is locked for longer than a commit takes, or Deno's own sweep as it opens one. */
export function staysLocked(path: string): boolean {
  // Opening a file that has been removed would create it again.
  if (!existsSync(path)) return false;
  try {
    using file = new Sqlite(path);
    file.exec(`PRAGMA busy_timeout = ${BRIEF_LOCK_MS}; BEGIN IMMEDIATE; ROLLBACK`);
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
  {
    using file = connect(path);
    if (file.value(HAS_ROWS)) return;
  }
  // The last connection to close removes the log.
  if (existsSync(`${path}-wal`)) return;
  if (before === "missing") rmSync(path);
  else truncateSync(path);
}

function connect(path: string, options?: { readOnly: boolean }): Sqlite {
  const file = new Sqlite(path, options);
  // SQLite would wait for a lock on this thread, where no timeout or signal can end it.
  file.exec("PRAGMA busy_timeout = 0");
  return file;
}
