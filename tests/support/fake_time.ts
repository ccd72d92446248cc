/**
 * Replaces the global timers and clocks, as the fake timers of test libraries do. Time stands still
 * until `tick`. It imports nothing, so that it can be installed before kvkit loads.
 */
export function fakeTime() {
  const real = { setTimeout, setInterval, clearTimeout, clearInterval, performance };
  const realNow = Date.now;
  const start = Date.now();
  const timers = new Map<unknown, { at: number; every?: number; run(): void }>();
  let elapsed = 0;
  const add = (repeats: boolean) => (run: (...args: unknown[]) => void, ms = 0, ...args: []) => {
    const handle = { ref: () => handle, unref: () => handle };
    const every = repeats ? Math.max(1, ms) : undefined;
    timers.set(handle, { at: elapsed + ms, every, run: () => run(...args) });
    return handle;
  };
  const clear = (handle: unknown) => void timers.delete(handle);
  Object.assign(globalThis, {
    setTimeout: add(false),
    setInterval: add(true),
    clearTimeout: clear,
    clearInterval: clear,
    performance: { now: () => elapsed },
  });
  Date.now = () => start + elapsed;

  function tick(ms: number) {
    elapsed += ms;
    for (const [handle, timer] of timers) {
      while (timers.has(handle) && timer.at <= elapsed) {
        if (timer.every) timer.at += timer.every;
        else timers.delete(handle);
        timer.run();
      }
    }
  }

  return {
    /** Moves the clock by a minute at once, and again in each real millisecond, until `work` ends. */
    async racing<Result>(work: Promise<Result>): Promise<Result> {
      const mover = real.setInterval.call(globalThis, () => tick(60_000), 1);
      try {
        for (let turn = 0; turn < 20; turn++) await Promise.resolve(tick(60_000));
        return await work;
      } finally {
        real.clearInterval.call(globalThis, mover);
      }
    },
    [Symbol.dispose]() {
      Object.assign(globalThis, real);
      Date.now = realNow;
    },
  };
}
