import { chunk } from "../../../core/chunk.ts";
import { encodeKey } from "../../database/codec/encode_key.ts";
import { type ByteText, onlyKey, type StoredEntry } from "../../database/codec/stored.ts";
import type { Reader } from "../../database/reader.ts";
import type { KvOperation } from "../options.ts";
import { whenUnlocked } from "../when_unlocked.ts";
import { decodeEntries, type Expiring } from "./decode_entries.ts";

/** Like `kv.getMany`, for any number of keys, and with expiry where the store reveals it. */
export async function getMany<Value>(
  store: Reader,
  operation: KvOperation,
  keys: Deno.KvKey[],
): Promise<(Deno.KvEntryMaybe<Value> & Expiring)[]> {
  const found = await lookUp(store, operation, keys.map(encodeKey));
  const present = found.filter((entry) => entry !== undefined);
  const entries = await decodeEntries(store, operation, present);
  store.release?.(present);
  let next = 0;
  return keys.map((key, index) => {
    const entry = found[index] && entries[next++];
    return entry as Deno.KvEntry<Value> ?? { key, value: null, versionstamp: null };
  });
}

/** The entry of each of any number of keys, in bytes. */
export async function lookUp(
  store: Reader,
  operation: KvOperation,
  keys: ByteText[],
): Promise<(StoredEntry | undefined)[]> {
  const reads = chunk(keys.map(onlyKey), store.traits.keysPerRead)
    .map((ranges) => whenUnlocked(operation, () => store.readBulk(ranges)));
  return (await Promise.all(reads)).flat().map(([entry]) => entry);
}
