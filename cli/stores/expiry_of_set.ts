import type { Setting } from "./store.ts";

/** When a key that is being set expires. `kept` is the expiry that holds unless a flag is given. */
export function expiryOfSet({ expireIn }: Setting, kept: unknown): number | undefined {
  if (expireIn !== undefined) return expireIn === "never" ? undefined : Date.now() + expireIn;
  if (kept === undefined || (typeof kept === "number" && kept > Date.now())) return kept;
  throw new Error("The entry has expired since it was read; give --expire-in");
}
