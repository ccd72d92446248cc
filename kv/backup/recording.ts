import { fileId } from "../backends/file/file_id.ts";
import { Sqlite } from "../backends/file/sqlite.ts";
import { isLocked } from "../database/errors.ts";
import { BackupFile, NotABackup } from "./backup_file.ts";

const OWNER_ONLY = 0o600;
/** The log is cut back to this after a large pass. */
const LOG_BYTES = 32 << 20;
/** It holds the pages that a pass of 5,000 scattered changes writes. */
const CACHE_KIB = 24_000;

/** A backup that is open for writing, which only one recorder can have at a time. */
export class Recording implements Disposable {
  readonly file: BackupFile;
  readonly #id?: string;
  readonly #undo = new DisposableStack();

  /** Makes the file if it is missing, and removes it again unless it gets a point. */
  constructor(path: string) {
    try {
      const isNew = createPrivate(path);
      if (!Deno.statSync(path).isFile) throw new NotABackup(`${path} is not a backup`);
      const realPath = Deno.realPathSync(path);
      this.#lock(`${realPath}-lock`, path);
      this.file = BackupFile.open(path, { writes: true });
      this.#id = fileId(realPath);
      this.#undo.defer(() => this.#close(isNew));
      // SQLite gives its log the mode of the file.
      if (Deno.statSync(realPath).mode! & 0o077) Deno.chmodSync(realPath, OWNER_ONLY);
      this.#beginLog();
    } catch (error) {
      this[Symbol.dispose]();
      throw error;
    }
  }

  /** False once the file has been removed, moved or replaced. */
  get isInPlace(): boolean {
    try {
      return fileId(this.file.path) === this.#id;
    } catch {
      return false;
    }
  }

  [Symbol.dispose](): void {
    try {
      this.#undo.dispose();
    } catch {
      // The points are stored, and every step has been tried.
    }
  }

  /** The log lets readers in during a pass. It is folded into the file after each one. */
  #beginLog(): void {
    // A change of mode writes only the header. With a journal on disk, a kill in the middle would
    // leave a file that no reader can open until a writer has rolled that back.
    const mode = this.file.value<string>("PRAGMA journal_mode");
    if (mode !== "wal") this.file.exec("PRAGMA journal_mode = MEMORY");
    this.file.exec(`PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 1;
      PRAGMA synchronous = FULL; PRAGMA journal_size_limit = ${LOG_BYTES};
      PRAGMA cache_size = -${CACHE_KIB}`);
  }

  #close(isNew: boolean): void {
    let isUnused = false;
    try {
      isUnused = isNew && this.isInPlace && !this.file.firstPoint();
      // Without a log it is one file, which can be copied, and read from a read-only disk. This
      // fails while a reader has it open, which does no harm.
      this.file.exec("PRAGMA busy_timeout = 0; PRAGMA journal_mode = MEMORY");
    } finally {
      this.file.close();
      if (isUnused) Deno.removeSync(this.file.path);
    }
  }

  /** SQLite's lock on an empty file beside the backup, which ends with a process that is killed. */
  #lock(lockPath: string, path: string): void {
    const taken = (cause?: unknown) =>
      new Error(`Another recorder is writing to ${path}`, { cause });
    createPrivate(lockPath);
    const id = fileId(lockPath);
    const lock = this.#undo.use(new Sqlite(lockPath));
    try {
      lock.exec("PRAGMA busy_timeout = 0; PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE");
    } catch (error) {
      throw isLocked(error) ? taken(error) : error;
    }
    // The recorder before may have removed this file as it ended, and a third one made another.
    if (fileId(lockPath) !== id) throw taken();
    this.#undo.defer(() => Deno.removeSync(lockPath));
  }
}

/** Says whether it made the file. Closing a file that exists would end this process's locks on it. */
function createPrivate(path: string): boolean {
  try {
    Deno.openSync(path, { write: true, createNew: true, mode: OWNER_ONLY }).close();
    return true;
  } catch (error) {
    if (error instanceof Deno.errors.AlreadyExists) return false;
    throw error;
  }
}
