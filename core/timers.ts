// Timers and a clock that run on real time, even while a test has replaced the global ones with
// fakes. A test that moves its clock by a minute has not given the server a minute to answer.

export type Timer = ReturnType<typeof setTimeout>;

/** Timers overflow beyond this, and fire at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

type Timers = Pick<typeof globalThis, "setTimeout" | "setInterval" | "clearTimeout">;

// The globals are kept as this module loads, by their descriptors: Deno loads the timers when one is
// first read, which takes 5 ms. If they are fakes by then, Node's modules still have the real ones.
const kept = {} as Timers;
for (const name of ["setTimeout", "setInterval", "clearTimeout"]) {
  Object.defineProperty(kept, name, Object.getOwnPropertyDescriptor(globalThis, name)!);
}
const { value: current } = Object.getOwnPropertyDescriptor(kept, "setTimeout")!;
const isFake = current !== undefined && current.name !== "setTimeout";
const timers = isFake
  ? globalThis.process.getBuiltinModule("node:timers") as unknown as Timers
  : kept;
const clock = isFake
  ? globalThis.process.getBuiltinModule("node:perf_hooks").performance
  : performance;

/** `setTimeout`, on real time. */
export function startTimer(run: () => void, ms: number): Timer {
  return timers.setTimeout.call(globalThis, run, Math.min(ms, LONGEST_TIMER_MS));
}

/** `setInterval`, on real time. */
export function startInterval(run: () => void, ms: number): Timer {
  return timers.setInterval.call(globalThis, run, Math.min(ms, LONGEST_TIMER_MS));
}

/** Stops a timer or an interval of this module. */
export function stopTimer(timer: Timer | undefined): void {
  if (timer !== undefined) timers.clearTimeout.call(globalThis, timer);
}

/** `performance.now()`, on real time. Use it, and never `Date.now()`, to measure a wait. */
export const monotonicNow: () => number = clock.now.bind(clock);
