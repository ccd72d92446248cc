import { NameSet } from "../../core/name_set.ts";
import { type PrefixCount, PrefixCounter, type PrefixOptions } from "../../core/prefix_counter.ts";
import { traced } from "../../core/telemetry/bulk.ts";
import { blobKeyOf, toHead } from "../blob/layout.ts";
import { type KvOptions, withStore } from "../bulk/options.ts";
import { scanKeys } from "../bulk/read/scan_keys.ts";
import { scanSpans } from "../bulk/read/scan_pages.ts";
import type { Selection } from "../bulk/read/selection.ts";
import type { KvSelectors } from "../bulk/read/selector.ts";
import { fromByteText } from "../database/codec/byte_text.ts";
import { decodeKey } from "../database/codec/decode_key.ts";
import { encodeKey } from "../database/codec/encode_key.ts";
import { sizeOf } from "../database/codec/lazy_entry.ts";
import type { ByteText, StoredEntry } from "../database/codec/stored.ts";
import { decodeValue } from "../database/codec/value.ts";

const LARGEST = 10;

/** The work of `countPrefixes`, whose arguments have been checked. */
export async function tallyPrefixes(
  selectors: KvSelectors,
  selection: Selection,
  options: KvOptions & PrefixOptions & { sizes?: boolean },
): Promise<PrefixCount & { largest?: { key: Deno.KvKey; bytes: number }[] }> {
  const { sizes = false } = options;
  const depths = [selectors].flat()
    .map((one) =>
      "match" in one ? one.match.length : "prefix" in one ? one.prefix?.length ?? 0 : 0
    );
  const counter = new PrefixCounter(Math.min(...depths), options);
  const blobs = new NameSet();
  const largest: { key: Deno.KvKey; bytes: number }[] = [];

  function add(id: ByteText, stored?: StoredEntry): void {
    const entryKey = decodeKey(id);
    const blobKey = blobKeyOf(entryKey);
    const key = blobKey ?? entryKey;
    const isFirst = !blobKey || blobs.add(fromByteText(encodeKey(blobKey)));
    const bytes = stored ? id.length + valueBytes(stored) : 0;
    counter.add(
      key.map((_, index) => encodeKey(key.slice(index, index + 1))),
      bytes,
      Number(isFirst),
    );
    if (!stored || (blobKey && entryKey.length > blobKey.length + 1)) return;
    const whole = blobKey ? toHead(decodeValue(stored))?.size ?? bytes : bytes;
    const place = largest.findLastIndex((other) => other.bytes >= whole) + 1;
    if (place < LARGEST) largest.splice(place, 0, { key, bytes: whole });
    if (largest.length > LARGEST) largest.pop();
  }

  return await withStore(traced("countPrefixes", options), async (store, operation) => {
    if (sizes) {
      for await (const { page } of scanSpans(store, operation, selection)) {
        for (const stored of page) add(stored.key, stored);
        store.release?.(page);
        operation.noteRead(page.length);
      }
    } else {
      for await (const keys of scanKeys(store, operation, selection)) {
        for (const id of keys) add(id);
        operation.noteRead(keys.length);
      }
    }
    return { ...counter.result(decodeKey, sizes), ...sizes && { largest } };
  });
}

function valueBytes(stored: StoredEntry): number {
  try {
    return stored.data.length;
  } catch {
    // Deno's own API gave a value, such as a CryptoKey, that only it can turn into bytes.
    return sizeOf(stored) - stored.key.length;
  }
}
