import { isAboutKeys, refusal } from "../../core/failure.ts";
import { decodeKey } from "../codec/decode_key.ts";
import { onlyKey, type StoredEntry } from "../codec/stored.ts";
import { decodeValue } from "../codec/value.ts";
import { insightOf, type Readable } from "../store/insight.ts";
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
  const entries: (Entry | undefined)[] = [];
  for (const one of stored) {
    entries.push(
      decode(one) ?? await askStore(kv, operation, one).catch((reason) => {
        if (!onUnreadable || !isAboutKeys(reason)) throw reason;
        return void onUnreadable(decodeKey(one.key), reason);
      }),
    );
  }
  return entries;
}

/** Nothing for a value that only the store itself can decode, such as a CryptoKey. */
function decode(stored: StoredEntry): Entry | undefined {
  try {
    return toEntry(stored, decodeValue(stored));
  } catch {
    return undefined;
  }
}

function toEntry({ key, versionstamp, expiresAt }: StoredEntry, value: unknown): Entry {
  const entry: Entry = { key: decodeKey(key), value, versionstamp };
  if (expiresAt !== undefined) entry.expiresAt = expiresAt;
  return entry;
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
