import type { ByteText } from "./stored.ts";

const NOT_ASCII = /[\x80-\xff]/;
const utf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
const double = new DataView(new ArrayBuffer(8));

/** The inverse of `encodeKey`. Bytes that spell no key are a TypeError. */
export function decodeKey(encoded: ByteText): Deno.KvKeyPart[] {
  // An array that starts out with numbers alone would lose the sign of a NaN.
  const key: Deno.KvKeyPart[] = [""];
  key.pop();
  for (let at = 0; at < encoded.length;) {
    const type = encoded.charCodeAt(at++);
    if (type === 0x01 || type === 0x02) {
      const end = endOfEscaped(encoded, at);
      const escaped = encoded.slice(at, end);
      if (type === 0x01) key.push(unescape(escaped));
      else key.push(NOT_ASCII.test(escaped) ? utf8.decode(unescape(escaped)) : escaped);
      at = end + 1;
    } else if (type === 0x21) {
      key.push(decodeNumber(take(encoded, at, 8)));
      at += 8;
    } else if (type === 0x26 || type === 0x27) key.push(type === 0x27);
    else if (type >= 0x0b && type <= 0x1d) {
      const flip = type < 0x14 ? 255 : 0;
      const isLong = type === 0x0b || type === 0x1d;
      const length = isLong ? take(encoded, at++, 1).charCodeAt(0) ^ flip : Math.abs(type - 0x14);
      let size = 0n;
      for (const byte of take(encoded, at, length)) {
        size = size << 8n | BigInt(byte.charCodeAt(0) ^ flip);
      }
      key.push(flip ? -size : size);
      at += length;
    } else throw malformed();
  }
  return key;
}

/** Where the part that starts at `start` of an encoded key ends. */
export function endOfPart(encoded: ByteText, start: number): number {
  const type = encoded.charCodeAt(start);
  if (type <= 0x02) return endOfEscaped(encoded, start + 1) + 1;
  if (type >= 0x21) return start + (type === 0x21 ? 9 : 1);
  if (type !== 0x0b && type !== 0x1d) return start + 1 + Math.abs(type - 0x14);
  return start + 2 + (encoded.charCodeAt(start + 1) ^ (type === 0x0b ? 255 : 0));
}

function endOfEscaped(encoded: ByteText, start: number): number {
  let end = encoded.indexOf("\0", start);
  while (end >= 0 && encoded.charCodeAt(end + 1) === 0xff) end = encoded.indexOf("\0", end + 2);
  if (end < 0) throw malformed();
  return end;
}

function unescape(escaped: ByteText): Uint8Array {
  const text = escaped.replaceAll("\0\xff", "\0");
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return bytes;
}

function take(encoded: ByteText, start: number, length: number): ByteText {
  if (start + length > encoded.length) throw malformed();
  return encoded.slice(start, start + length);
}

function decodeNumber(bytes: ByteText): number {
  const flip = bytes.charCodeAt(0) & 0x80 ? 0 : 255;
  double.setUint8(0, bytes.charCodeAt(0) ^ (flip | 0x80));
  for (let index = 1; index < 8; index++) double.setUint8(index, bytes.charCodeAt(index) ^ flip);
  return double.getFloat64(0);
}

function malformed(): TypeError {
  return new TypeError("The bytes are not a Deno KV key");
}
