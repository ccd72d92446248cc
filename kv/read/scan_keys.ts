import { decodeKey } from "../codec/decode_key.ts";
import type { ByteText, KeyRange } from "../codec/stored.ts";
import { MAX_READ_ENTRIES } from "../limits.ts";
import { insightOf, type Readable } from "../store/insight.ts";
import type { KvOperation } from "../store/options.ts";
import { whenUnlocked } from "../store/when_unlocked.ts";
import { scanPages } from "./scan_pages.ts";
import type { Selection } from "./selection.ts";

/** The selected keys, a page at a time. A store with an `Insight` reads no value for them. */
export async function* scanKeys(
  kv: Readable,
  operation: KvOperation,
  { pieces, ranges }: Selection,
): AsyncGenerator<Deno.KvKey[], void> {
  const insight = insightOf(kv);
  if (!insight) {
    for await (const page of scanPages(kv, operation, pieces)) yield page.map(({ key }) => key);
    return;
  }
  yield* walk(
    ranges,
    MAX_READ_ENTRIES,
    (range) => whenUnlocked(operation, () => insight.keys(range)),
  );
}

/** The selected keys that have expired, and that `kv.get` would still find. */
export async function* unsweptKeys(
  kv: Readable,
  operation: KvOperation,
  { ranges }: Selection,
): AsyncGenerator<Deno.KvKey[], void> {
  const insight = insightOf(kv);
  if (!insight?.unswept) return;
  // These come with their values, which may be large.
  yield* walk(ranges, MAX_READ_ENTRIES / 4, async (range) => {
    const [entries] = await whenUnlocked(operation, () => insight.unswept!([range]));
    return entries.map(({ key }) => key);
  });
}

async function* walk(
  ranges: KeyRange[],
  limit: number,
  read: (range: KeyRange & { limit: number; reverse: false }) => Promise<ByteText[]>,
): AsyncGenerator<Deno.KvKey[], void> {
  for (let { start, end } of ranges) {
    while (true) {
      const keys = await read({ start, end, limit, reverse: false });
      if (keys.length > 0) yield keys.map(decodeKey);
      if (keys.length < limit) break;
      start = `${keys.at(-1)}\0`;
    }
  }
}
