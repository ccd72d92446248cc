import { decodeKey } from "../../database/codec/decode_key.ts";
import { encodeKey } from "../../database/codec/encode_key.ts";
import type { ByteText } from "../../database/codec/stored.ts";

/** Holds millions of keys in little more than their encoded size. */
export class KeyList {
  readonly #pages: { joined: ByteText; lengths: Uint16Array }[] = [];

  add(keys: Deno.KvKey[]): void {
    if (keys.length === 0) return;
    const ids = keys.map(encodeKey);
    this.#pages.push({ joined: ids.join(""), lengths: Uint16Array.from(ids, (id) => id.length) });
  }

  *[Symbol.iterator](): Generator<Deno.KvKey> {
    for (const { joined, lengths } of this.#pages) {
      let end = 0;
      for (const length of lengths) yield decodeKey(joined.slice(end, end += length));
    }
  }
}
