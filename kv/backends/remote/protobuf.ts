// Protobuf's two wire types that KV Connect uses. A library would be the only download of /kv.
import { Buffer } from "node:buffer";
import { varint, writeByteText } from "../../database/codec/byte_text.ts";
import type { ByteText } from "../../database/codec/stored.ts";
import { MAX_MUTATIONS } from "../../database/limits.ts";

const [VARINT, FIXED_64, DELIMITED, FIXED_32] = [0, 1, 2, 5];
const LONGEST_VARINT = 10;
const HIGHEST_KNOWN_FIELD = 15;
/** More than any request within the limits has, so that reading one beyond them ends early. */
const MOST_FIELDS = 2 * MAX_MUTATIONS;
const STAMP_BYTES = 10;
const NO_BYTES: Uint8Array = new Uint8Array();

/** What -1 reads as. Its 64 bits are all set, and no double tells that from the numbers near it. */
export const MINUS_ONE = Infinity;

export function integerField(number: number, value: number): ByteText {
  return varint(number * 8 + VARINT) + varint(value);
}

export function bytesField(number: number, bytes: ByteText): ByteText {
  return fieldHead(number, bytes, 0);
}

/** A field that is left out has its default, 0. */
export function optionalInteger(number: number, value: number): ByteText {
  return value === 0 ? "" : integerField(number, value);
}

export function repeated<Item>(
  number: number,
  items: readonly Item[],
  toMessage: (item: Item) => ByteText,
): ByteText {
  return items.map((item) => bytesField(number, toMessage(item))).join("");
}

export function stampField(number: number, versionstamp: string): ByteText {
  return bytesField(number, Buffer.from(versionstamp, "hex").toString("latin1"));
}

/** The start of a field that `length` more bytes complete. */
export function fieldHead(number: number, start: ByteText, length: number): ByteText {
  return varint(number * 8 + DELIMITED) + varint(start.length + length) + start;
}

/** Values stay bytes, since making text of them would copy each twice more. */
export function concat(parts: (ByteText | Uint8Array)[]): Uint8Array {
  const message = Buffer.allocUnsafe(parts.reduce((size, part) => size + part.length, 0));
  let at = 0;
  for (const part of parts) {
    if (typeof part === "string") writeByteText(part, message, at);
    else message.set(part, at);
    at += part.length;
  }
  return message;
}

class Cursor {
  readonly #bytes: Uint8Array;
  #at = 0;

  constructor(bytes: Uint8Array) {
    this.#bytes = bytes;
  }

  get isAtEnd(): boolean {
    return this.#at === this.#bytes.length;
  }

  /** A negative number reads as one beyond every limit, and -1 as {@linkcode MINUS_ONE}. */
  varint(): number {
    let common = 0xff;
    for (let count = 0, value = 0, scale = 1; count < LONGEST_VARINT && !this.isAtEnd; count++) {
      const byte = this.#bytes[this.#at++];
      value += (byte & 127) * scale;
      if (byte < 128) return count === 9 && common === 0xff && byte === 1 ? MINUS_ONE : value;
      common &= byte;
      scale *= 128;
    }
    throw malformed();
  }

  take(length: number): Uint8Array {
    if (length > this.#bytes.length - this.#at) throw malformed();
    return this.#bytes.subarray(this.#at, this.#at += length);
  }
}

/** The fields of one message. Whatever is cut short or of the wrong type is a TypeError. */
export class Fields {
  readonly #values: (number | Uint8Array)[][] = [];

  constructor(bytes: Uint8Array) {
    const cursor = new Cursor(bytes);
    for (let count = 0; !cursor.isAtEnd; count++) {
      if (count === MOST_FIELDS) throw new TypeError("Too many mutations, checks or ranges");
      const tag = cursor.varint();
      const [number, type] = [Math.floor(tag / 8), tag % 8];
      if (type === FIXED_64 || type === FIXED_32) cursor.take(type === FIXED_64 ? 8 : 4);
      else if (number === 0 || (type !== VARINT && type !== DELIMITED)) throw malformed();
      else {
        const value = type === VARINT ? cursor.varint() : cursor.take(cursor.varint());
        if (number <= HIGHEST_KNOWN_FIELD) (this.#values[number] ??= []).push(value);
      }
    }
  }

  integer(number: number): number {
    const value = this.#values[number]?.at(-1) ?? 0;
    if (typeof value !== "number") throw malformed();
    return value;
  }

  /** A repeated integer, packed or not. */
  integers(number: number): number[] {
    return (this.#values[number] ?? []).flatMap((value) => {
      if (typeof value === "number") return value;
      const [cursor, packed] = [new Cursor(value), [] as number[]];
      while (!cursor.isAtEnd) if (packed.push(cursor.varint()) > MOST_FIELDS) throw malformed();
      return packed;
    });
  }

  bytes(number: number): Uint8Array {
    return asBytes(this.#values[number]?.at(-1) ?? NO_BYTES);
  }

  /** Null if it is empty. */
  versionstamp(number: number): string | null {
    const stamp = this.bytes(number);
    if (stamp.length === 0) return null;
    if (stamp.length !== STAMP_BYTES) throw new TypeError("Invalid versionstamp");
    return Buffer.from(stamp.buffer, stamp.byteOffset, STAMP_BYTES).toString("hex");
  }

  has(number: number): boolean {
    return this.#values[number] !== undefined;
  }

  repeatedBytes(number: number): Uint8Array[] {
    return (this.#values[number] ?? []).map(asBytes);
  }

  /** Each message of a repeated field, as `convert` makes it. */
  messages<Item>(number: number, convert: (fields: Fields) => Item): Item[] {
    return this.repeatedBytes(number).map((bytes) => convert(new Fields(bytes)));
  }
}

function asBytes(value: number | Uint8Array): Uint8Array {
  if (typeof value === "number") throw malformed();
  return value;
}

function malformed(): TypeError {
  return new TypeError("The body is not a KV Connect message");
}
