import { Buffer } from "node:buffer";
import type { ByteText } from "./stored.ts";

export function toByteText({ buffer, byteOffset, byteLength }: Uint8Array): ByteText {
  return Buffer.from(buffer, byteOffset, byteLength).toString("latin1");
}

/** The result may be a view of a shared pool: copy it before it reaches a user. */
export function fromByteText(text: ByteText): Uint8Array {
  // `Buffer.from` is this loop too, but takes no memory from the pool, which costs seven times more.
  const bytes = Buffer.allocUnsafe(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return bytes;
}

/** A whole number as V8 and protobuf both spell it: seven bits a byte, the lowest first. */
export function varint(value: number): ByteText {
  if (value < 128) return String.fromCharCode(value);
  return String.fromCharCode(128 + value % 128) + varint(Math.floor(value / 128));
}
