import { encodeKey } from "../codec/encode_key.ts";
import { onlyKey } from "../codec/stored.ts";
import { MAX_READ_RANGES } from "../limits.ts";
import { insightOf, type Readable } from "../store/insight.ts";
import type { KvOperation } from "../store/options.ts";
import { whenUnlocked } from "../store/when_unlocked.ts";
import { decodeEntries, type Expiring } from "./decode_entries.ts";

/** As many of the largest values as fit in a reply of any server. */
const KEYS_AT_ONCE = 100;

/** The most keys that `getMany` asks for in one request. */
export function keysPerRequest(kv: Readable): number {
  return insightOf(kv) ? KEYS_AT_ONCE : MAX_READ_RANGES;
}

/** Like `kv.getMany`, for any number of keys, and with expiry where the store reveals it. */
export async function getMany<Value>(
  kv: Readable,
  operation: KvOperation,
  keys: Deno.KvKey[],
): Promise<(Deno.KvEntryMaybe<Value> & Expiring)[]> {
  const most = keysPerRequest(kv);
  if (keys.length > most) {
    const parts = Array.from(
      { length: Math.ceil(keys.length / most) },
      (_, part) => getMany<Value>(kv, operation, keys.slice(part * most, (part + 1) * most)),
    );
    return (await Promise.all(parts)).flat();
  }
  const insight = insightOf(kv);
  if (!insight) return await whenUnlocked(operation, () => kv.getMany<Value[]>(keys));
  const found = await whenUnlocked(operation, () => insight.read(rangesOf(keys)));
  const entries = await decodeEntries(kv, operation, found.flat());
  let next = 0;
  return keys.map((key, index) => {
    const entry = found[index].length > 0 ? entries[next++] : undefined;
    return entry as Deno.KvEntry<Value> ?? { key, value: null, versionstamp: null };
  });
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
  const insight = insightOf(kv);
  if (!insight) {
    const entries = await getMany(kv, operation, keys);
    return entries.map(({ versionstamp }) => ({ exists: versionstamp !== null, versionstamp }));
  }
  const ranges = rangesOf(keys);
  const found = await whenUnlocked(operation, () => insight.read(ranges));
  const unswept = insight.unswept && found.some((entries) => entries.length === 0)
    ? await whenUnlocked(operation, () => insight.unswept!(ranges))
    : [];
  return found.map(([entry], index) => ({
    exists: entry !== undefined,
    versionstamp: (entry ?? unswept[index]?.[0])?.versionstamp ?? null,
  }));
}

function rangesOf(keys: Deno.KvKey[]) {
  return keys.map((key) => onlyKey(encodeKey(key)));
}
