import { encodeKey } from "../../database/codec/encode_key.ts";
import { type ByteText, onlyKey } from "../../database/codec/stored.ts";
import type { KvOperation } from "../options.ts";
import type { FoundEntry } from "../../database/reader.ts";
import { type Readable, readerOf } from "../../backends/reader_of.ts";
import { whenUnlocked } from "../when_unlocked.ts";
import { decodeEntries, type Expiring } from "./decode_entries.ts";

/** The most keys that `getMany` asks for in one request. */
export function keysPerRequest(kv: Readable): number {
  return readerOf(kv).capabilities.keysPerRead;
}

/** Like `kv.getMany`, for any number of keys, and with expiry where the store reveals it. */
export async function getMany<Value>(
  kv: Readable,
  operation: KvOperation,
  keys: Deno.KvKey[],
): Promise<(Deno.KvEntryMaybe<Value> & Expiring)[]> {
  const found = await lookUp(kv, operation, keys.map(encodeKey));
  const present = found.filter((entry) => entry !== undefined);
  const entries = await decodeEntries(kv, operation, present);
  readerOf(kv).release?.(present);
  let next = 0;
  return keys.map((key, index) => {
    const entry = found[index] && entries[next++];
    return entry as Deno.KvEntry<Value> ?? { key, value: null, versionstamp: null };
  });
}

/** The entry of each of any number of encoded keys, as the reader gives it. */
export async function lookUp(
  kv: Readable,
  operation: KvOperation,
  keys: ByteText[],
): Promise<(FoundEntry | undefined)[]> {
  const reader = readerOf(kv);
  const most = reader.capabilities.keysPerRead;
  const parts = Array.from({ length: Math.ceil(keys.length / most) }, (_, part) => {
    const ranges = keys.slice(part * most, (part + 1) * most).map(onlyKey);
    return whenUnlocked(operation, () => reader.read(ranges));
  });
  return (await Promise.all(parts)).flat().map(([entry]) => entry);
}

/**
 * For each of up to 100 keys, whether it exists, and the versionstamp that a check must name. A key
 * that has expired does not exist, and yet has a versionstamp until a file's store sweeps it.
 */
export async function stampsOf(
  kv: Readable,
  operation: KvOperation,
  keys: Deno.KvKey[],
): Promise<{ exists: boolean; versionstamp: string | null }[]> {
  const reader = readerOf(kv);
  const encoded = keys.map(encodeKey);
  const found = await lookUp(reader, operation, encoded);
  const unswept = reader.unswept && found.includes(undefined)
    ? await whenUnlocked(operation, () => reader.unswept!(encoded.map(onlyKey)))
    : [];
  return found.map((entry, index) => ({
    exists: entry !== undefined,
    versionstamp: (entry ?? unswept[index]?.[0])?.versionstamp ?? null,
  }));
}
