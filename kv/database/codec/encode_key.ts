const NEEDS_ENCODING = /[\0\x80-\uffff]/;
const LARGEST_BIGINT_BYTES = 255;
const utf8 = new TextEncoder();
const double = new DataView(new ArrayBuffer(8));

/** Its one element is a NaN with the sign set, which is another key than the plain NaN. */
export const NEGATIVE_NAN = new Float64Array(new BigUint64Array([0xfff8n << 48n]).buffer);

/**
 * A key as Deno KV stores it (FoundationDB's tuple encoding), one character a byte. The result
 * identifies the key, has its length, and sorts as the store does. A bad part is a TypeError.
 */
export function encodeKey(key: Deno.KvKey): string {
  if (!Array.isArray(key)) throw new TypeError("A key must be an array of parts");
  let encoded = "";
  for (let index = 0; index < key.length; index++) encoded += encodePart(key[index]);
  return encoded;
}

function encodePart(part: Deno.KvKeyPart): string {
  switch (typeof part) {
    case "string":
      return `\x02${NEEDS_ENCODING.test(part) ? escaped(utf8.encode(part)) : part}\0`;
    case "number":
      return encodeNumber(part);
    case "bigint":
      return encodeBigint(part);
    case "boolean":
      return part ? "\x27" : "\x26";
  }
  if (ArrayBuffer.isView(part)) {
    return `\x01${escaped(new Uint8Array(part.buffer, part.byteOffset, part.byteLength))}\0`;
  }
  const found = part === null ? "null" : typeof part;
  throw new TypeError(
    `A key part must not be ${found}: expected string, number, bigint, ArrayBufferView, boolean`,
  );
}

function escaped(bytes: Uint8Array): string {
  let text = "";
  for (const byte of bytes) text += byte === 0 ? "\0\xff" : String.fromCharCode(byte);
  return text;
}

function encodeNumber(value: number): string {
  double.setFloat64(0, value);
  const flip = double.getInt32(0) >> 31;
  const high = double.getInt32(0) ^ (flip | 0x80000000);
  const low = double.getInt32(4) ^ flip;
  return String.fromCharCode(
    0x21,
    high >>> 24,
    high >>> 16 & 255,
    high >>> 8 & 255,
    high & 255,
    low >>> 24,
    low >>> 16 & 255,
    low >>> 8 & 255,
    low & 255,
  );
}

function encodeBigint(value: bigint): string {
  const negative = value < 0n;
  const flip = negative ? 255 : 0;
  const bytes: number[] = [];
  for (let rest = negative ? -value : value; rest > 0n; rest >>= 8n) {
    if (bytes.unshift(Number(rest & 255n) ^ flip) > LARGEST_BIGINT_BYTES) {
      throw new TypeError(`A bigint key part takes at most ${LARGEST_BIGINT_BYTES} bytes`);
    }
  }
  const header = bytes.length <= 8
    ? [0x14 + (negative ? -bytes.length : bytes.length)]
    : [negative ? 0x0b : 0x1d, bytes.length ^ flip];
  return String.fromCharCode(...header, ...bytes);
}
