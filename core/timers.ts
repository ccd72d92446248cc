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
const timers = isFake ? builtIn("node:timers") as Timers : kept;
const clock = (isFake ? builtIn("node:perf_hooks") as typeof globalThis : globalThis).performance;

/** `setTimeout`, on real time. */
export function startTimer(run: () => void, ms: number): Timer {
  return start("setTimeout", run, ms);
}

/** `setInterval`, on real time. */
export function startInterval(run: () => void, ms: number): Timer {
  return start("setInterval", run, ms);
}

/** Stops a timer or an interval of this module. */
export function stopTimer(timer: Timer | undefined): void {
  const handle = timer as { close?(): void } | undefined;
  if (handle?.close) handle.close();
  else if (timer !== undefined) timers.clearTimeout.call(globalThis, timer);
}

/**
 * Lets the process exit before `timer` fires. Where a timer is an object, as on Deno 2.9,
 * `Deno.unrefTimer(Number(timer))` does nothing.
 */
export function unrefTimer(timer: Timer | null | undefined): void {
  const handle = timer as number | { unref(): void } | null | undefined;
  if (typeof handle === "number") Deno.unrefTimer(handle);
  else handle?.unref();
}

function start(name: "setTimeout" | "setInterval", run: () => void, ms: number): Timer {
  // Outside this range, Deno prints a warning.
  ms = Math.min(Math.max(ms, 0), LONGEST_TIMER_MS);
  const timer: unknown = Reflect.apply(timers[name], globalThis, [run, ms]);
  // The mock of node:test takes over inside even the real functions, but not in their class.
  const Timeout = (isFake || globalThis[name] !== timers[name]) && findTimeoutClass();
  if (!Timeout || timer instanceof Timeout) return timer as Timer;
  (name === "setTimeout" ? clearTimeout : clearInterval)(timer as Timer);
  return new Timeout(run, ms, undefined, name === "setInterval", true) as Timer;
}

type TimeoutClass = new (
  run: () => void,
  ms: number,
  args: undefined,
  repeats: boolean,
  keepsProcess: boolean,
) => unknown;

let timeoutClass: TimeoutClass | false | undefined;

/** No module exports it, but a socket's timer is one. Deno 2.5 has neither it nor that mock. */
function findTimeoutClass(): TimeoutClass | false {
  if (timeoutClass !== undefined) return timeoutClass;
  const socket = new (builtIn("node:net") as { Socket: SocketClass }).Socket();
  socket.setTimeout(1000);
  const timer = Reflect.ownKeys(socket).map((key) => Reflect.get(socket, key))
    .find((value) => value?.constructor?.name === "Timeout" && value.close);
  socket.setTimeout(0);
  return timeoutClass = timer?.constructor ?? false;
}

type SocketClass = new () => { setTimeout(ms: number): void };

function builtIn(name: string): unknown {
  return Reflect.get(globalThis, "process").getBuiltinModule(name);
}

/** `performance.now()`, on real time. Use it, and never `Date.now()`, to measure a wait. */
export const monotonicNow: () => number = clock.now.bind(clock);

/**
 * Waits `ms` of real time, or until `signal` aborts. Meanwhile `wakers` holds a function that ends
 * the wait. Without `ms` there is no timer, and so nothing keeps the process alive.
 */
export function pause(ms?: number, signal?: AbortSignal, wakers?: Set<() => void>): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const end = () => {
      stopTimer(timer);
      signal?.removeEventListener("abort", end);
      wakers?.delete(end);
      resolve();
    };
    const timer = ms === undefined ? undefined : startTimer(end, ms);
    signal?.addEventListener("abort", end);
    wakers?.add(end);
  });
}

/** Gives up waiting for `work` after `ms`, and then gives undefined. */
export function waitAtMost<Result>(ms: number, work: Promise<Result>): Promise<Result | void> {
  const done = new AbortController();
  return Promise.race([work, pause(ms, done.signal)]).finally(() => done.abort());
}
