import type { ByteText, KeyRange, ReadRange, StoredEntry } from "./codec/stored.ts";
import type { KvOperation } from "../bulk/options.ts";

/** What a handle can do. The facts are independent of each other. */
export interface Capabilities {
  /** Reads give a {@linkcode StoredEntry}, and otherwise a {@linkcode ListedEntry}. */
  rawValues: boolean;
  /** Entries come with `expiresAt`. Without this, an entry that has none may still expire. */
  showsExpiry: boolean;
  /** The handle never applies one commit twice, even after a lost reply. */
  commitsOnce: boolean;
  /** Reads wait for another thread or machine, so several at once are faster. */
  parallelReads: boolean;
  /** The most single keys to ask for in one `read`. */
  keysPerRead: number;
}

/** An entry that `Deno.Kv` has decoded already. */
export interface ListedEntry {
  key: ByteText;
  versionstamp: string;
  expiresAt?: number;
  decoded: Deno.KvEntry<unknown>;
}

export type FoundEntry = StoredEntry | ListedEntry;

/** Reads a store, or a snapshot of one. With `rawValues`, an expired entry does not exist to it. */
export interface Reader {
  readonly capabilities: Capabilities;
  /** Set on a file. Two handles on one file have the same `id`, where the system gives one. */
  readonly file?: { path: string; id?: string };
  /**
   * The entries of each range; fewer than its limit only if it has no more. The key `k` alone is
   * the range from `k` to `k + "\0"`. It takes up to 1,000 entries in all.
   */
  read(ranges: ReadRange[]): Promise<FoundEntry[][]>;
  /** Frees the memory of the reads that gave `entries`. No `data` of those may be used again. */
  release?(entries: FoundEntry[]): void;
  /** Like `read`, where the store can list keys without reading their values. */
  keys?(range: ReadRange): Promise<ByteText[]>;
  /** Where the store can count without reading values. */
  count?(range: KeyRange): Promise<number>;
  /** Like `read`, for the entries that have expired and that the store's own checks still see. */
  unswept?(ranges: ReadRange[]): Promise<StoredEntry[][]>;
  /** The current entry as Deno itself decodes it, which it alone can do for a CryptoKey. */
  getNative?(key: Deno.KvKey): Promise<Deno.KvEntryMaybe<unknown>>;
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
}

/** The reader that every handle has. */
export interface StoreReader extends Reader {
  /** Set on kvkit's KV Connect client, which leaves a commit without a reply to its caller. */
  readonly losesReplies?: boolean;
  /** A store that cannot hold a state gives {@linkcode liveSnapshot}. */
  snapshot(): Promise<Snapshot>;
  /** For a store that finds its changes in another way than by `Snapshot.changedKeys`. */
  changeFeed?(ranges: KeyRange[]): ChangeFeed;
  /** The least time between two looks for changes, where each one is billed. */
  readonly pollMs?: number;
  /** Where a handle would not report lost commits: a number that changes whenever it may have some. */
  possibleRollbacks?(): number | undefined;
}

/** One state of a store after another. After any failure, it can only be disposed of. */
export interface ChangeFeed extends AsyncDisposable {
  /** The present state. The one before must have been read, and disposed of. */
  next(operation: KvOperation): Promise<Changes>;
}

export interface Changes extends AsyncDisposable {
  /** The feed disposes of it. */
  source: Snapshot;
  /** The keys that may differ from the state before. Without it, any may. */
  changed?: AsyncIterable<ByteText[]>;
  /** The next state will come with `changed`. */
  tracksChanges: boolean;
}

/** Stands in for a snapshot where a store has none: each read sees the store as it then is. */
export function liveSnapshot(reader: Reader): Promise<Snapshot> {
  return Promise.resolve({
    capabilities: reader.capabilities,
    read: reader.read.bind(reader),
    release: reader.release?.bind(reader),
    keys: reader.keys?.bind(reader),
    count: reader.count?.bind(reader),
    verify: () => Promise.resolve(),
    [Symbol.asyncDispose]: () => Promise.resolve(),
  });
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
