import { checkExpiry } from "../../core/arguments.ts";

/**
 * Milliseconds until entries that come from another store expire, or a function that gives them
 * for one entry, and undefined for none. Deno KV does not reveal an entry's expiry, so without
 * this the entries never expire.
 */
export type Expiry = number | ((entry: { key: Deno.KvKey; value: unknown }) => number | undefined);

export function expiryFunction(
  expireIn: Expiry | undefined,
): Exclude<Expiry, number> {
  if (typeof expireIn === "function") return expireIn;
  checkExpiry(expireIn);
  return () => expireIn;
}
