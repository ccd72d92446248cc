import { isAboutKeys, refusal } from "../../core/failure.ts";
import { decodeKey } from "../codec/decode_key.ts";
import { decodeValues, UNDECODED } from "../codec/decode_values.ts";
import type { StoredEntry } from "../codec/stored.ts";
import { insightOf, onlyKey, type Readable } from "../store/insight.ts";
import type { KvOperation } from "../store/options.ts";
import { whenUnlocked } from "../store/when_unlocked.ts";

/** When an entry expires. */
export interface Expiring {
  /** Unix time in milliseconds. Absent if it never does, or if the store does not reveal it. */
  expiresAt?: number;
}

export type Entry<Value = unknown> = Deno.KvEntry<Value> & Expiring;

/** Told of an entry whose value cannot be read, which is then left out. Without it, that throws. */
export type OnUnreadable = (key: Deno.KvKey, reason: unknown) => void;

/** The entries that an `Insight` gave, in their order. A gap is one that turned out to be gone. */
export async function decodeEntries(
  kv: Readable,
  operation: KvOperation,
  stored: StoredEntry[],
  onUnreadable?: OnUnreadable,
): Promise<(Entry | undefined)[]> {
  const values = decodeValues(stored);
  const entries: (Entry | undefined)[] = stored.map((one, index) => toEntry(one, values[index]));
  for (let index = -1; (index = values.indexOf(UNDECODED, index + 1)) >= 0;) {
    const { key } = entries[index]!;
    entries[index] = await askStore(kv, operation, stored[index]).catch((reason) => {
      if (!onUnreadable || !isAboutKeys(reason)) throw reason;
      return void onUnreadable(key, reason);
    });
  }
  return entries;
}

function toEntry({ key, versionstamp, expiresAt }: StoredEntry, value: unknown): Entry {
  const entry = { key: decodeKey(key), value, versionstamp };
  return expiresAt === undefined ? entry : { ...entry, expiresAt };
}

async function askStore(
  kv: Readable,
  operation: KvOperation,
  stored: StoredEntry,
): Promise<Entry | undefined> {
  const [live] = await whenUnlocked(operation, () => kv.getMany([decodeKey(stored.key)]));
  if (live.versionstamp === stored.versionstamp) return toEntry(stored, live.value);
  const [[newer]] = await whenUnlocked(operation, () => insightOf(kv)!.read([onlyKey(stored.key)]));
  if (newer?.versionstamp !== stored.versionstamp) return newer && askStore(kv, operation, newer);
  throw refusal("Only Deno can read this value, and it has changed since the snapshot");
}
