import { decodeKey } from "./decode_key.ts";
import { encodeKey } from "./encode_key.ts";
import { estimateSize } from "./estimate_size.ts";
import type { ByteText, StoredEntry } from "./stored.ts";
import { LazyValue } from "./value.ts";

/** An entry that came decoded, from Deno's own API or an export. Do not spread it. */
export class LazyEntry extends LazyValue implements StoredEntry {
  readonly decodedKey: Deno.KvKey;
  readonly versionstamp: string;
  expiresAt?: number;
  #key?: ByteText;

  constructor(key: Deno.KvKey, value: unknown, versionstamp = "", expiresAt?: number) {
    super(value);
    this.decodedKey = key;
    this.versionstamp = versionstamp;
    this.expiresAt = expiresAt;
  }

  get key(): ByteText {
    return this.#key ??= encodeKey(this.decodedKey);
  }
}

export function keyOf(entry: StoredEntry): Deno.KvKey {
  // The copy has none of the spare room that an array gets as it grows.
  return entry instanceof LazyEntry ? entry.decodedKey : decodeKey(entry.key).slice();
}

/** The bytes of an entry's key and value: an estimate, where they have not been worked out. */
export function sizeOf(entry: StoredEntry): number {
  return entry.key.length +
    (entry instanceof LazyValue ? estimateSize(entry.decoded) : entry.data.length);
}
