// A generator may refill one buffer, object or key array for every entry. `kv.set` reads its
// arguments at once, but a batch waits, so it must hold copies.
import { isObject } from "../../../core/arguments.ts";
import { compact } from "./compact.ts";
import { KvU64 } from "./built_ins.ts";
import { checkMembers } from "./value.ts";

export function copyKey(key: Deno.KvKey): Deno.KvKey {
  if (!Array.isArray(key)) return key;
  // `map` would lose the sign of a NaN, which is part of the key.
  const copy = key.slice();
  for (let index = 0; index < key.length; index++) {
    if (key[index] instanceof Uint8Array) copy[index] = new Uint8Array(key[index]);
  }
  return copy;
}

export function copyValue(value: unknown): unknown {
  if (!isObject(value) || value instanceof KvU64) return value;
  if (value instanceof Uint8Array) return new Uint8Array(value);
  try {
    const flat = Object.getPrototypeOf(value) === Object.prototype &&
      !Object.values(value).some(isObject);
    if (flat) return { ...value };
    return cloneOf(value) ?? compact(value, (member) => cloneOf(member) ?? member);
  } catch {
    // The store says why it cannot take this value.
    return value;
  }
}

/** Nothing if it holds what only the store can judge: a clone would turn a URL into `{}`. */
function cloneOf(object: object): object | undefined {
  try {
    checkMembers(object);
    return structuredClone(object);
  } catch {
    return undefined;
  }
}
