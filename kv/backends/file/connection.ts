import { fromByteText, toByteText } from "../../database/codec/byte_text.ts";
import {
  type ByteText,
  isOneKey,
  type KeyRange,
  type ReadRange,
  type StoredEntry,
} from "../../database/codec/stored.ts";
import { MAX_READ_ENTRIES } from "../../database/limits.ts";
import { Sqlite } from "./sqlite.ts";

const SCHEMA_VERSION = 3;
/** Joining larger values would hold a page of them three times over. */
const LARGEST_JOINED_BYTES = 4096;

// Deno 2.5 cannot bind numbered parameters, so each query takes these in the order they appear.
export const IN_RANGE = "k >= ? AND k < ?";
const EXPIRED = "expiration_ms BETWEEN 0 AND ?";

/** The `+` keeps SQLite on the index of keys. */
function rows(columns: string, reverse: boolean, expired = false): string {
  return `SELECT ${columns} FROM kv WHERE ${IN_RANGE} AND ${expired ? "" : "NOT"} +${EXPIRED}
    ORDER BY k ${reverse ? "DESC" : "ASC"} LIMIT ?`;
}

const COLUMNS = "v, v_encoding, version, expiration_ms";
const ONE_KEY = `SELECT ${COLUMNS} FROM kv WHERE k = ? AND (${EXPIRED}) = ?`;

// Both parts walk an index alone, where a filter would read past every value.
const COUNT = `SELECT (SELECT count(*) FROM kv WHERE ${IN_RANGE}) -
  (SELECT count(*) FROM kv INDEXED BY kv_expiration_ms_idx WHERE ${IN_RANGE} AND ${EXPIRED})`;

// A row costs more to hand to JavaScript than to read, so a long page comes as one.
export const JOINED_KEYS =
  "CAST(group_concat(k, '') AS BLOB) AS keys, json_group_array(length(k)) AS keyLengths";
const JOINED_PAGE = `SELECT ${JOINED_KEYS}, CAST(group_concat(v, '') AS BLOB) AS data,
  json_group_array(size) AS sizes, json_group_array(v_encoding) AS encodings,
  json_group_array(version) AS versions, json_group_array(expiration_ms) AS expiries FROM (${
  rows(
    `k, iif(length(v) <= ${LARGEST_JOINED_BYTES}, v, x'') AS v, length(v) AS size,
    v_encoding, version, expiration_ms`,
    false,
  )
})`;

type Row = Record<string, unknown>;

/** A connection to a KV file, read-only by default. `now` says which entries have expired. */
export class Connection extends Sqlite {
  constructor(path: string, { readOnly = true } = {}) {
    super(path, { readOnly });
    this.setUp(() => {
      const version = this.value("SELECT version FROM migration_state");
      if (version === SCHEMA_VERSION) return;
      throw new Error(
        `${path} has version ${version} of Deno KV's schema, and kvkit reads ${SCHEMA_VERSION}. ` +
          "Upgrade kvkit, or open the file with Deno.openKv, which reveals no expiry",
      );
    });
  }

  /** From now on, every read sees the file as it is at this instant. Gives its versionstamp. */
  freeze(): string {
    this.exec("BEGIN; SELECT version FROM data_version");
    return toVersionstamp(this.value("SELECT version FROM data_version"));
  }

  /** The ranges as they are at one instant. */
  read(ranges: ReadRange[], now: number, expired = false): StoredEntry[][] {
    return this.atOnce(() =>
      ranges.map((range) => {
        const isLong = range.limit === MAX_READ_ENTRIES && !range.reverse && !expired;
        return (isLong && this.#readJoined(range, now)) || this.#readRows(range, now, expired);
      })
    );
  }

  keys(range: ReadRange, now: number): ByteText[] {
    const query = `SELECT ${JOINED_KEYS} FROM (${rows("k", range.reverse)})`;
    return splitKeys(this.#all(query, range, now)[0]);
  }

  count(range: KeyRange, now: number): number {
    return this.value(COUNT, ...bounds(range), ...bounds(range), now);
  }

  #readRows(range: ReadRange, now: number, expired: boolean): StoredEntry[] {
    const { start, reverse } = range;
    if (start !== "" && isOneKey(range)) {
      const found = this.all(ONE_KEY, fromByteText(start), now, Number(expired));
      return found.map((row) => toEntry(start, row));
    }
    return this.#all(rows(`k, ${COLUMNS}`, reverse, expired), range, now)
      .map((row) => toEntry(toByteText(row.k as Uint8Array), row));
  }

  /** Nothing if a value is too large to join. */
  #readJoined(range: ReadRange, now: number): StoredEntry[] | undefined {
    const [page] = this.#all(JOINED_PAGE, range, now);
    const [sizes, encodings, versions, expiries] = ["sizes", "encodings", "versions", "expiries"]
      .map((column): number[] => JSON.parse(page[column] as string));
    if (sizes.some((size) => size > LARGEST_JOINED_BYTES)) return undefined;
    const data = page.data as Uint8Array | null ?? new Uint8Array();
    let end = 0;
    let versionstamp = "";
    return splitKeys(page).map((key, index) => {
      if (versions[index] !== versions[index - 1]) versionstamp = toVersionstamp(versions[index]);
      return {
        key,
        data: data.subarray(end, end += sizes[index]),
        encoding: encodings[index],
        versionstamp,
        expiresAt: toExpiry(expiries[index]),
      };
    });
  }

  #all(query: string, range: ReadRange, now: number): Row[] {
    return this.all(query, ...bounds(range), now, range.limit);
  }
}

/** An empty blob is bound as NULL, which compares with nothing. No key is below "\0". */
export function bounds({ start, end }: KeyRange): Uint8Array[] {
  return [start, end].map((bound) => fromByteText(bound || "\0"));
}

function toEntry(key: ByteText, row: Row): StoredEntry {
  return {
    key,
    data: row.v as Uint8Array,
    encoding: row.v_encoding as number,
    versionstamp: toVersionstamp(row.version as number),
    expiresAt: toExpiry(row.expiration_ms as number),
  };
}

export function splitKeys({ keys, keyLengths }: Row): ByteText[] {
  const joined = keys ? toByteText(keys as Uint8Array) : "";
  let end = 0;
  return JSON.parse(keyLengths as string).map((length: number) => joined.slice(end, end += length));
}

function toVersionstamp(version: number): string {
  return `${version.toString(16).padStart(16, "0")}0000`;
}

function toExpiry(expirationMs: number): number | undefined {
  return expirationMs < 0 ? undefined : expirationMs;
}
