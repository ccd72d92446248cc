// Each reader that node:v8 makes keeps its input and its result alive through two full garbage
// collections, so a million small values take 500 MB. The common types are therefore read here.
import { toByteText } from "./byte_text.ts";

/** What `readV8` gives for a value that it leaves to V8 itself. */
export const UNCOMMON = Symbol("uncommon");

const VERSION_TAG = 0xff;
const KNOWN_VERSIONS = [15, 16];
/** Up to this length V8 joins strings by copying. */
const SHORT_TEXT = 12;

type ViewConstructor = {
  new (buffer: ArrayBuffer, offset: number, length: number): ArrayBufferView;
  BYTES_PER_ELEMENT?: number;
};

const VIEWS: Record<string, ViewConstructor | undefined> = {
  "?": DataView,
  b: Int8Array,
  B: Uint8Array,
  C: Uint8ClampedArray,
  w: Int16Array,
  W: Uint16Array,
  d: Int32Array,
  D: Uint32Array,
  f: Float32Array,
  F: Float64Array,
  q: BigInt64Array,
  Q: BigUint64Array,
};

const double = new DataView(new ArrayBuffer(8));

/** The value in V8's serialisation, sharing no memory with it. Bad bytes are `UNCOMMON` too. */
export function readV8(data: Uint8Array): unknown {
  if (data[0] !== VERSION_TAG || !KNOWN_VERSIONS.includes(data[1])) return UNCOMMON;
  try {
    return new V8Reader(data).value();
  } catch {
    return UNCOMMON;
  }
}

class V8Reader {
  readonly #data: Uint8Array;
  /** In the order they began, by which a later reference names them. */
  readonly #objects: object[] = [];
  #at = 2;

  constructor(data: Uint8Array) {
    this.#data = data;
  }

  value(): unknown {
    const value = this.#tagged(String.fromCharCode(this.#byte()));
    return value instanceof ArrayBuffer && this.#skips("V") ? this.#view(value) : value;
  }

  #tagged(tag: string): unknown {
    switch (tag) {
      case '"':
        return this.#oneByteText(this.#varint());
      case "I": {
        const zigzag = this.#varint();
        return zigzag >>> 1 ^ -(zigzag & 1);
      }
      case "o":
        return this.#fields(this.#note({}), "{", 1);
      case "T":
      case "F":
        return tag === "T";
      case "N":
        return this.#double();
      case "0":
        return null;
      case "_":
        return undefined;
      case "\0": // Padding.
        return this.#tagged(String.fromCharCode(this.#byte()));
      case "c":
        return String.fromCharCode(...new Uint16Array(this.#buffer(this.#varint())));
      case "A": {
        const array = this.#note<unknown[]>([]);
        for (let left = this.#varint(); left > 0; left--) array.push(this.value());
        return this.#fields(array, "$", 2);
      }
      case "a": {
        const length = this.#varint();
        if (length > this.#data.length) throw UNCOMMON;
        return this.#fields(this.#note(new Array(length)), "@", 2);
      }
      case "D":
        return this.#note(new Date(this.#double()));
      case "Z":
        return this.#bigint();
      case ";": {
        const map = this.#note(new Map());
        while (!this.#ends(":", 1)) map.set(this.value(), this.value());
        return map;
      }
      case "'": {
        const set = this.#note(new Set());
        while (!this.#ends(",", 1)) set.add(this.value());
        return set;
      }
      case "B":
        return this.#note(this.#buffer(this.#varint()));
      case "^": {
        const object = this.#objects[this.#varint()];
        if (object) return object;
      }
    }
    throw UNCOMMON;
  }

  #fields(object: object, endTag: string, counts: number): object {
    while (!this.#ends(endTag, counts)) {
      const name = this.value();
      const isName = typeof name === "string" ? name !== "__proto__" : typeof name === "number";
      if (!isName || (name === "length" && Array.isArray(object))) throw UNCOMMON;
      (object as Record<string, unknown>)[name as string] = this.value();
    }
    return object;
  }

  #view(buffer: ArrayBuffer): object {
    const View = VIEWS[String.fromCharCode(this.#byte())];
    const [offset, bytes, flags] = [this.#varint(), this.#varint(), this.#varint()];
    if (!View || flags !== 0) throw UNCOMMON;
    return this.#note(new View(buffer, offset, bytes / (View.BYTES_PER_ELEMENT ?? 1)));
  }

  #bigint(): bigint {
    const lengthAndSign = this.#varint();
    const digits = new BigUint64Array(this.#buffer(lengthAndSign >>> 1));
    const size = digits.reduceRight((sum, digit) => sum << 64n | digit, 0n);
    return lengthAndSign & 1 ? -size : size;
  }

  #oneByteText(length: number): string {
    if (length > SHORT_TEXT) return toByteText(this.#bytes(length));
    let text = "";
    while (length-- > 0) text += String.fromCharCode(this.#byte());
    return text;
  }

  #double(): number {
    for (let index = 0; index < 8; index++) double.setUint8(index, this.#byte());
    return double.getFloat64(0, true);
  }

  #note<Kind extends object>(object: Kind): Kind {
    this.#objects.push(object);
    return object;
  }

  /** Passes the end of a collection, if it comes next: its tag, and some counts. */
  #ends(tag: string, counts: number): boolean {
    if (!this.#skips(tag)) return false;
    while (counts-- > 0) this.#varint();
    return true;
  }

  #skips(tag: string): boolean {
    return this.#data[this.#at] === tag.charCodeAt(0) && ++this.#at > 0;
  }

  #varint(): number {
    for (let value = 0, shift = 0; shift < 32; shift += 7) {
      const byte = this.#byte();
      value |= (byte & 127) << shift;
      if (byte < 128) return value >>> 0;
    }
    throw UNCOMMON;
  }

  #buffer(length: number): ArrayBuffer {
    return new Uint8Array(this.#bytes(length)).buffer;
  }

  #bytes(length: number): Uint8Array {
    if (this.#at + length > this.#data.length) throw UNCOMMON;
    return this.#data.subarray(this.#at, this.#at += length);
  }

  #byte(): number {
    if (this.#at >= this.#data.length) throw UNCOMMON;
    return this.#data[this.#at++];
  }
}
