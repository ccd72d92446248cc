import { startTimer, stopTimer } from "./timers.ts";

/** Waits `ms` of real time, or until `signal` aborts. */
export function pause(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const end = () => {
      stopTimer(timer);
      signal?.removeEventListener("abort", end);
      resolve();
    };
    const timer = startTimer(end, ms);
    signal?.addEventListener("abort", end);
  });
}
