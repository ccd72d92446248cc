// A serializer of node:v8 costs several times what a commit on Redis does, and its memory is slow to
// be freed. So plain data is written here, as V8's format 15 spells it.
import { Buffer } from "node:buffer";
import { fromByteText, varint } from "./byte_text.ts";
import type { ByteText } from "./stored.ts";

const HEADER = "\xff\x0f";
const DEEPEST = 50;
const TWO_BYTE = /[\u0100-\uffff]/;
const STARTS_WITH_DIGIT = /^\d/;

const double = new DataView(new ArrayBuffer(8));

/**
 * V8's serialisation of a tree of plain objects, arrays, Dates and primitives other than bigints.
 * Undefined for anything else, which is left to V8 itself.
 */
export function writeV8(value: unknown): Uint8Array | undefined {
  const writer = new V8Writer();
  return writer.add(value, 0) ? fromByteText(writer.bytes) : undefined;
}

class V8Writer {
  bytes: ByteText = HEADER;
  #root?: object;
  #seen?: Set<object>;

  add(value: unknown, depth: number): boolean {
    if (typeof value === "string") this.#text(value);
    else if (typeof value === "number") {
      const isInt32 = Object.is(value | 0, value);
      this.bytes += isInt32 ? `I${varint((value << 1 ^ value >> 31) >>> 0)}` : `N${float(value)}`;
    } else if (typeof value === "boolean") this.bytes += value ? "T" : "F";
    else if (value === undefined || value === null) this.bytes += value === null ? "0" : "_";
    else if (typeof value !== "object" || depth === DEEPEST || !this.#isNew(value)) return false;
    else return this.#object(value, depth + 1);
    return true;
  }

  #object(object: object, depth: number): boolean {
    const prototype = Object.getPrototypeOf(object);
    if (prototype === Date.prototype) {
      this.bytes += `D${float(Date.prototype.getTime.call(object))}`;
      return true;
    }
    if (prototype === Array.prototype && Array.isArray(object)) return this.#array(object, depth);
    if (prototype !== Object.prototype) return false;
    const names = Object.keys(object);
    this.bytes += "o";
    for (const name of names) {
      // V8 spells an index as a number.
      if (STARTS_WITH_DIGIT.test(name)) return false;
      this.#text(name);
      if (!this.add((object as Record<string, unknown>)[name], depth)) return false;
    }
    this.bytes += `{${varint(names.length)}`;
    return true;
  }

  #array(array: unknown[], depth: number): boolean {
    const { length } = array;
    if (Object.keys(array).length !== length) return false;
    this.bytes += `A${varint(length)}`;
    for (let index = 0; index < length; index++) {
      if (!(index in array) || !this.add(array[index], depth)) return false;
    }
    this.bytes += `$\0${varint(length)}`;
    return true;
  }

  #text(text: string): void {
    if (!TWO_BYTE.test(text)) return void (this.bytes += `"${varint(text.length)}${text}`);
    const start = `c${varint(2 * text.length)}`;
    // V8 pads, so that the characters are aligned.
    this.bytes += (this.bytes.length + start.length) % 2 ? `\0${start}` : start;
    this.bytes += Buffer.from(text, "utf16le").toString("latin1");
  }

  /** An object that is held twice must come back as one. */
  #isNew(object: object): boolean {
    if ((this.#root ??= object) === object && this.bytes.length === HEADER.length) return true;
    const seen = this.#seen ??= new Set([this.#root]);
    return seen.size < seen.add(object).size;
  }
}

function float(value: number): ByteText {
  double.setFloat64(0, value, true);
  let bytes = "";
  for (let index = 0; index < 8; index++) bytes += String.fromCharCode(double.getUint8(index));
  return bytes;
}
