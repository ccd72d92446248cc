import { toBytes } from "../bytes.ts";
import type { RawArgument } from "../store.ts";
import type { KeyType, Row } from "./key.ts";

/**
 * 64 bits that stand for a key's content, however it is cut into parts, and in whatever order the
 * members of a hash or set come. No digest of the platform is that, or is quick for short rows.
 */
export class Fingerprint {
  /** What the type's length command gives for the rows so far. */
  length = 0;
  readonly #type: KeyType;
  #low = 0;
  #high = 0;

  constructor(type: KeyType) {
    this.#type = type;
  }

  add(rows: Row[]): void {
    const type = this.#type;
    for (const row of rows) {
      if (type === "string") {
        const bytes = toBytes(row[0]);
        this.#mix(bytes);
        this.length += bytes.length;
        continue;
      }
      if (type === "list" || type === "stream") this.#mixRow(row);
      else this.#addUnordered(type === "zset" ? [row[0], plainScore(row[1])] : row.slice(0, 2));
      this.length++;
    }
  }

  toString(): string {
    return `${this.#type} ${this.length} ${this.#low} ${this.#high}`;
  }

  #addUnordered(row: Row): void {
    const [low, high] = [this.#low, this.#high];
    this.#low = this.#high = 0;
    this.#mixRow(row);
    this.#low = this.#low + low | 0;
    this.#high = this.#high + high | 0;
  }

  #mixRow(row: Row): void {
    // Numbers beyond any character mark where each item and the row end.
    for (const item of row) {
      this.#mix(item);
      this.#mix([typeof item === "string" ? -1 : -2]);
    }
    this.#mix([-3, -3]);
  }

  #mix(units: RawArgument | number[]): void {
    let [low, high] = [this.#low, this.#high];
    for (let i = 0; i < units.length; i++) {
      const unit = typeof units === "string" ? units.charCodeAt(i) : units[i];
      low = Math.imul(low ^ unit, 0x85ebca6b) + 0x27d4eb2f | 0;
      low ^= low >>> 15;
      high = Math.imul(high + low | 0, 0xc2b2ae35);
      high ^= high >>> 13;
      low = low + high | 0;
    }
    this.#low = low;
    this.#high = high;
  }
}

/** Servers spell one score in several ways. */
function plainScore(score: RawArgument): string {
  return `${Number((score as string).replace(/inf$/, "Infinity"))}`;
}
