import { pause } from "../../core/timers.ts";
import { Sqlite } from "../backends/file/sqlite.ts";
import { nextTurn } from "../backends/file/waiting.ts";
import type { Backend } from "../database/backend.ts";
import {
  type ByteText,
  isOneKey,
  type ReadRange,
  type StoredEntry,
  type StoredValue,
} from "../database/codec/stored.ts";
import { EngineKv } from "../database/engine_kv.ts";
import type { KeyIndex, Traits } from "../database/reader.ts";
import { settingsOf } from "../database/settings.ts";
import { BackupFile } from "./backup_file.ts";
import { BackupQueue, readOnlyError } from "./backup_queue.ts";
import { MESSAGE_KEYS } from "./message_entry.ts";
import { recordedSelection } from "./recorded_selection.ts";
import { PointReader } from "./versions.ts";

/** One point of a backup, as a store that cannot be written to. */
export class BackupBackend implements Backend {
  readonly traits: Traits = { showsExpiry: true, isLocal: true, keysPerRead: 100 };
  readonly lostReplies = "settled";
  readonly read: Backend["read"] = this.readBulk;
  readonly index: KeyIndex = { keys: (range) => this.#reader.keys(withoutMessages(range)) };
  readonly decodeByDeno = decodeByDeno;
  readonly queue: BackupQueue;
  readonly covers?: (key: ByteText) => boolean;
  readonly #reader: PointReader;
  readonly #closed = new AbortController();

  /** Closing it closes the reader's file. */
  constructor(reader: PointReader, covers?: (key: ByteText) => boolean) {
    this.#reader = reader;
    this.queue = new BackupQueue(reader);
    this.covers = covers;
  }

  async readBulk(ranges: ReadRange[]): Promise<StoredEntry[][]> {
    ranges = ranges.map(withoutMessages);
    if (!ranges.every(isOneKey)) {
      return await Promise.all(ranges.map((range) => this.#reader.entries(range)));
    }
    await nextTurn();
    return this.#reader.get(ranges.map(({ start }) => start)).map((entry) => entry ? [entry] : []);
  }

  commit(): Promise<never> {
    return Promise.reject(readOnlyError());
  }

  async *watch(
    keys: ByteText[],
    signal: AbortSignal,
  ): AsyncGenerator<(StoredEntry | undefined)[], void> {
    yield this.#reader.get(keys);
    await pause(undefined, AbortSignal.any([signal, this.#closed.signal]));
  }

  close(): Promise<void> {
    this.#closed.abort();
    return Promise.try(() => this.#reader.file.close());
  }
}

function withoutMessages(range: ReadRange): ReadRange {
  return range.end > MESSAGE_KEYS.start ? { ...range, end: MESSAGE_KEYS.start } : range;
}

/** The work of `openBackup`. */
export function openPoint(path: string, at?: Date): Deno.Kv & { at: Date; checkedAt: Date } {
  const file = BackupFile.open(path);
  return file.setUp(() => {
    const point = file.pointAt(at);
    const time = Math.min(point.until, at?.getTime() ?? Infinity);
    const selection = recordedSelection(file)!;
    const covers = (key: ByteText) => selection.includes(key);
    const backend = new BackupBackend(new PointReader(file, point, time), covers);
    const times = { at: new Date(point.at), checkedAt: new Date(time) };
    return Object.assign(new EngineKv(backend, settingsOf()), times);
  });
}

/**
 * Reads a value that only Deno's own store can, such as a CryptoKey. No API takes its bytes, so they
 * are put into a scratch file, in a folder that only this user can open.
 */
async function decodeByDeno({ data }: StoredValue): Promise<unknown> {
  const folder = await Deno.makeTempDir({ prefix: "kvkit-" });
  try {
    using kv = await Deno.openKv(`${folder}/value`);
    await kv.set(["value"], null);
    using sqlite = new Sqlite(`${folder}/value`);
    sqlite.exec("PRAGMA busy_timeout = 5000");
    sqlite.run("UPDATE kv SET v = ?", data);
    return (await kv.get(["value"])).value;
  } finally {
    await Deno.remove(folder, { recursive: true });
  }
}
