import { activeCalls } from "./telemetry/otel.ts";
import { monotonicNow, pause } from "./timers.ts";

const FIRST_MS = 50;
const LONGEST_MS = 2000;

/**
 * Milliseconds to wait before retry number `attempt`, counted from 1. The wait doubles up to two
 * seconds, and half of it is random so that clients that failed together do not return together.
 */
export function backoff(attempt: number): number {
  const ceiling = Math.min(LONGEST_MS, FIRST_MS * 2 ** (attempt - 1));
  return Math.round(ceiling / 2 + Math.random() * ceiling / 2);
}

/** A tenth of {@linkcode backoff}, for a lock or a conflict, which passes sooner than an outage. */
export function shortBackoff(attempt: number): number {
  return backoff(attempt) / 10;
}

export interface RetryPolicy {
  /** Whether another try may help. An error that it turns down is thrown as it is. */
  when(error: unknown, tries: number): boolean;
  /** The most tries in all. */
  tries?: number;
  /** A try that fails this long after the first failure is the last. */
  forMs?: number;
  /** Cuts a pause short, and no try follows. */
  signal?: AbortSignal;
  /** Milliseconds to pause after try number `tries`. By default, {@linkcode backoff}. */
  waitMs?(tries: number): number;
  /** What to throw when `tries`, `forMs` or `signal` ends the tries. By default, the last error. */
  giveUp?(error: unknown): unknown;
}

/** Calls `attempt`, with the try's number from 1, until it succeeds or `policy` allows no more. */
export async function retry<Result>(
  attempt: (tries: number) => Result | Promise<Result>,
  policy: RetryPolicy,
): Promise<Result> {
  let deadline: number | undefined;
  for (let tries = 1;; tries++) {
    try {
      return await attempt(tries);
    } catch (error) {
      if (!policy.when(error, tries)) throw error;
      const { tries: most = Infinity, forMs = Infinity, signal, waitMs = backoff, giveUp } = policy;
      deadline ??= monotonicNow() + forMs;
      const isLast = tries >= most || monotonicNow() >= deadline;
      if (!isLast) await pause(waitMs(tries), signal);
      if (isLast || signal?.aborted) throw giveUp ? giveUp(error) : error;
      for (const call of activeCalls()) call.retried(error);
    }
  }
}
