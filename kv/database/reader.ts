// What bulk work reads: a store, or one state of it.
import type { Operation } from "../../core/bulk/operation.ts";
import type { ByteText, KeyRange, ReadRange, StoredEntry, StoredValue } from "./codec/stored.ts";
import type { MessagePage } from "./queue.ts";

/** The facts about a store that bulk work adapts to. */
export interface Traits {
  /** Entries come with `expiresAt`. Without this, an entry that has none may still expire. */
  showsExpiry: boolean;
  /** Reads are answered on this thread, so several at once are no faster than one. */
  isLocal: boolean;
  /** The most single keys to ask for in one `readBulk`. */
  keysPerRead: number;
}

/** Lists and counts keys without reading their values. */
export interface KeyIndex {
  keys(range: ReadRange): Promise<ByteText[]>;
  /** Where that is quicker than listing them. */
  count?(range: KeyRange): Promise<number | undefined>;
}

export interface Reader {
  readonly traits: Traits;
  /**
   * The entries of each range, up to 1,000 in all. A page is short only if its range has no more,
   * and `expiresAt` is by this process's clock. The ranges need not be read at one instant.
   */
  readBulk(ranges: ReadRange[]): Promise<StoredEntry[][]>;
  /** Frees the memory of the reads that gave `entries`. No `data` of those may be used again. */
  release?(entries: StoredEntry[]): void;
  readonly index?: KeyIndex;
  /**
   * Set where values are written through Deno's own API. Their sizes can then only be estimated,
   * and they may hold what only Deno can turn into bytes and back, such as a CryptoKey.
   */
  readonly native?: Deno.Kv;
  /** Set where such a value can be held without `native`. */
  readonly decodeByDeno?: (value: StoredValue) => Promise<unknown>;
  /** Set on a backup. It says nothing about the keys outside its selection, not even that they are absent. */
  readonly covers?: (key: ByteText) => boolean;
}

/** Which database a state is of, and how far that had come. */
export interface Origin {
  /** Tells it from another at the same address. */
  id?: string;
  /** Every write up to this state has at most this versionstamp, and every later one a higher. */
  versionstamp: string;
  /**
   * The `versionstamp` of the last state that any follower took. A server's versionstamps follow its
   * clock, so after a rollback and a new write only this is lower than before.
   */
  followedAt?: string;
}

/** Whether a database has lost writes that it had when a follower took the state `before`. */
export function hasGoneBack(before: Partial<Origin>, now: Partial<Origin>): boolean {
  const { versionstamp = "" } = before;
  return now.versionstamp! < versionstamp ||
    (before.followedAt !== undefined && now.followedAt! < versionstamp);
}

/** The messages of one state. */
export interface MessageChanges {
  /** `pages` has every message, some perhaps twice, and not only those that differ from the state before. */
  isWhole: boolean;
  pages: AsyncIterable<MessagePage>;
}

export interface SnapshotOptions {
  /** Asks for `origin.followedAt`, and sets it for the next. */
  isFollowed?: boolean;
  /** Asks for `messages`: those that differ from this snapshot, which is still open, or with null all. */
  queueSince?: Snapshot | null;
}

/** One state of a store, for as long as it is not disposed of. */
export interface Snapshot extends Reader, AsyncDisposable {
  /**
   * Rejects if what was read was not one state. It is called after the last read, and before
   * success is reported, an export's end mark is written or a mirror deletes.
   */
  verify(): Promise<void>;
  /**
   * Every key that was written or deleted since this snapshot was taken, and possibly later ones
   * or one twice. A follower takes the next snapshot, reads these keys from it, and then disposes
   * of this one. It rejects if the snapshot was lost, and the follower then reads everything.
   */
  changedKeys?(): AsyncIterable<ByteText[]>;
  readonly origin?: Origin;
  /** Only if they were asked for, and the store's snapshots hold them. */
  readonly messages?: MessageChanges;
}

export interface ChangeFeedOptions {
  withQueue: boolean;
  /** Only one state will be asked for. */
  isOnce?: boolean;
  /** No two followers that run at once share it, so what an earlier one has left can go. */
  followerId?: string;
}

/** One state of a store after another. After any failure, it can only be disposed of. */
export interface ChangeFeed extends AsyncDisposable {
  /** The present state. The one before must have been read, and disposed of. */
  next(operation: Operation<Deno.KvKey>): Promise<Changes>;
}

export interface Changes extends AsyncDisposable {
  /** The feed disposes of it. */
  source: Snapshot;
  /** Unix time in milliseconds. Absent if the store has no snapshots, so that `source` is live. */
  takenAt?: number;
  /** Only if the feed was asked for them. They must be read before the next state is. */
  messages?: MessageChanges;
  /** The keys that may differ from the state before. Without it, any may. */
  changed?: AsyncIterable<ByteText[]>;
  /** The next state will come with `changed`. */
  tracksChanges: boolean;
}

/** Makes a snapshot of a reader that holds nothing which must be checked or given back. */
export function asSnapshot(reader: Reader): Snapshot {
  return {
    traits: reader.traits,
    readBulk: reader.readBulk.bind(reader),
    release: reader.release,
    index: reader.index,
    native: reader.native,
    decodeByDeno: reader.decodeByDeno,
    covers: reader.covers,
    verify: () => Promise.resolve(),
    [Symbol.asyncDispose]: () => Promise.resolve(),
  };
}

/** A smaller buffer is not worth the call that frees it. */
const LARGE_BUFFER_BYTES = 16_000;

/**
 * The `release` of a reader whose reads share no memory with anything else. V8 would let a hundred
 * megabytes of such buffers pile up before it freed any.
 */
export function freeBuffers(entries: StoredEntry[]): void {
  for (const { data } of entries) {
    if (data.length > LARGE_BUFFER_BYTES) (data.buffer as ArrayBuffer).transfer(0);
  }
}
