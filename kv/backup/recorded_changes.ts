import { fromByteText, toByteText } from "../database/codec/byte_text.ts";
import { decodeKey } from "../database/codec/decode_key.ts";
import type { ByteText, StoredEntry } from "../database/codec/stored.ts";
import type { Reader } from "../database/reader.ts";
import { haveSameBytes } from "../transfer/compare/pairs.ts";
import { BackupBackend } from "./backup_backend.ts";
import type { BackupFile, Point } from "./backup_file.ts";
import type { KeyChange, UndoOptions } from "./options.ts";
import { liveEntry, PointReader, readableValue, type Version, versionOf } from "./versions.ts";

const VERSIONS_AT_ONCE = 100;

/** A key's first version in the period is the one that replaces none of the period's own. */
const FIRST_VERSIONS = `SELECT key FROM versions WHERE id > ? AND id <= ? AND +key < x'ff'
  AND ifnull(replaces, 0) <= ?`;
const COUNT = "SELECT count(*) FROM versions WHERE key = ? AND id > ? AND id <= ?";

export interface RecordedChange {
  key: ByteText;
  before?: StoredEntry;
  after?: StoredEntry;
  /** The versionstamp that the source has for `after`. */
  stamp?: string;
  /** The backup knows of a write after the period. */
  isOutdated: boolean;
  describe(): KeyChange;
}

/** What a backup saw change between two times. */
export class RecordedChanges {
  readonly period: { from: Date; to: Date };
  /** The state as the period began. */
  readonly before: Reader;
  readonly #file: BackupFile;
  readonly #options: UndoOptions;
  readonly #from: Point;
  readonly #to: Point;

  constructor(file: BackupFile, options: UndoOptions) {
    this.#file = file;
    this.#options = options;
    const [from, to] = [this.#from, this.#to] = [
      file.pointAt(options.from),
      file.pointAt(options.to),
    ];
    this.before = new BackupBackend(new PointReader(file, from));
    this.period = {
      from: new Date(Math.min(from.until, options.from.getTime())),
      to: new Date(Math.min(to.until, options.to?.getTime() ?? Infinity)),
    };
  }

  /** Each key once, in pages that may be empty. */
  *keys(): Generator<ByteText[], void> {
    const [file, first, last] = [this.#file, this.#from.lastVersion, this.#to.lastVersion];
    for (let done = first; done < last; done += VERSIONS_AT_ONCE) {
      const end = Math.min(done + VERSIONS_AT_ONCE, last);
      const read = () => file.all<{ key: Uint8Array }>(FIRST_VERSIONS, done, end, first);
      yield file.whileKept(this.#from, read).map(({ key }) => toByteText(key));
    }
  }

  /** Nothing if the key ended as it began, or if the filter refuses its change. */
  async toUndo(key: ByteText): Promise<RecordedChange | undefined> {
    const { filter, eachVersion } = this.#options;
    const first = this.#from.lastVersion;
    const end = this.#version(key, this.#to.lastVersion);
    if (!end || end.id <= first) return undefined;
    let start = this.#version(key, first);
    if (filter && eachVersion) {
      for (start = end; start && start.id > first;) {
        const earlier = this.#version(key, start.id - 1);
        if (!await filter(this.#between(key, earlier, start).describe())) break;
        start = earlier;
      }
    }
    const change = this.#between(key, start, end);
    const { before, after } = change;
    const isSame = before && after
      ? haveSameBytes(before, after) && before.expiresAt === after.expiresAt
      : before === after;
    return isSame || (filter && !eachVersion && !await filter(change.describe()))
      ? undefined
      : change;
  }

  #between(key: ByteText, start: Version | undefined, end: Version): RecordedChange {
    const [before, after] = [liveEntry(start, this.period.from.getTime()), end.entry];
    return {
      key,
      before,
      after,
      stamp: end.rewrittenAs ?? after?.versionstamp,
      isOutdated: this.#version(key)?.id !== end.id ||
        (end.rewrittenAt ?? 0) > (this.#options.to?.getTime() ?? Infinity),
      describe: () => {
        const value = readableValue(after);
        return {
          key: decodeKey(key),
          kind: !after ? "deleted" : before ? "changed" : "added",
          before: readableValue(before),
          after: value,
          last: after ? value : readableValue(this.#version(key, end.id - 1)?.entry),
          writes: this.#file.value(COUNT, fromByteText(key), start?.id ?? 0, end.id),
        };
      },
    };
  }

  #version(key: ByteText, lastVersion?: number): Version | undefined {
    return this.#file.whileKept(this.#from, () => versionOf(this.#file, key, lastVersion));
  }
}
