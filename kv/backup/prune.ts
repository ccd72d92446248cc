import { monotonicNow } from "../../core/timers.ts";
import { nextTurn } from "../backends/file/waiting.ts";
import type { BackupFile } from "./backup_file.ts";

/** SQLite works on this thread, so it gets no more rows than this at a time. */
const ROWS_AT_ONCE = 5000;
/** Points outlive `keep` by a tenth, up to this, so that a restore of the oldest one can finish. */
const LONGEST_GRACE_MS = 3_600_000;

/**
 * Drops the points that are older than `keep`, except the last of them, which is the state at that
 * time. It then removes the versions that no point needs, for up to `forMs`. The next call goes on
 * from there.
 */
export async function prune(file: BackupFile, keep: number, forMs: number): Promise<void> {
  if (keep === Infinity) return;
  const deadline = monotonicNow() + forMs;
  const oldest = file.findPoint(Date.now() - keep - Math.min(keep / 10, LONGEST_GRACE_MS));
  if (!oldest) return;
  let hasMore = true;
  while (hasMore && monotonicNow() < deadline) {
    hasMore = await file.write(() => pruneSome(file, oldest.at));
    await nextTurn();
  }
}

/** Says whether there may be more. Each step needs the one before it to be complete. */
function pruneSome(file: BackupFile, firstAt: number): boolean {
  const points = "SELECT at FROM points WHERE at < ? ORDER BY at LIMIT ?";
  if (
    file.run(`DELETE FROM points WHERE at IN (${points})`, firstAt, ROWS_AT_ONCE) === ROWS_AT_ONCE
  ) {
    return true;
  }

  const { at, lastVersion } = file.firstPoint()!;
  const done = file.setting("pruned") ?? 0;
  const last = Math.min(lastVersion, done + ROWS_AT_ONCE);
  if (last > done) {
    const step = "FROM versions WHERE id > ? AND id <= ?";
    file.run(`DELETE FROM versions WHERE id IN (SELECT replaces ${step})`, done, last);
    file.run(`DELETE ${step} AND encoding IS NULL`, done, last);
    file.set("pruned", last);
  }
  if (last < lastVersion) return true;

  const expired = "SELECT id FROM versions WHERE expires_at <= ? AND +id <= ? LIMIT ?";
  const remove = `DELETE FROM versions WHERE id IN (${expired})`;
  return file.run(remove, at, lastVersion, ROWS_AT_ONCE) === ROWS_AT_ONCE;
}
