import { checkExpiry } from "../../../core/arguments.ts";
import type { Backend } from "../../database/backend.ts";
import { keyOf, LazyEntry } from "../../database/codec/lazy_entry.ts";
import { Encoding, type StoredEntry, type StoredValue } from "../../database/codec/stored.ts";
import { decodeValue, inCommonFormat } from "../../database/codec/value.ts";
import type { KvOperation } from "../options.ts";
import { decodeEntry, type Expiring } from "../read/decode_entries.ts";
import { valueFor, WriteJob } from "./write_job.ts";

/** A copy expires a moment after its original, and the two are not read at one instant. */
export const EXPIRY_SLACK_MS = 1000;

/**
 * Milliseconds until entries that come from elsewhere expire, or a function that gives them for
 * one entry. Where it gives undefined, the entry keeps its own expiry, if its source reveals one.
 */
export type Expiry =
  | number
  | ((entry: { key: Deno.KvKey; value: unknown } & Expiring) => number | undefined);

type ExpiryOf = (entry: StoredEntry) => number | undefined;

/** Only a function needs the entries decoded. */
export function expiryFunction(expireIn: Expiry | undefined): ExpiryOf {
  if (typeof expireIn === "function") return (entry) => expireIn(decodeEntry(entry));
  checkExpiry(expireIn);
  return () => expireIn;
}

/**
 * The job that writes an entry from elsewhere to `store`. An entry that has expired is counted and
 * left out, whatever `expiryOf` says, and one that `store` cannot take is a failed key.
 */
export function toCopy(
  store: Backend,
  operation: KvOperation,
  entry: StoredEntry,
  expiryOf: ExpiryOf,
): WriteJob | undefined {
  const { expiresAt } = entry;
  if (expiresAt !== undefined && expiresAt <= Date.now()) return void operation.expired++;
  const expireIn = expiryOf(entry);
  try {
    const job = new WriteJob(entry.key, carriedValue(store, entry));
    if (expireIn === undefined) job.expiresAt = expiresAt;
    else job.expireIn = checkExpiry(expireIn);
    return job;
  } catch (reason) {
    operation.fail(keyOf(entry), reason);
  }
}

function carriedValue(store: Backend, entry: StoredEntry): StoredValue {
  if (store.native || entry instanceof LazyEntry) return valueFor(store, decodeValue(entry));
  const { encoding, data } = entry;
  return { encoding, data: encoding === Encoding.v8 ? inCommonFormat(data) : data };
}
