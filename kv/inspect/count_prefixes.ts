import { NameSet } from "../../core/name_set.ts";
import { type PrefixCount, PrefixCounter, type PrefixOptions } from "../../core/prefix_counter.ts";
import { blobKeyOf } from "../blob/layout.ts";
import { checkKvOptions, type KvOptions, withStore } from "../bulk/options.ts";
import { scanKeys } from "../bulk/read/scan_keys.ts";
import { type ExcludeOptions, Selection } from "../bulk/read/selection.ts";
import type { KvSelectors } from "../bulk/read/selector.ts";
import { fromByteText } from "../database/codec/byte_text.ts";
import { decodeKey } from "../database/codec/decode_key.ts";
import { encodeKey } from "../database/codec/encode_key.ts";

/**
 * Counts the selected keys by their prefixes, as `kvkit tree` shows them. A blob counts as one key.
 * Memory is bounded: past 100,000 prefixes on a level, or 10,000 below one, keys count as `others`.
 *
 * @throws {BulkError} If the store fails.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { countPrefixes } from "@scope/kvkit/kv";
 *
 * await using kv = await tempKv([[["user", 1], "Ada"], [["user", 2], "Grace"], [["team", 1], "A"]]);
 * const { prefixes } = await countPrefixes({ prefix: [] }, { kv });
 * assert.deepEqual(prefixes[0], { prefix: ["user"], count: 2, prefixes: [] });
 * ```
 */
export async function countPrefixes(
  selectors: KvSelectors,
  options: KvOptions & ExcludeOptions & PrefixOptions = {},
): Promise<PrefixCount> {
  checkKvOptions(options, ["exclude", "depth", "limit"]);
  const selection = new Selection(selectors, options.exclude);
  const depths = [selectors].flat().map((one) => "prefix" in one ? one.prefix?.length ?? 0 : 0);
  const counter = new PrefixCounter(Math.min(...depths), options);
  return await withStore(options, async (store, operation) => {
    const blobs = new NameSet();
    for await (const keys of scanKeys(store, operation, selection)) {
      for (const entryKey of keys.map(decodeKey)) {
        const blobKey = blobKeyOf(entryKey);
        if (blobKey && !blobs.add(fromByteText(encodeKey(blobKey)))) continue;
        const key = blobKey ?? entryKey;
        counter.add(key.map((_, index) => encodeKey(key.slice(index, index + 1))));
      }
      operation.read += keys.length;
      operation.reportProgress();
    }
    return counter.result(decodeKey);
  });
}
