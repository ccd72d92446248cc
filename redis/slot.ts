import { textIfExact, toBytes } from "./bytes.ts";
import type { RawArgument } from "./store.ts";

const [OPEN, CLOSE] = toBytes("{}");
export const SLOTS = 16_384;

/** CRC-16/XMODEM of each byte. */
const CRC = Uint16Array.from({ length: 256 }, (_, byte) => {
  let crc = byte << 8;
  for (let bit = 0; bit < 8; bit++) crc = crc << 1 ^ (crc & 0x8000 ? 0x1021 : 0);
  return crc;
});

/** The cluster slot of a key. */
export function slotOf(name: RawArgument): number {
  const isText = typeof name === "string";
  const [start, end] = hashedRange(name);
  let crc = 0;
  for (let at = start; at < end; at++) {
    const byte = isText ? name.charCodeAt(at) : name[at];
    // Every command to a cluster comes here, so only text that is not ASCII is encoded.
    if (isText && byte > 127) return slotOf(toBytes(name));
    crc = crc << 8 & 0xffff ^ CRC[crc >> 8 ^ byte];
  }
  return crc % SLOTS;
}

const tagOfSlot: string[] = [];
let tagsTried = 0;

/** A hash tag that puts another key in the same slot as `name`. */
export function tagFor(name: RawArgument): string {
  // Reusing the key's own tag also works behind a proxy that has another hash function.
  const bytes = toBytes(name);
  const own = textIfExact(bytes.subarray(...hashedRange(bytes)));
  if (typeof own === "string" && /^[^}]{1,200}$/.test(own)) return own;
  const slot = slotOf(name);
  while (tagOfSlot[slot] === undefined) {
    const tag = (tagsTried++).toString(36);
    tagOfSlot[slotOf(tag)] ??= tag;
  }
  return tagOfSlot[slot];
}

/** What lies between the first { and the next }, unless that is empty; else the whole name. */
function hashedRange(name: RawArgument): [start: number, end: number] {
  const isText = typeof name === "string";
  const start = (isText ? name.indexOf("{") : name.indexOf(OPEN)) + 1;
  const end = start && (isText ? name.indexOf("}", start) : name.indexOf(CLOSE, start));
  return end > start ? [start, end] : [0, name.length];
}
