import { isAboutKeys, refusal } from "../../../core/failure.ts";
import { decodeKey } from "../../database/codec/decode_key.ts";
import { onlyKey, type StoredEntry } from "../../database/codec/stored.ts";
import { decodeValue } from "../../database/codec/value.ts";
import { explain } from "../../database/errors.ts";
import type { KvOperation } from "../options.ts";
import type { FoundEntry, ListedEntry, Reader } from "../../database/reader.ts";
import { type Readable, readerOf } from "../../backends/reader_of.ts";
import { whenUnlocked } from "../when_unlocked.ts";

/** When an entry expires. */
export interface Expiring {
  /** Unix time in milliseconds. Absent if it never does, or if the store does not reveal it. */
  expiresAt?: number;
}

export type Entry<Value = unknown> = Deno.KvEntry<Value> & Expiring;

/** Told of an entry whose value cannot be read, which is then left out. Without it, that throws. */
export type OnUnreadable = (key: Deno.KvKey, reason: unknown) => void;

/** The entries that a reader gave, in their order. A gap is one that turned out to be gone. */
export async function decodeEntries(
  kv: Readable,
  operation: KvOperation,
  found: FoundEntry[],
  onUnreadable?: OnUnreadable,
): Promise<(Entry | undefined)[]> {
  const reader = readerOf(kv);
  if (!reader.capabilities.rawValues) return (found as ListedEntry[]).map(({ decoded }) => decoded);
  const entries: (Entry | undefined)[] = [];
  for (const stored of found as StoredEntry[]) {
    try {
      entries.push(toEntry(stored, decodeValue(stored)));
    } catch (cause) {
      entries.push(
        await decodeNatively(reader, operation, stored, cause).catch((reason) => {
          if (!onUnreadable || !isAboutKeys(reason)) throw reason;
          return void onUnreadable(decodeKey(stored.key), reason);
        }),
      );
    }
  }
  return entries;
}

function toEntry({ key, versionstamp, expiresAt }: StoredEntry, value: unknown): Entry {
  // V8 learns to put a literal with fields straight into its old space. Every value would then stay
  // until a full collection, which can double the memory of a long scan.
  const entry = {} as Entry;
  // The copy has none of the spare room that an array gets as it grows.
  entry.key = decodeKey(key).slice();
  entry.value = value;
  entry.versionstamp = versionstamp;
  if (expiresAt !== undefined) entry.expiresAt = expiresAt;
  return entry;
}

/** For a value that only Deno's own store can decode, such as a CryptoKey. */
async function decodeNatively(
  reader: Reader,
  operation: KvOperation,
  stored: StoredEntry,
  cause: unknown,
): Promise<Entry | undefined> {
  if (!reader.getNative) {
    const known = explain(cause);
    throw isAboutKeys(known) ? known : refusal("Only Deno's own KV can read this value", { cause });
  }
  const live = await whenUnlocked(operation, () => reader.getNative!(decodeKey(stored.key)));
  if (live.versionstamp === stored.versionstamp) return toEntry(stored, live.value);
  const [[newer]] = await whenUnlocked(operation, () => reader.read([onlyKey(stored.key)]));
  if (newer?.versionstamp === stored.versionstamp) {
    throw refusal("Only Deno can read this value, and it has changed since the snapshot");
  }
  return newer && (await decodeEntries(reader, operation, [newer]))[0];
}
