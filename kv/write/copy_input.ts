// A generator may refill one buffer, object or key array for every entry. `kv.set` reads its
// arguments at once, but a batch waits, so it must hold copies.
import type { Source } from "../../core/bulk/types.ts";
import { KvU64 } from "../codec/kv_u64.ts";

/** Whether `source` runs the caller's code between items. */
export function isLazy(source: Source<unknown>): boolean {
  return !(Array.isArray(source) || source instanceof Map || source instanceof Set);
}

export function snapshotKey(key: Deno.KvKey): Deno.KvKey {
  if (!Array.isArray(key)) return key;
  // `map` would lose the sign of a NaN, which is part of the key.
  const copy = key.slice();
  for (let index = 0; index < key.length; index++) {
    if (key[index] instanceof Uint8Array) copy[index] = new Uint8Array(key[index]);
  }
  return copy;
}

export function snapshotValue(value: unknown): unknown {
  if (!isObject(value) || value instanceof KvU64) return value;
  if (value instanceof Uint8Array) return new Uint8Array(value);
  try {
    const flat = Object.getPrototypeOf(value) === Object.prototype &&
      !Object.values(value).some(isObject);
    return flat ? { ...value } : structuredClone(value);
  } catch {
    // The store says why it cannot take this value.
    return value;
  }
}

function isObject(value: unknown): value is object {
  return typeof value === "object" && value !== null;
}
