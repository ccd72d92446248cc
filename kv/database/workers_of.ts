import type { Workers } from "./workers.ts";

/** A property, so that a wrapper that forwards to a handle has its queue too. */
const WORKERS = Symbol("kvkit.workers");

export function setWorkers(kv: Deno.Kv, workers: Workers | undefined): void {
  Object.defineProperty(kv, WORKERS, { value: workers, configurable: true });
}

/** Nothing for a store whose queue only Deno can reach. */
export function findWorkers(kv: Deno.Kv): Workers | undefined {
  return (kv as { [WORKERS]?: Workers })[WORKERS];
}

export function workersOf(kv: Deno.Kv): Workers {
  const workers = findWorkers(kv);
  if (workers) return workers;
  throw new TypeError(
    "The queue of this store is out of reach. Use kvkit's openKv with the path of a file, or with " +
      'a server: Deno.openKv, ":memory:", the default store and a remote show no messages.',
  );
}
