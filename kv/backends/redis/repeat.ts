import { backoff } from "../../../core/retry.ts";
import { kindOf } from "../../../core/failure.ts";
import { pause } from "../../../core/timers.ts";
import { activeCalls } from "../../../core/telemetry/otel.ts";
import type { RedisStore } from "../../../redis/store.ts";
import { CLOCK } from "./durability/clock.ts";

/**
 * Limits on retries. Within one try, the client's own options decide how long it waits to connect.
 */
const MOST_TRIES = 12;
export const LONGEST_TRYING_MS = 30_000;

/** One try. `isRepeat` says that an earlier one may have run. None starts after `deadline`. */
export type Attempt<Reply> = (isRepeat: boolean, deadline: number) => Promise<Reply>;

/**
 * Tries again while a reply is lost or the primary moves, but at most once more after `stop` has
 * aborted. If it fails after a try that may have run, `unknown` makes the error.
 */
export async function repeat<Reply>(
  store: RedisStore,
  attempt: Attempt<Reply>,
  unknown: (cause: Error) => Error,
  stop?: AbortSignal,
): Promise<Reply> {
  const deadline = CLOCK.now() + LONGEST_TRYING_MS;
  let mayHaveRun = false;
  for (let tries = 1;; tries++) {
    try {
      return await attempt(mayHaveRun, deadline);
    } catch (cause) {
      const kind = store.leaveReplica?.(cause as Error) ? "moving" : kindOf(cause);
      mayHaveRun ||= kind === "outcome-unknown";
      const goesOn = (kind === "outcome-unknown" || kind === "moving") &&
        tries < (stop?.aborted ? 2 : MOST_TRIES);
      if (goesOn && tries > 1) await pause(backoff(tries), stop);
      // The clock is read after the pause, since the write's receipt may expire while a process is
      // suspended.
      if (!goesOn || CLOCK.now() >= deadline) throw mayHaveRun ? unknown(cause as Error) : cause;
      for (const call of activeCalls()) call.retried(cause);
    }
  }
}

/** The `unknown` for a script that does no harm if it runs again. */
export function unanswered(cause: Error): Error {
  return new Error(`The server did not answer: ${cause.message}`, { cause });
}
