import type { Backend } from "../../database/backend.ts";
import type { ByteText, KeyRange, ReadRange } from "../../database/codec/stored.ts";
import { MAX_READ_ENTRIES } from "../../database/limits.ts";
import type { Reader } from "../../database/reader.ts";
import type { KvOperation } from "../options.ts";
import { whenUnlocked } from "../when_unlocked.ts";
import { scanSpans } from "./scan_pages.ts";
import type { Selection } from "./selection.ts";

/** The selected keys, a page at a time. No value is read where the store allows that. */
export async function* scanKeys(
  store: Reader,
  operation: KvOperation,
  { pieces, bounds, pattern }: Selection,
): AsyncGenerator<ByteText[], void> {
  const { index } = store;
  if (index && !pattern) {
    return yield* walk(operation, bounds, MAX_READ_ENTRIES, (range) => index.keys(range));
  }
  for await (const { page } of scanSpans(store, operation, pieces)) {
    store.release?.(page);
    if (page.length > 0) yield page.map(({ key }) => key);
  }
}

/** The keys within a selection's bounds that have expired, and that `kv.get` would still find. */
export async function* unsweptKeys(
  { file }: Backend,
  operation: KvOperation,
  { bounds }: Selection,
): AsyncGenerator<ByteText[], void> {
  if (!file) return;
  const read = async (range: ReadRange) => (await file.unswept([range]))[0].map(({ key }) => key);
  // These come with their values, which may be large.
  yield* walk(operation, bounds, MAX_READ_ENTRIES / 4, read);
}

async function* walk(
  operation: KvOperation,
  ranges: KeyRange[],
  limit: number,
  read: (range: ReadRange) => Promise<ByteText[]>,
): AsyncGenerator<ByteText[], void> {
  for (let { start, end } of ranges) {
    while (true) {
      const keys = await whenUnlocked(operation, () => read({ start, end, limit, reverse: false }));
      if (keys.length > 0) yield keys;
      if (keys.length < limit) break;
      start = `${keys.at(-1)}\0`;
    }
  }
}
