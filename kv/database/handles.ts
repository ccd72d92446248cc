// What kvkit knows about its own handles. It is kept by identity, and not in a property, so that a
// Proxy or another wrapper around a handle is never bypassed.
import type { Backend } from "./backend.ts";
import type { Workers } from "./workers.ts";

export const backends: WeakMap<Deno.Kv, Backend> = new WeakMap();
/** It lacks a store whose queue only Deno can reach. */
export const queueWorkers: WeakMap<Deno.Kv, Workers> = new WeakMap();

export function workersOf(kv: Deno.Kv): Workers {
  const workers = queueWorkers.get(kv);
  if (workers) return workers;
  throw new TypeError(
    "The queue of this store is out of reach. Use a handle from kvkit's openKv itself: " +
      "Deno.openKv, a wrapper, the default store and a remote show no messages.",
  );
}
