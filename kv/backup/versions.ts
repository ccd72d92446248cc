// Reads the table `versions`, which has a row for each state that a key or a message has had.
import { bounds, splitKeys } from "../backends/file/connection.ts";
import { nextTurn } from "../backends/file/waiting.ts";
import { pagesOf } from "../database/backend.ts";
import { fromByteText } from "../database/codec/byte_text.ts";
import type { ByteText, KeyRange, ReadRange, StoredEntry } from "../database/codec/stored.ts";
import { decodeValue } from "../database/codec/value.ts";
import { MAX_READ_ENTRIES } from "../database/limits.ts";
import type { BackupFile, Point } from "./backup_file.ts";

/** A row of `versions`. */
export interface Version {
  id: number;
  /** None for a delete. */
  entry?: StoredEntry;
  /** The versionstamp and the time of the latest write that changed nothing else. */
  rewrittenAs: string | null;
  rewrittenAt: number | null;
}

export interface VersionRow extends Omit<Version, "entry"> {
  encoding: number | null;
  versionstamp: string | null;
  expiresAt: number | null;
  value: Uint8Array | null;
}

export const VERSION_COLUMNS = `id, encoding, versionstamp, expires_at AS expiresAt, value,
  rewritten_as AS rewrittenAs, rewritten_at AS rewrittenAt`;

const LATEST = `SELECT ${VERSION_COLUMNS} FROM versions WHERE key = ? AND id <= ?
  ORDER BY id DESC LIMIT 1`;

/** The latest version of `key` whose id is at most `lastVersion`. */
export function versionOf(
  file: BackupFile,
  key: ByteText,
  lastVersion: number = Number.MAX_SAFE_INTEGER,
): Version | undefined {
  const [row] = key === "" ? [] : file.all<VersionRow>(LATEST, fromByteText(key), lastVersion);
  return row && toVersion(key, row);
}

export function toVersion(key: ByteText, row: VersionRow): Version {
  const { id, encoding, rewrittenAs, rewrittenAt } = row;
  const entry = encoding === null ? undefined : {
    key,
    encoding,
    data: row.value ?? new Uint8Array(),
    versionstamp: row.versionstamp ?? "",
    expiresAt: row.expiresAt ?? undefined,
  };
  return { id, entry, rewrittenAs, rewrittenAt };
}

/** The entry of a version, unless that is a delete or has expired by `time`. */
export function liveEntry(version: Version | undefined, time: number): StoredEntry | undefined {
  const entry = version?.entry;
  return entry && (entry.expiresAt ?? Infinity) > time ? entry : undefined;
}

/**
 * Steps from key to key through the index, and seeks the version of each, so that a key's other
 * versions cost nothing. A row costs more to hand to JavaScript than to read, so a page is one row.
 */
function walkQuery(reverse: boolean, withValues: boolean): string {
  const [first, next, within, order] = reverse ? ["<", "<", ">=", "DESC"] : [">=", ">", "<", "ASC"];
  const step = (test: string) =>
    `(SELECT key FROM versions WHERE key ${test} ORDER BY key ${order} LIMIT 1)`;
  const list = (column: string) => `json_group_array(${column})`;
  const values = `, CAST(group_concat(value, '') AS BLOB) AS data, ${
    list("length(value)")
  } AS sizes,
    ${list("encoding")} AS encodings, ${list("versionstamp")} AS stamps,
    ${list("expires_at")} AS expiries`;
  return `WITH RECURSIVE walk (k) AS (SELECT ${step(`${first} ?`)}
      UNION ALL SELECT ${step(`${next} k`)} FROM walk WHERE k ${within} ? LIMIT ?)
    SELECT CAST(group_concat(k, '') AS BLOB) AS keys, ${list("length(k)")} AS keyLengths,
      ${list("id")} AS ids ${withValues ? values : ""}
    FROM walk LEFT JOIN versions ON id =
      (SELECT id FROM versions WHERE key = k AND id <= ? ORDER BY id DESC LIMIT 1)
      AND encoding NOT NULL AND ifnull(expires_at > ?, true)
    WHERE k ${within} ?`;
}

const WALKS = [false, true].map((reverse) => [false, true].map((all) => walkQuery(reverse, all)));

/** The entries and messages of one point, as they were at `time`. */
export class PointReader {
  readonly file: BackupFile;
  readonly point: Point;
  readonly time: number;

  constructor(file: BackupFile, point: Point, time: number = point.until) {
    this.file = file;
    this.point = point;
    this.time = time;
  }

  get(keys: ByteText[]): (StoredEntry | undefined)[] {
    const { file, point, time } = this;
    return file.whileKept(
      point,
      () => keys.map((key) => liveEntry(versionOf(file, key, point.lastVersion), time)),
    );
  }

  entries(range: ReadRange): Promise<StoredEntry[]> {
    return this.#walk(range, true, (page) => {
      const [sizes, encodings, stamps, expiries] = ["sizes", "encodings", "stamps", "expiries"]
        .map((column) => JSON.parse(page[column] as string));
      const data = page.data as Uint8Array | null ?? new Uint8Array();
      let end = 0;
      return (key, at) => ({
        key,
        data: data.subarray(end, end += sizes[at] ?? 0),
        encoding: encodings[at],
        versionstamp: stamps[at] ?? "",
        expiresAt: expiries[at] ?? undefined,
      });
    });
  }

  keys(range: ReadRange): Promise<ByteText[]> {
    return this.#walk(range, false, () => (key) => key);
  }

  allKeys(range: KeyRange): AsyncGenerator<ByteText[], void> {
    return pagesOf(range, MAX_READ_ENTRIES, (rest) => this.keys(rest));
  }

  async #walk<Item>(
    range: ReadRange,
    withValues: boolean,
    itemsOf: (page: Record<string, unknown>) => (key: ByteText, at: number) => Item,
  ): Promise<Item[]> {
    const { file, point, time } = this;
    const { limit, reverse } = range;
    const query = WALKS[Number(reverse)][Number(withValues)];
    const items: Item[] = [];
    let [from, to] = reverse ? bounds(range).reverse() : bounds(range);
    for (let passed = 0; items.length < limit;) {
      // SQLite answers on this thread, so timers and the app go first.
      await nextTurn();
      // Where keys did not exist at this point, more are likely not to.
      const steps = Math.min(MAX_READ_ENTRIES, limit - items.length + passed);
      const [page] = file.whileKept(
        point,
        () => file.all(query, from, to, steps, point.lastVersion, time, to),
      );
      const [keys, ids, toItem] = [splitKeys(page), JSON.parse(page.ids as string), itemsOf(page)];
      keys.forEach((key, at) => ids[at] === null ? passed++ : items.push(toItem(key, at)));
      if (keys.length < steps) break;
      from = fromByteText(keys.at(-1) + (reverse ? "" : "\0"));
    }
    return items.slice(0, limit);
  }
}

/** Undefined for no entry, and for a value that only Deno can read, such as a CryptoKey. */
export function readableValue(entry?: StoredEntry): unknown {
  try {
    return entry && decodeValue(entry);
  } catch {
    return undefined;
  }
}
