import { isAboutKeys, refusal } from "../../../core/failure.ts";
import { keyOf, LazyEntry } from "../../database/codec/lazy_entry.ts";
import { onlyKey, type StoredEntry } from "../../database/codec/stored.ts";
import { decodeValue, isPortable } from "../../database/codec/value.ts";
import { explain } from "../../database/errors.ts";
import type { Reader } from "../../database/reader.ts";
import type { KvOperation } from "../options.ts";
import { whenUnlocked } from "../when_unlocked.ts";

/** When an entry expires. */
export interface Expiring {
  /** Unix time in milliseconds. Absent if it never does, or if the store does not reveal it. */
  expiresAt?: number;
}

export type Entry<Value = unknown> = Deno.KvEntry<Value> & Expiring;

/** Told of an entry whose value cannot be read, which is then left out. Without it, that throws. */
export type OnUnreadable = (key: Deno.KvKey, reason: unknown) => void;

/** `found` as values, in its order. A gap is an entry that is gone or unreadable. */
export async function decodeEntries(
  store: Reader,
  operation: KvOperation,
  found: StoredEntry[],
  onUnreadable?: OnUnreadable,
): Promise<(Entry | undefined)[]> {
  const entries: (Entry | undefined)[] = [];
  for (const stored of found) {
    try {
      entries.push(decodeEntry(stored));
    } catch (cause) {
      entries.push(
        await decodeNatively(store, operation, stored, cause).catch((reason) => {
          if (!onUnreadable || !isAboutKeys(reason)) throw reason;
          return void onUnreadable(keyOf(stored), reason);
        }),
      );
    }
  }
  return entries;
}

/** Like {@linkcode decodeEntries} without the gaps, for a whole read, whose bytes it frees. */
export async function decodePage(
  store: Reader,
  operation: KvOperation,
  found: StoredEntry[],
  onUnreadable?: OnUnreadable,
): Promise<Entry[]> {
  const entries = await decodeEntries(store, operation, found, onUnreadable);
  store.release?.(found);
  return entries.filter((entry) => entry !== undefined);
}

/**
 * The entries of a whole read, as any store can take them, in no set order. Most stay bytes. One
 * that may hold what only Deno can read is decoded, and is a failed key if that is impossible.
 */
export async function toPortable(
  store: Reader,
  operation: KvOperation,
  found: StoredEntry[],
): Promise<StoredEntry[]> {
  const [ready, doubtful]: StoredEntry[][] = [[], []];
  for (const entry of found) {
    (entry instanceof LazyEntry || isPortable(entry) ? ready : doubtful).push(entry);
  }
  const decode = ready.length > 0 ? decodeEntries : decodePage;
  for (const entry of await decode(store, operation, doubtful, operation.fail.bind(operation))) {
    if (entry) ready.push(toLazyEntry(entry));
  }
  return ready;
}

export function toLazyEntry({ key, value, versionstamp, expiresAt }: Entry): LazyEntry {
  return new LazyEntry(key, value, versionstamp, expiresAt);
}

/** It throws for a value that only Deno can read. */
export function decodeEntry(stored: StoredEntry, value: unknown = decodeValue(stored)): Entry {
  // V8 learns to put a literal with fields straight into its old space. Every value would then stay
  // until a full collection, which can double the memory of a long scan.
  const entry = {} as Entry;
  entry.key = keyOf(stored);
  entry.value = value;
  entry.versionstamp = stored.versionstamp;
  if (stored.expiresAt !== undefined) entry.expiresAt = stored.expiresAt;
  return entry;
}

/** For a value that only Deno's own store can decode, such as a CryptoKey. */
async function decodeNatively(
  store: Reader,
  operation: KvOperation,
  stored: StoredEntry,
  cause: unknown,
): Promise<Entry | undefined> {
  const { native, decodeByDeno } = store;
  if (!native) {
    const decoded = await decodeByDeno?.(stored).catch(() => {});
    if (decoded !== undefined) return decodeEntry(stored, decoded);
    const known = explain(cause);
    throw isAboutKeys(known) ? known : refusal("Only Deno's own KV can read this value", { cause });
  }
  const live = await whenUnlocked(operation, () => native.get(keyOf(stored)));
  if (live.versionstamp === stored.versionstamp) return decodeEntry(stored, live.value);
  const [[newer]] = await whenUnlocked(operation, () => store.readBulk([onlyKey(stored.key)]));
  if (newer?.versionstamp === stored.versionstamp) {
    throw refusal("Only Deno can read this value, and it has changed since the snapshot");
  }
  return newer && (await decodeEntries(store, operation, [newer]))[0];
}
