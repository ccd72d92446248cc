import { Buffer, isAscii } from "node:buffer";
import type { ByteText } from "./stored.ts";

const LONG_TEXT = 512;
const utf8 = new TextDecoder();
const encoder = new TextEncoder();
/** Long text is copied in pieces of this length, since most of them are ASCII even if it is not. */
const PIECE = 2048;

export function toByteText(bytes: Uint8Array): ByteText {
  const { buffer, byteOffset, byteLength } = bytes;
  // Deno 2.5 decodes Latin-1 in JavaScript, fifty times slower than it does UTF-8.
  if (byteLength > LONG_TEXT && isAscii(bytes)) return utf8.decode(bytes);
  return Buffer.from(buffer, byteOffset, byteLength).toString("latin1");
}

/** The result may be a view of a shared pool: copy it before it reaches a user. */
export function fromByteText(text: ByteText): Uint8Array {
  // `Buffer.from` takes no memory from the pool, which costs seven times more.
  const bytes = Buffer.allocUnsafe(text.length);
  writeByteText(text, bytes, 0);
  return bytes;
}

/** Deno's `Buffer` writes Latin-1 in JavaScript too, and more slowly. */
export function writeByteText(text: ByteText, bytes: Uint8Array, at: number): void {
  for (let start = 0; start < text.length; start += PIECE) {
    const end = Math.min(start + PIECE, text.length);
    if (end - start > LONG_TEXT) {
      const piece = bytes.subarray(at + start, at + end);
      // The bytes are checked, because Deno 2.5's optimised `encodeInto` gives a wrong `read`.
      const { written } = encoder.encodeInto(text.slice(start, end), piece);
      if (written === piece.length && isAscii(piece)) continue;
    }
    for (let index = start; index < end; index++) bytes[at + index] = text.charCodeAt(index);
  }
}

/** A whole number as V8 and protobuf both spell it: seven bits a byte, the lowest first. */
export function varint(value: number): ByteText {
  if (value < 128) return String.fromCharCode(value);
  return String.fromCharCode(128 + value % 128) + varint(Math.floor(value / 128));
}
