// What a backup says about time: the changes of all keys, and the versions of one.
import { nextTurn } from "../backends/file/waiting.ts";
import { fromByteText } from "../database/codec/byte_text.ts";
import type { ByteText, StoredEntry } from "../database/codec/stored.ts";
import { BackupFile } from "./backup_file.ts";
import { readableValue, toVersion, VERSION_COLUMNS, type VersionRow } from "./versions.ts";

/** A wait between two passes that is longer than this is a gap in the recording. */
export const LONG_GAP_MS = 60_000;
const VERSIONS_AT_ONCE = 100;
/** The length of a step is the first of these, in seconds, or else of whole days, that is enough. */
const STEP_SECONDS = [
  1,
  2,
  5,
  10,
  15,
  30,
  60,
  120,
  300,
  600,
  900,
  1800,
  3600,
  7200,
  10_800,
  21_600,
  43_200,
];
const DAY_SECONDS = 86_400;

export interface Period {
  from: Date;
  to: Date;
}

/** The changes that the points of a period recorded. */
export interface HistoryStep extends Period {
  added: number;
  changed: number;
  deleted: number;
  messages: number;
}

/** From the first point to the last pass. */
export interface BackupHistory extends Period {
  points: number;
  /** In milliseconds. */
  keep: number;
  /** Whether the latest pass could read the source's queue. */
  hasQueue: boolean;
  /** Whether it read one state. A remote has no snapshots, so its points can mix several. */
  isExact: boolean;
  /** In order and without holes. The first point's entries do not count as changes. */
  steps: HistoryStep[];
  /** The long times without a pass. */
  gaps: Period[];
  warnings: { at: Date; text: string }[];
}

/** `from` and `to` narrow the steps, gaps and warnings. There are at most `steps` + 1 steps. */
export function backupHistory(
  path: string,
  { from, to, steps = 40 }: Partial<Period> & { steps?: number } = {},
): BackupHistory {
  using file = BackupFile.open(path);
  return file.atOnce(() => {
    const [last, first] = [file.pointAt(), file.firstPoint()!];
    const start = Math.max(first.at, from?.getTime() ?? 0);
    const end = Math.min(last.until, to?.getTime() ?? Infinity);
    const gaps = file.all<{ from: number; to: number }>(
      `SELECT "from", at AS "to" FROM (SELECT at, lag(until) OVER (ORDER BY at) AS "from" FROM points)
      WHERE at - "from" > ? AND at >= ? AND "from" <= ?`,
      LONG_GAP_MS,
      start,
      end,
    );
    const warnings = file.all<{ at: number; text: string }>(
      "SELECT at, warning AS text FROM points WHERE at BETWEEN ? AND ? AND warning NOT NULL",
      start,
      end,
    );
    const { hasQueue, isExact } = file.setting("source")!;
    return {
      from: new Date(first.at),
      to: new Date(last.until),
      points: file.value("SELECT count(*) FROM points"),
      keep: file.setting("keep") ?? Infinity,
      hasQueue,
      isExact,
      steps: [...stepsOf(file, start, end, steps, first.at)],
      gaps: gaps.map(({ from, to }) => ({ from: new Date(from), to: new Date(to) })),
      warnings: warnings.map(({ at, text }) => ({ at: new Date(at), text })),
    };
  });
}

/** The latest warning of the recorder up to `time`. */
export function lastWarning(path: string, time: Date): { at: Date; text: string } | undefined {
  using file = BackupFile.open(path);
  const [found] = file.all<{ at: number; text: string }>(
    "SELECT at, warning AS text FROM points WHERE at <= ? AND warning NOT NULL ORDER BY at DESC LIMIT 1",
    time.getTime(),
  );
  return found && { at: new Date(found.at), text: found.text };
}

/** What the latest pass could get from its source. */
export function sourceFacts(path: string): Pick<BackupHistory, "hasQueue" | "isExact"> {
  using file = BackupFile.open(path);
  return file.setting("source")!;
}

/** Steps begin at round local times. */
function* stepsOf(
  file: BackupFile,
  start: number,
  end: number,
  most: number,
  firstAt: number,
): Generator<HistoryStep> {
  const least = (end - start) / most / 1000;
  const length = 1000 *
    (STEP_SECONDS.find((step) => step >= least) ?? Math.ceil(least / DAY_SECONDS) * DAY_SECONDS);
  const local = start - new Date(start).getTimezoneOffset() * 60_000;
  const query = `SELECT total(added) AS added, total(changed) AS changed, total(deleted) AS deleted,
    total(messages) AS messages FROM points WHERE at BETWEEN ? AND ?`;
  for (let from = start - local % length; from <= end && start <= end; from += length) {
    const [counts] = file.all<Omit<HistoryStep, keyof Period>>(
      query,
      Math.max(from, start, firstAt + 1),
      Math.min(from + length - 1, end),
    );
    yield { from: new Date(from), to: new Date(from + length), ...counts };
  }
}

/** The work of `listVersions`. */
export async function* keyHistory(path: string, key: ByteText): AsyncGenerator<object, void> {
  using file = BackupFile.open(path);
  const { lastVersion } = file.pointAt();
  const query = `SELECT ${VERSION_COLUMNS}, (SELECT at FROM points WHERE last_version >= id
    ORDER BY last_version, at LIMIT 1) AS at FROM versions WHERE key = ? AND id > ? AND id <= ?
    ORDER BY id LIMIT ${VERSIONS_AT_ONCE}`;
  let before: StoredEntry | undefined;
  for (let done = 0;; await nextTurn()) {
    const rows = file.all<VersionRow & { at: number }>(query, fromByteText(key), done, lastVersion);
    if (rows.length === 0) return;
    for (const row of rows) {
      const [at, { entry }] = [new Date(row.at), toVersion(key, row)];
      const existed = before !== undefined && (before.expiresAt ?? Infinity) > row.at;
      [before, done] = [entry, row.id];
      yield !entry ? { at, kind: "deleted" } : {
        at,
        kind: existed ? "changed" : "added",
        value: readableValue(entry),
        versionstamp: entry.versionstamp,
        ...entry.expiresAt !== undefined && { expiresAt: entry.expiresAt },
      };
    }
  }
}
