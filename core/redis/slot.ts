import { textIfExact, toBytes } from "./bytes.ts";
import type { RawArgument } from "./store.ts";

const [OPEN, CLOSE] = toBytes("{}");
const SLOTS = 16_384;

/** The cluster slot of a key. */
export function slotOf(name: RawArgument): number {
  let crc = 0; // CRC-16/XMODEM
  for (const byte of hashedPart(toBytes(name))) {
    crc ^= byte << 8;
    for (let bit = 0; bit < 8; bit++) crc = (crc << 1 ^ (crc & 0x8000 ? 0x1021 : 0)) & 0xffff;
  }
  return crc % SLOTS;
}

const tagOfSlot: string[] = [];
let tagsTried = 0;

/** A hash tag that puts another key in the same slot as `name`. */
export function tagFor(name: RawArgument): string {
  // The key's own words hold on a proxy with any hash function.
  const own = textIfExact(hashedPart(toBytes(name)));
  if (typeof own === "string" && /^[^}]{1,200}$/.test(own)) return own;
  const slot = slotOf(name);
  while (tagOfSlot[slot] === undefined) {
    const tag = (tagsTried++).toString(36);
    tagOfSlot[slotOf(tag)] ??= tag;
  }
  return tagOfSlot[slot];
}

function hashedPart(name: Uint8Array): Uint8Array {
  const start = name.indexOf(OPEN) + 1;
  const end = start > 0 ? name.indexOf(CLOSE, start) : -1;
  return end > start ? name.subarray(start, end) : name;
}
