import type { ByteText } from "../../database/codec/stored.ts";

/** Holds millions of keys in little more than their encoded size. */
export class KeyList {
  readonly #pages: { joined: ByteText; lengths: Uint16Array }[] = [];

  add(ids: ByteText[]): void {
    if (ids.length === 0) return;
    this.#pages.push({ joined: ids.join(""), lengths: Uint16Array.from(ids, (id) => id.length) });
  }

  *[Symbol.iterator](): Generator<ByteText> {
    for (const { joined, lengths } of this.#pages) {
      let end = 0;
      for (const length of lengths) yield joined.slice(end, end += length);
    }
  }
}
