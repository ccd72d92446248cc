// Deno 2.5's `isDeepStrictEqual` overlooks an error's cause, and takes any two CryptoKeys for equal.
import { isObject, isPlainObject } from "../../../core/arguments.ts";
import { toByteText } from "../../database/codec/byte_text.ts";

type Pair = [unknown, unknown];

const BOXES = [Date, Number, String, Boolean, BigInt];

/**
 * Whether two stored values have the same content. The order of an object's fields, and of a Map's
 * or a Set's members, does not count, nor whether an object is held twice or has a twin.
 */
export function sameValue(a: unknown, b: unknown): boolean {
  return Object.is(a, b) || haveIdenticalFields(a, b) || new Comparison().holds([[a, b]]);
}

/** Settles the usual case, two flat records, without the bookkeeping. */
function haveIdenticalFields(a: unknown, b: unknown): boolean {
  if (!isPlainObject(a) || !isPlainObject(b)) return false;
  const [mine, theirs] = [Object.keys(a), Object.keys(b)];
  return mine.length === theirs.length &&
    mine.every((name, index) => name === theirs[index] && Object.is(a[name], b[name]));
}

class Comparison {
  /** Pairs that are equal unless something inside them differs. This is what ends a cycle. */
  readonly #assumed = new Map<object, Set<object>>();
  readonly #trail: [object, object][] = [];

  /** Whether the two of each pair are the same. If not, it assumes no more than before. */
  holds(pending: Pair[]): boolean {
    const before = this.#trail.length;
    for (let pair; (pair = pending.pop());) {
      if (this.#matches(pair[0], pair[1], pending)) continue;
      for (const [a, b] of this.#trail.splice(before)) this.#assumed.get(a)!.delete(b);
      return false;
    }
    return true;
  }

  /** Compares the two themselves, and leaves their members in `pending`. */
  #matches(a: unknown, b: unknown, pending: Pair[]): boolean {
    if (!isObject(a) || !isObject(b)) return Object.is(a, b);
    if (Object.getPrototypeOf(a) !== Object.getPrototypeOf(b)) return false;
    if (this.#assumed.get(a)?.has(b)) return true;
    this.#assumed.set(a, (this.#assumed.get(a) ?? new Set()).add(b));
    this.#trail.push([a, b]);
    if (a instanceof Map || a instanceof Set) return this.#sameMembers(a, b as typeof a, pending);
    const [mine, theirs] = [contentOf(a), contentOf(b)];
    const names = Object.keys(mine);
    for (const name of names) {
      if (!Object.hasOwn(theirs, name)) return false;
      pending.push([Reflect.get(mine, name), Reflect.get(theirs, name)]);
    }
    return names.length === Object.keys(theirs).length &&
      (!Array.isArray(a) || a.length === (b as unknown[]).length);
  }

  #sameMembers<Members extends Map<unknown, unknown> | Set<unknown>>(
    a: Members,
    b: Members,
    pending: Pair[],
  ): boolean {
    if (a.size !== b.size) return false;
    const unmatched = [...b.entries()].filter(([key]) => isObject(key));
    for (const [key, value] of a.entries()) {
      if (isObject(key)) {
        const twin = unmatched.findIndex((other) =>
          this.holds([[key, other[0]], [value, other[1]]])
        );
        if (twin < 0) return false;
        unmatched.splice(twin, 1);
      } else if (!b.has(key)) return false;
      else if (b instanceof Map) pending.push([value, b.get(key)]);
    }
    return true;
  }
}

/** An object whose own fields are all that counts in `value`. */
function contentOf(value: object): object {
  if (isPlainObject(value) || Array.isArray(value)) return value;
  if (value instanceof ArrayBuffer) return [toByteText(new Uint8Array(value))];
  if (ArrayBuffer.isView(value)) {
    return [toByteText(new Uint8Array(value.buffer, value.byteOffset, value.byteLength))];
  }
  if (BOXES.some((Box) => value instanceof Box)) return [value.valueOf()];
  if (value instanceof RegExp) return [String(value)];
  if (value instanceof Error) return [value.name, value.message, value.cause];
  if (value instanceof CryptoKey) {
    const { KeyObject } = globalThis.process.getBuiltinModule("node:crypto");
    const [key, { type, extractable, algorithm, usages }] = [KeyObject.from(value), value];
    const der = { format: "der", type: type === "public" ? "spki" : "pkcs8" } as const;
    return [extractable, algorithm, usages, type === "secret" ? key.export() : key.export(der)];
  }
  // Its content is out of reach, so it equals no other.
  return value instanceof Blob ? [Symbol()] : value;
}
