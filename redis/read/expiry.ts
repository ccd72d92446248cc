import { classified } from "../../core/failure.ts";
import type { Endpoint } from "../endpoint.ts";
import { LATEST_EXPIRY } from "../key.ts";
import type { RawArgument, RawReply } from "../store.ts";

/** The key changed while it was read, so it has to be read again. */
export class KeyChanged extends Error {
  constructor() {
    super("The key kept changing while it was read; try again when it is written less");
    classified(this, "refused");
  }
}

const MISSING = -2;
/** An expiry that moves by less than this during a read, as a sliding one does, is no change. */
const SLIDE_MS = 1000;

/** A server's time of expiry by our clock, or undefined for none. */
export function expiresAtOf(from: Endpoint, reply: RawReply): number | undefined {
  const time = Number(reply);
  return time < 0 ? undefined : Math.min(time - from.clockAhead, LATEST_EXPIRY);
}

/**
 * Sends the commands of `read` between two looks at the key's expiry, all in one tick. If the two
 * agree, the expiry belongs to what was read.
 */
export async function withExpiry<Content>(
  from: Endpoint,
  key: RawArgument,
  read: () => Promise<Content>,
): Promise<[content: Content, expiresAt: number | undefined]> {
  const [before, content, after] = await Promise.all([look(from, key), read(), look(from, key)]);
  if (Math.min(before, after) === MISSING || Math.abs(after - before) > SLIDE_MS) {
    throw new KeyChanged();
  }
  return [content, expiresAtOf(from, after)];
}

async function look(from: Endpoint, key: RawArgument): Promise<number> {
  if (from.unsupported.has("PEXPIRETIME")) {
    const left = Number(await from.ask("PTTL", key));
    return left < 0 ? left : Date.now() + from.clockAhead + left;
  }
  // Where it turns out to be lacking, the read is made again with PTTL in its place.
  return Number(await from.askIfSupported("PEXPIRETIME", key) ?? MISSING);
}
