// Deno's limits, refused in Deno's words: programs and libraries match on them.
import type { ByteText, ReadRange } from "./codec/stored.ts";
import * as limits from "./limits.ts";
import type { Commit } from "./backend.ts";

/** One more than a key may have, so that the range after the longest key can be named. */
const MAX_READ_KEY_BYTES = limits.MAX_KEY_BYTES + 1;
const LAST_DATE = 8.64e15;

function atMost(max: number, amount: number, complaint: string, unit = ""): number {
  if (amount > max) throw new TypeError(`${complaint} (max ${max}${unit})`);
  return amount;
}

function checkReadKey(key: ByteText): void {
  atMost(MAX_READ_KEY_BYTES, key.length, "Key too large for read", " bytes");
}

export function checkRead(ranges: ReadRange[]): void {
  atMost(limits.MAX_READ_RANGES, ranges.length, "Too many ranges");
  let entries = 0;
  for (const { start, end, limit } of ranges) {
    checkReadKey(start);
    checkReadKey(end);
    if (!(limit > 0)) throw new TypeError("limit must be greater than 0");
    entries += limit;
  }
  atMost(limits.MAX_READ_ENTRIES, entries, "Too many entries");
}

export function checkWatch(keys: ByteText[]): void {
  atMost(limits.MAX_READ_RANGES, keys.length, "Too many keys");
  keys.forEach(checkReadKey);
}

export function checkCommit(
  { checks, mutations, enqueues }: Commit,
  mostChecks: number = limits.MAX_CHECKS,
): void {
  atMost(mostChecks, checks.length, "Too many checks");
  atMost(limits.MAX_MUTATIONS, mutations.length + enqueues.length, "Too many mutations");
  let [bytes, keyBytes] = [0, 0];
  for (const { key } of checks) bytes += sizeOfKey(key);
  for (const mutation of mutations) {
    bytes += sizeOfKey(mutation.key);
    if (mutation.type === "delete") continue;
    const { expireIn } = mutation as { expireIn?: number };
    if (expireIn && Date.now() + expireIn > LAST_DATE) {
      throw new TypeError(`Invalid mutation: expireIn is too large: ${expireIn}`);
    }
    keyBytes += mutation.key.length;
    bytes += mutation.key.length +
      atMost(limits.MAX_VALUE_BYTES, mutation.value.data.length, "Value too large", " bytes");
  }
  for (const { payload, backoffSchedule = [], keysIfUndelivered } of enqueues) {
    bytes += 4 * backoffSchedule.length +
      atMost(limits.MAX_VALUE_BYTES, payload.length, "enqueue payload too large", " bytes");
    // Deno would find out only when it is too late to tell anyone.
    keysIfUndelivered.forEach(sizeOfKey);
  }
  atMost(limits.MAX_COMMIT_BYTES, bytes, "Total mutation size too large", " bytes");
  atMost(limits.MAX_COMMIT_KEY_BYTES, keyBytes, "Total key size too large", " bytes");
}

function sizeOfKey(key: ByteText): number {
  if (key === "") throw new TypeError("key cannot be empty");
  return atMost(limits.MAX_KEY_BYTES, key.length, "Key too large for write", " bytes");
}

export function checkDelay(delay: number): void {
  if (delay < 0) throw new TypeError(`Delay must be >= 0: received ${delay}`);
  if (delay > limits.MAX_QUEUE_DELAY_MS) {
    throw new TypeError(`Delay cannot be greater than 30 days: received ${delay}`);
  }
  if (typeof delay !== "number" || Number.isNaN(delay)) throw new TypeError("Delay cannot be NaN");
}

export function checkBackoffSchedule(schedule: number[]): void {
  if (schedule.length > limits.MAX_BACKOFF_STEPS) {
    throw new TypeError(
      `Invalid backoffSchedule, max ${limits.MAX_BACKOFF_STEPS} intervals allowed`,
    );
  }
  const bad = schedule.findIndex((ms) =>
    typeof ms !== "number" || !(ms >= 0 && ms <= limits.MAX_BACKOFF_MS)
  );
  if (bad >= 0) throw new TypeError(`Invalid backoffSchedule, interval at index ${bad} is invalid`);
}

export function checkExpireIn(expireIn: number | undefined): void {
  if (expireIn === undefined) return;
  if (!Number.isInteger(expireIn) || expireIn < 0) {
    throw new TypeError(`expireIn must be a non-negative integer: received ${expireIn}`);
  }
}
