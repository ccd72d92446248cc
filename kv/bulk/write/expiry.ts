import { checkExpiry } from "../../../core/arguments.ts";
import type { Expiring } from "../read/decode_entries.ts";
import type { KvOperation } from "../options.ts";
import { toSet, type WriteJob } from "./write_job.ts";

/** A copy expires a moment after its original, and the two are not read at one instant. */
export const EXPIRY_SLACK_MS = 1000;

/**
 * Milliseconds until entries that come from elsewhere expire, or a function that gives them for
 * one entry. Where it gives undefined, the entry keeps its own expiry, if its source reveals one.
 */
export type Expiry =
  | number
  | ((entry: { key: Deno.KvKey; value: unknown } & Expiring) => number | undefined);

type ExpiryOf = Exclude<Expiry, number>;

/** An entry on its way from another store or a backup. */
export type IncomingEntry = Parameters<ExpiryOf>[0];

export function expiryFunction(expireIn: Expiry | undefined): ExpiryOf {
  if (typeof expireIn === "function") return expireIn;
  checkExpiry(expireIn);
  return () => expireIn;
}

/** Like `toSet`. An entry that has expired is counted and left out, whatever `expiryOf` says. */
export function toCopy(
  operation: KvOperation,
  entry: IncomingEntry,
  expiryOf?: ExpiryOf,
): WriteJob | undefined {
  const { key, value, expiresAt } = entry;
  if (expiresAt !== undefined && expiresAt <= Date.now()) return void operation.expired++;
  const expireIn = expiryOf?.(entry);
  const job = toSet(operation, key, value, expireIn);
  if (job && expireIn === undefined && expiresAt !== undefined) job.expiresAt = expiresAt;
  return job;
}
