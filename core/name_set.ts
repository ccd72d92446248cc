const CHUNK_BYTES = 1 << 20;
const LENGTH_BYTES = 4;

/**
 * An exact set of key names, packed outside the JavaScript heap. A Set of strings takes several
 * times the memory, and holds only 16 million.
 */
export class NameSet {
  /** Each name after its length. */
  readonly #chunks: DataView[] = [];
  #used = CHUNK_BYTES;
  /** A hash table with linear probing. A slot is 0, or 1 more than the address of a name. */
  #slots = new Float64Array(1024);
  #size = 0;

  get size(): number {
    return this.#size;
  }

  /** Adds `name`, and says whether it is new. */
  add(name: Uint8Array): boolean {
    const slot = this.#slotOf(name);
    if (this.#slots[slot] !== 0) return false;
    this.#slots[slot] = this.#store(name) + 1;
    if (++this.#size > this.#slots.length / 2) this.#grow();
    return true;
  }

  has(name: Uint8Array): boolean {
    return this.#slots[this.#slotOf(name)] !== 0;
  }

  #slotOf(name: Uint8Array): number {
    const mask = this.#slots.length - 1;
    let hash = 0x811c9dc5; // FNV-1a
    for (const byte of name) hash = Math.imul(hash ^ byte, 0x01000193);
    for (let slot = (hash ^ hash >>> 15) & mask;; slot = slot + 1 & mask) {
      if (this.#slots[slot] === 0 || sameBytes(name, this.#nameAt(this.#slots[slot] - 1))) {
        return slot;
      }
    }
  }

  #store(name: Uint8Array): number {
    const length = LENGTH_BYTES + name.length;
    if (this.#used + length > CHUNK_BYTES) {
      this.#chunks.push(new DataView(new ArrayBuffer(Math.max(CHUNK_BYTES, length))));
      this.#used = 0;
    }
    const address = (this.#chunks.length - 1) * CHUNK_BYTES + this.#used;
    this.#chunks.at(-1)!.setUint32(this.#used, name.length);
    this.#nameAt(address).set(name);
    this.#used += length;
    return address;
  }

  #nameAt(address: number): Uint8Array {
    const [chunk, offset] = [
      this.#chunks[Math.floor(address / CHUNK_BYTES)],
      address % CHUNK_BYTES,
    ];
    return new Uint8Array(chunk.buffer, offset + LENGTH_BYTES, chunk.getUint32(offset));
  }

  #grow(): void {
    const old = this.#slots;
    this.#slots = new Float64Array(old.length * 2);
    for (const entry of old) {
      if (entry !== 0) this.#slots[this.#slotOf(this.#nameAt(entry - 1))] = entry;
    }
  }
}

function sameBytes(a: Uint8Array, b: Uint8Array): boolean {
  return a.length === b.length && a.every((byte, index) => byte === b[index]);
}
