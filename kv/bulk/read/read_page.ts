import { decodeKey } from "../../database/codec/decode_key.ts";
import { encodeKey } from "../../database/codec/encode_key.ts";
import type { ByteText, StoredEntry } from "../../database/codec/stored.ts";
import type { Reader } from "../../database/reader.ts";
import type { KvOperation } from "../options.ts";
import { whenUnlocked } from "../when_unlocked.ts";
import { decodePage, type Entry, type OnUnreadable } from "./decode_entries.ts";
import { rangeOf, type Selector } from "./selector.ts";

/** How the keys of receipts begin. They are not the app's data, so no page holds them. */
export const RECEIPT_PREFIX: ByteText = encodeKey(["kvkit-receipt"]);

/** One strongly consistent read of up to `limit` entries. */
export async function listOnce(
  store: Reader,
  operation: KvOperation,
  range: Selector,
  limit: number,
  reverse = false,
): Promise<Entry[]> {
  return await decodePage(
    store,
    operation,
    await readRange(store, operation, range, limit, reverse),
  );
}

/** The first key of a range, or with `reverse` its last. */
export async function outerKey(
  store: Reader,
  operation: KvOperation,
  range: Selector,
  reverse = false,
): Promise<Deno.KvKey | undefined> {
  const { index } = store;
  const [key] = index
    ? await whenUnlocked(operation, () => index.keys({ ...rangeOf(range), limit: 1, reverse }))
    : (await readRange(store, operation, range, 1, reverse)).map(({ key }) => key);
  return key === undefined ? undefined : decodeKey(key);
}

/** Like {@linkcode readStoredPage}, with the values decoded. */
export async function readPage(
  store: Reader,
  operation: KvOperation,
  range: Selector,
  limit: number,
  onUnreadable?: OnUnreadable,
): Promise<{ page: Entry[]; next?: Deno.KvKey }> {
  const { page, next } = await readStoredPage(store, operation, range, limit);
  return { page: await decodePage(store, operation, page, onUnreadable), next };
}

/**
 * Asks for the first `limit` entries of a range. If the range may go on, the last of them is held
 * back, and `next` is its key: a key of the greatest length has no successor that the store accepts
 * as a start.
 */
export async function readStoredPage(
  store: Reader,
  operation: KvOperation,
  range: Selector,
  limit: number,
): Promise<{ page: StoredEntry[]; next?: Deno.KvKey }> {
  const page = await readRange(store, operation, range, limit, false);
  const next = page.length === limit ? decodeKey(page.pop()!.key) : undefined;
  const mayHoldReceipts = page.length > 0 && page[0].key < `${RECEIPT_PREFIX}\xff` &&
    page.at(-1)!.key > RECEIPT_PREFIX;
  return { page: mayHoldReceipts ? page.filter(({ key }) => !isReceiptKey(key)) : page, next };
}

function isReceiptKey(key: ByteText): boolean {
  return key.startsWith(`${RECEIPT_PREFIX}\x02`);
}

async function readRange(
  store: Reader,
  operation: KvOperation,
  range: Selector,
  limit: number,
  reverse: boolean,
): Promise<StoredEntry[]> {
  const ranges = [{ ...rangeOf(range), limit, reverse }];
  return (await whenUnlocked(operation, () => store.readBulk(ranges)))[0];
}
