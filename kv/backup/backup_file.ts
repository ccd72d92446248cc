// Format 1 of a backup, which docs/internals/backup-file.md describes.
import { existsSync } from "node:fs";
import { Sqlite } from "../backends/file/sqlite.ts";
import type { Origin } from "../database/reader.ts";

/** "kvkb" in ASCII. */
const APPLICATION_ID = 0x6b766b62;
const FORMAT = 1;
/** Nobody holds a lock that stops a reader for longer than it takes to start or end a recording. */
const LOCKED_FOR_MS = 5000;

const SCHEMA = `
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE points (at INTEGER PRIMARY KEY, until INTEGER NOT NULL, last_version INTEGER NOT NULL,
  lasting INTEGER NOT NULL, added INTEGER NOT NULL, changed INTEGER NOT NULL,
  deleted INTEGER NOT NULL, messages INTEGER NOT NULL, warning TEXT);
CREATE INDEX points_by_version ON points (last_version);
CREATE INDEX points_with_warning ON points (at) WHERE warning IS NOT NULL;
CREATE TABLE versions (id INTEGER PRIMARY KEY, key BLOB NOT NULL, replaces INTEGER,
  encoding INTEGER, versionstamp TEXT, expires_at INTEGER, rewritten_as TEXT, rewritten_at INTEGER,
  value BLOB);
CREATE INDEX versions_by_key ON versions (key);
CREATE INDEX versions_by_expiry ON versions (expires_at) WHERE expires_at IS NOT NULL;`;

const POINT = `SELECT at, until, last_version AS lastVersion, lasting FROM points`;

/** One state of the source. Times are Unix time in milliseconds. */
export interface Point {
  at: number;
  /** The last pass that still found this state. */
  until: number;
  /** The state is the latest version of each key, among those with an id up to this. */
  lastVersion: number;
  /** How many of its entries never expire. */
  lasting: number;
}

/** The rows of the table `settings`. */
export interface BackupSettings {
  /** The selectors of what is recorded, with each key in hex. */
  selection: { selector: object[]; exclude: object[] };
  /** Milliseconds, or null for ever. */
  keep: number | null;
  /** What the latest pass knew about its source. */
  source: Partial<Origin> & { hasQueue: boolean; isExact: boolean };
  /** The versions up to this id have had the ones that they replace removed. */
  pruned: number;
}

/** A connection to a backup. */
export class BackupFile extends Sqlite {
  readonly path: string;

  private constructor(path: string, readOnly: boolean) {
    super(path, { readOnly });
    this.path = path;
  }

  /** With `writes`, an empty file becomes a backup. Any other file is refused, and left as it is. */
  static open(path: string, { writes = false } = {}): BackupFile {
    if (!existsSync(path)) throw new Deno.errors.NotFound(`${path} does not exist`);
    if (!Deno.statSync(path).isFile) throw new NotABackup(`${path} is not a backup`);
    // SQLite gives a meaning to names such as ":memory:".
    const file = new BackupFile(Deno.realPathSync(path), !writes);
    return file.setUp(() => {
      file.exec(`PRAGMA busy_timeout = ${LOCKED_FOR_MS}`);
      if (!file.#isEmpty(path)) return file;
      if (!writes) throw noPoint(path);
      file.exec(`BEGIN; ${SCHEMA}
        PRAGMA application_id = ${APPLICATION_ID}; PRAGMA user_version = ${FORMAT}; COMMIT`);
      return file;
    });
  }

  /** A backup that lies in a file of SQLite's own, which goes when it is closed. */
  static temporary(): BackupFile {
    const file = new BackupFile(":memory:", false);
    file.exec(SCHEMA.replaceAll("CREATE TABLE", "CREATE TEMP TABLE"));
    return file;
  }

  /** One transaction. Nothing else may write through this connection meanwhile. */
  async write<Result>(work: () => Result | Promise<Result>): Promise<Result> {
    this.exec("BEGIN IMMEDIATE");
    try {
      const result = await work();
      this.exec("COMMIT");
      return result;
    } catch (error) {
      this.rollBack();
      throw error;
    }
  }

  setting<Name extends keyof BackupSettings>(name: Name): BackupSettings[Name] | undefined {
    const json = this.value<string | undefined>("SELECT value FROM settings WHERE name = ?", name);
    return json === undefined ? undefined : JSON.parse(json);
  }

  set<Name extends keyof BackupSettings>(name: Name, value: BackupSettings[Name]): void {
    this.run("REPLACE INTO settings VALUES (?, ?)", name, JSON.stringify(value));
  }

  firstPoint(): Point | undefined {
    return this.all<Point>(`${POINT} ORDER BY at LIMIT 1`)[0];
  }

  /** The latest point that is no later than `time`. */
  findPoint(time: number = Number.MAX_SAFE_INTEGER): Point | undefined {
    return this.all<Point>(`${POINT} WHERE at <= ? ORDER BY at DESC LIMIT 1`, time)[0];
  }

  /** Like `findPoint`, where none is an error. */
  pointAt(time?: Date): Point {
    const point = this.findPoint(time?.getTime());
    if (point) return point;
    const first = this.firstPoint();
    if (!first) throw noPoint(this.path);
    throw new RangeError(
      `${time!.toISOString()} is before the backup's first point, ` +
        new Date(first.at).toISOString(),
    );
  }

  /** Like `atOnce`, for reads that need `point`. */
  whileKept<Result>(point: Point, work: () => Result): Result {
    return this.atOnce(() => {
      if (this.findPoint(point.at)) return work();
      const at = new Date(point.at).toISOString();
      throw new RangeError(`The point of ${at} has grown too old, and the recorder has dropped it`);
    });
  }

  /** It throws unless the file is empty or a backup. */
  #isEmpty(path: string): boolean {
    const other = (cause?: unknown) => new NotABackup(`${path} is not a backup`, { cause });
    try {
      this.exec("SELECT 1 FROM sqlite_master LIMIT 1");
    } catch (error) {
      throw /not a database/.test(String(error)) ? other(error) : error;
    }
    const [{ id, format, tables }] = this.all<Record<string, number>>(
      `SELECT application_id AS id, user_version AS format, (SELECT count(*) FROM sqlite_master)
      AS tables FROM pragma_application_id, pragma_user_version`,
    );
    // SQLite takes a file of one byte for an empty one.
    if (id === 0 && tables === 0 && Deno.statSync(path).size !== 1) return true;
    if (id !== APPLICATION_ID) throw other();
    if (format === FORMAT) return false;
    throw new Error(
      `${path} has format ${format} of a backup, and this kvkit knows format ${FORMAT}. ` +
        "Upgrade kvkit",
    );
  }
}

/** The file is something else, such as a store or an export. */
export class NotABackup extends Error {}

function noPoint(path: string): Error {
  return new Error(`${path} has no restore point yet: no pass of a recorder has ended`);
}
