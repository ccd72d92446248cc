import { decodeKey } from "../../database/codec/decode_key.ts";
import type { ByteText, KeyRange, ReadRange } from "../../database/codec/stored.ts";
import { MAX_READ_ENTRIES } from "../../database/limits.ts";
import type { KvOperation } from "../options.ts";
import { type Readable, readerOf } from "../../backends/reader_of.ts";
import { whenUnlocked } from "../when_unlocked.ts";
import { scanPages } from "./scan_pages.ts";
import type { Selection } from "./selection.ts";

/** The selected keys, a page at a time. No value is read where the store allows that. */
export async function* scanKeys(
  kv: Readable,
  operation: KvOperation,
  { pieces, ranges }: Selection,
): AsyncGenerator<Deno.KvKey[], void> {
  const reader = readerOf(kv);
  if (!reader.keys) {
    for await (const page of scanPages(kv, operation, pieces)) yield page.map(({ key }) => key);
    return;
  }
  const read = async (range: ReadRange) =>
    (await whenUnlocked(operation, () => reader.keys!(range))).map((key) => ({ key }));
  for await (const page of walk(ranges, MAX_READ_ENTRIES, read)) yield keysOf(page);
}

/** The selected keys that have expired, and that `kv.get` would still find. */
export async function* unsweptKeys(
  kv: Readable,
  operation: KvOperation,
  { ranges }: Selection,
): AsyncGenerator<Deno.KvKey[], void> {
  const reader = readerOf(kv);
  if (!reader.unswept) return;
  const read = async (range: ReadRange) =>
    (await whenUnlocked(operation, () => reader.unswept!([range])))[0];
  // These come with their values, which may be large.
  for await (const page of walk(ranges, MAX_READ_ENTRIES / 4, read)) yield keysOf(page);
}

async function* walk<Item extends { key: ByteText }>(
  ranges: KeyRange[],
  limit: number,
  read: (range: ReadRange) => Promise<Item[]>,
): AsyncGenerator<Item[], void> {
  for (let { start, end } of ranges) {
    while (true) {
      const page = await read({ start, end, limit, reverse: false });
      if (page.length > 0) yield page;
      if (page.length < limit) break;
      start = `${page.at(-1)!.key}\0`;
    }
  }
}

function keysOf(page: { key: ByteText }[]): Deno.KvKey[] {
  return page.map(({ key }) => decodeKey(key));
}
