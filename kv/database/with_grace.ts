import { unlessAborted } from "../../core/promises.ts";
import { waitAtMost } from "../../core/timers.ts";

const GRACE_MS = 1000;

/**
 * Waits for `work`, which is to end with `signal`, and gives undefined if it has not a moment later.
 * A request to a server that is gone cannot be taken back, and may wait for ever.
 */
export function withGrace<Result>(
  work: Promise<Result>,
  signal: AbortSignal,
): Promise<Result | void> {
  return unlessAborted(work, signal).catch(() => waitAtMost(GRACE_MS, work));
}
