import { decodeKey } from "./codec/decode_key.ts";
import type { StoredEntry } from "./codec/stored.ts";
import { decodeValue, deserialize } from "./codec/value.ts";
import type { Content } from "./queue.ts";

export function toEntry<Value>(stored: StoredEntry): Deno.KvEntry<Value> {
  const { key, versionstamp } = stored;
  return { key: decodeKey(key), value: decodeValue(stored) as Value, versionstamp };
}

export function toEntryMaybe<Value>(
  key: Deno.KvKey,
  stored: StoredEntry | undefined,
): Deno.KvEntryMaybe<Value> {
  return stored ? toEntry<Value>(stored) : { key, value: null, versionstamp: null };
}

export function messageValue({ payload, clone }: Content): unknown {
  return clone === undefined ? deserialize(payload) : structuredClone(clone);
}
