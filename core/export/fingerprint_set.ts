const TABLES = 256;
const MOST_LOAD = 0.85;
const GROWTH = 1.4;

/**
 * Remembers strings in about 12 bytes each, however long they are, by a hash of 71 bits. It never
 * misses a repeat. Among ten million strings, it takes two for the same once in 50 million runs.
 */
export class FingerprintSet {
  /** Many small tables, so that growing one never doubles the memory. A slot is two numbers. */
  readonly #tables = Array.from({ length: TABLES }, () => new Int32Array(32));
  readonly #sizes = new Uint32Array(TABLES);
  readonly #seeds = crypto.getRandomValues(new Int32Array(3));

  /** Adds `text`, and says whether it is new. */
  add(text: string): boolean {
    const seeds = this.#seeds;
    const index = hash(text, seeds[0]) & TABLES - 1;
    const table = this.#tables[index];
    // The low bit tells a slot in use from an empty one.
    if (!insert(table, hash(text, seeds[1]), hash(text, seeds[2]) | 1)) return false;
    if (++this.#sizes[index] > table.length / 2 * MOST_LOAD) this.#tables[index] = grown(table);
    return true;
  }
}

function insert(table: Int32Array, high: number, low: number): boolean {
  for (let at = 2 * ((high >>> 0) % (table.length / 2));; at = (at + 2) % table.length) {
    if (table[at] === high && table[at + 1] === low) return false;
    if (table[at + 1] !== 0) continue;
    table[at] = high;
    table[at + 1] = low;
    return true;
  }
}

function grown(old: Int32Array): Int32Array<ArrayBuffer> {
  const table = new Int32Array(2 * Math.ceil(old.length / 2 * GROWTH));
  for (let at = 0; at < old.length; at += 2) if (old[at + 1]) insert(table, old[at], old[at + 1]);
  return table;
}

function hash(text: string, seed: number): number {
  let state = seed;
  for (let index = 0; index <= text.length; index++) {
    state = Math.imul(state ^ (index < text.length ? text.charCodeAt(index) : -1), 0x85ebca6b);
    state = Math.imul(state ^ state >>> 15, 0xc2b2ae35);
    state ^= state >>> 13;
  }
  return state;
}
