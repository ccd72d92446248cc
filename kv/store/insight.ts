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
}

export function insightOf(kv: Deno.Kv): Insight | undefined {
  return (kv as { [INSIGHT]?: Insight })[INSIGHT];
}
