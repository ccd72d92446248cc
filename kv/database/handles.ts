// What kvkit knows about its own handles. It is kept by identity, and not in a property, so that a
// Proxy or another wrapper around a handle is never bypassed.
import type { Backend } from "./backend.ts";

export const backends: WeakMap<Deno.Kv, Backend> = new WeakMap();
