// The one interface between `Deno.Kv`, KV Connect and bulk work on one side, and a store on the
// other.
import type { ByteText, KeyRange, ReadRange, StoredEntry, StoredValue } from "./codec/stored.ts";
import type { Queue } from "./queue.ts";
import type { ChangeFeed, ChangeFeedOptions, Reader, Snapshot, SnapshotOptions } from "./reader.ts";

export interface Check {
  key: ByteText;
  /** Null for "the key must not exist". */
  versionstamp: string | null;
}

export type Arithmetic = "sum" | "min" | "max";

export type Mutation =
  | { type: "delete"; key: ByteText }
  /** "set-stamped" appends the commit's versionstamp to the key, as a string part. */
  | {
    type: "set" | "set-stamped";
    key: ByteText;
    /** `key` decoded, where the caller has that anyway. It spares Deno's own store the work. */
    parts?: Deno.KvKey;
    value: StoredValue;
    expireIn?: number;
  }
  | { type: Arithmetic; key: ByteText; value: StoredValue };

export interface Enqueue {
  /** As V8 serialises it. */
  payload: Uint8Array;
  delay: number;
  keysIfUndelivered: ByteText[];
  backoffSchedule?: number[];
}

export interface Commit {
  checks: Check[];
  mutations: Mutation[];
  enqueues: Enqueue[];
}

/** The commit's versionstamp, or the places of the checks that failed, as far as they are known. */
export type CommitOutcome = string | number[];

/** What only a KV file has. */
export interface KvFile {
  /** With every link resolved. */
  path: string;
  /** Two handles on one file have the same id, where the system gives one. */
  id?: string;
  /** Like `readBulk`, for the entries that have expired and that Deno has yet to delete. */
  unswept(ranges: ReadRange[]): Promise<StoredEntry[][]>;
}

/** A few named texts that kvkit keeps in a database, where the app does not see them. */
export interface Notes {
  get(name: string): Promise<string | undefined>;
  set(name: string, note: string): Promise<void>;
}

/** A store of bytes. Unless it is `native`, what reaches it has passed check_limits.ts. */
export interface Backend extends Reader {
  /**
   * What happens when the reply to a commit is lost. The store finds out whether it was applied
   * ("settled"), leaves that to its caller ("reported"), or may send it again ("repeated").
   */
  readonly lostReplies: "settled" | "reported" | "repeated";
  /** The app's reads. They are strong unless asked otherwise, and single keys come from one instant. */
  read(ranges: ReadRange[], consistency?: Deno.KvConsistencyLevel): Promise<StoredEntry[][]>;
  /**
   * All or nothing. A check for a missing key passes wherever a read finds none. A value of the
   * wrong type for its arithmetic is a TypeError, and a file that is locked is not waited for.
   */
  commit(commit: Commit): Promise<CommitOutcome>;
  /** The entries of `keys`: at once, and whenever one is written, until `signal` aborts. */
  watch(keys: ByteText[], signal: AbortSignal): AsyncGenerator<(StoredEntry | undefined)[], void>;
  /** Missing on a remote, whose protocol can only enqueue. */
  readonly queue?: Queue;
  /** Where a commit of bulk work may have more checks than Deno allows. */
  readonly mostChecks?: number;
  readonly file?: KvFile;
  /** Missing where a store cannot hold one state while it is written to. */
  snapshot?(options?: SnapshotOptions): Promise<Snapshot>;
  /** For a store that finds its changes in another way than by `Snapshot.changedKeys`. */
  changeFeed?(options: ChangeFeedOptions): ChangeFeed;
  /** Missing where a store has no place for them beside its entries. */
  readonly notes?: Notes;
  /** The least time between two looks for changes, where each one is billed. */
  readonly pollMs?: number;
  /** Where lost commits would not be reported: a number that changes whenever there may be some. */
  possibleRollbacks?(): number | undefined;
  /** Ends watches at once, and resolves when nothing is running any more. */
  close(): Promise<void>;
}

/** What is left of `range` once everything up to `key` has been read. */
export function rangeAfter(
  range: ReadRange,
  key: ByteText,
  limit: number = range.limit,
): ReadRange {
  return range.reverse ? { ...range, end: key, limit } : { ...range, start: `${key}\0`, limit };
}

/** Reads all of `range`, `limit` items at a time, and gives the pages that are not empty. */
export async function* pagesOf<Item extends ByteText | StoredEntry>(
  { start, end }: KeyRange,
  limit: number,
  read: (range: ReadRange) => Promise<Item[]>,
): AsyncGenerator<Item[], void> {
  for (let rest = { start, end, limit, reverse: false };;) {
    const page = await read(rest);
    const [isFull, last] = [page.length >= limit, page[page.length - 1]];
    if (page.length > 0) yield page;
    if (!isFull) return;
    rest = rangeAfter(rest, typeof last === "string" ? last : last.key);
  }
}
