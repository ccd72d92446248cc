// Timers and a clock that run on real time, even while a test has replaced the global ones with
// fakes. A test that moves its clock by a minute has not given the server a minute to answer.

export type Timer = ReturnType<typeof setTimeout>;

/** Timers overflow beyond this, and fire at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

// The globals are kept as this module loads. If they are fakes by then, Node's modules still have
// the real ones, but take too long to load for every program.
const isFake = setTimeout.name !== "setTimeout";
const { setTimeout: once, setInterval: every, clearTimeout: clear } = isFake
  ? globalThis.process.getBuiltinModule("node:timers") as unknown as typeof globalThis
  : globalThis;
const clock = isFake
  ? globalThis.process.getBuiltinModule("node:perf_hooks").performance
  : performance;

/** `setTimeout`, on real time. */
export function startTimer(run: () => void, ms: number): Timer {
  return once(run, Math.min(ms, LONGEST_TIMER_MS));
}

/** `setInterval`, on real time. */
export function startInterval(run: () => void, ms: number): Timer {
  return every(run, Math.min(ms, LONGEST_TIMER_MS));
}

/** Stops a timer or an interval of this module. */
export function stopTimer(timer: Timer | undefined): void {
  if (timer !== undefined) clear(timer);
}

/** `performance.now()`, on real time. Use it, and never `Date.now()`, to measure a wait. */
export const monotonicNow: () => number = clock.now.bind(clock);
