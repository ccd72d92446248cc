import type { ByteText, KeyRange, ReadRange, StoredEntry } from "../codec/stored.ts";

/** The property under which a store from `openKv` keeps its {@linkcode Insight}. */
export const INSIGHT: unique symbol = Symbol("kvkit.insight");

/**
 * What a KV file and a database on Redis reveal, and `Deno.Kv` hides: expiry, and keys without
 * their values. To each of these, an entry that has expired does not exist.
 */
export interface Insight {
  /**
   * The entries of each range; fewer than its limit only if it has no more. The key `k` alone is
   * the range from `k` to `k + "\0"`. It takes up to 1,000 ranges and 1,000 entries in all.
   */
  read(ranges: ReadRange[]): Promise<StoredEntry[][]>;
  /** Like `read`, without touching a value. */
  keys(range: ReadRange): Promise<ByteText[]>;
  count(range: KeyRange): Promise<number>;
  /** Like `read`, for the entries that have expired and that the store's own checks still see. */
  unswept?(ranges: ReadRange[]): Promise<StoredEntry[][]>;
  /** Like `keys`, with the versionstamp of each. */
  stamps?(range: ReadRange): Promise<Pick<StoredEntry, "key" | "versionstamp">[]>;
  /** The store as it is now, for as long as the result is not disposed of. */
  snapshot?(): Insight & Disposable;
  /** Set on a file. Two handles on one file have the same `id`, where the system gives one. */
  file?: { path: string; id?: string };
}

/** As much of a store as reading needs. */
export type Readable = Pick<Deno.Kv, "list" | "getMany">;

export function insightOf(kv: Readable): Insight | undefined {
  return (kv as { [INSIGHT]?: Insight })[INSIGHT];
}
