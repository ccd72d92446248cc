import { startTimer, stopTimer, type Timer } from "../../core/timers.ts";

const GRACE_MS = 1000;

/**
 * Waits for `work`, which is to end with `signal`, and gives undefined if it has not a moment later.
 * A request to a server that is gone cannot be taken back, and may wait for ever.
 */
export async function withGrace<Result>(
  work: Promise<Result>,
  signal: AbortSignal,
): Promise<Result | undefined> {
  const { promise: overdue, resolve } = Promise.withResolvers<undefined>();
  let timer: Timer | undefined;
  const start = () => timer = startTimer(() => resolve(undefined), GRACE_MS);
  if (signal.aborted) start();
  signal.addEventListener("abort", start);
  try {
    return await Promise.race([work, overdue]);
  } finally {
    signal.removeEventListener("abort", start);
    stopTimer(timer);
  }
}
