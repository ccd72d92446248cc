import type { RawArgument, RawReply } from "./store.ts";

const utf8 = new TextDecoder("utf-8", { ignoreBOM: true });
const strictUtf8 = new TextDecoder("utf-8", { ignoreBOM: true, fatal: true });

export function text(reply: RawReply): string {
  return reply instanceof Uint8Array ? utf8.decode(reply) : String(reply);
}

/** Bytes that are valid UTF-8 as the same text, which every client sends faster, and JSON can carry. */
export function textIfExact(argument: RawArgument): RawArgument {
  try {
    return typeof argument === "string" ? argument : strictUtf8.decode(argument);
  } catch {
    return argument;
  }
}

export function sameBytes(a: Uint8Array, b: Uint8Array | undefined): boolean {
  return a.length === b?.length && a.every((byte, index) => byte === b[index]);
}
