// The bytes that V8 writes for a value depend on how it happens to be held. An array that was
// cloned or mapped may be written with every index, and whole numbers as doubles. So a value that
// came out of a store can be several times too large to go into one.
import { isObject, isPlainObject } from "../../../core/arguments.ts";

/**
 * An equal value, held so that V8 writes it in the fewest bytes. Failing that, `value` itself.
 * Hand it straight to V8: even reading an array can change how it is held. `keep` gives what stands
 * for an object that is no array, Map, Set or plain object.
 */
export function compact(value: unknown, keep = (object: object): object => object): unknown {
  const copies = new Map<object, object>();
  const copyOf = (member: unknown): unknown => {
    if (typeof member === "number") return Object.is(member | 0, member) ? member | 0 : member;
    if (!isObject(member)) return member;
    if (!copies.has(member)) copies.set(member, emptyLike(member) ?? keep(member));
    return copies.get(member);
  };
  const root = copyOf(value);
  // The loop also visits the copies that it adds.
  for (const [original, copy] of copies) {
    if (original instanceof Map) {
      original.forEach((member, key) => (copy as typeof original).set(copyOf(key), copyOf(member)));
    } else if (original instanceof Set) {
      original.forEach((member) => (copy as typeof original).add(copyOf(member)));
    } else if (!Array.isArray(original) && !isPlainObject(original)) {
      if (holdsObjects(original)) return value;
    } else {
      // An assignment would make each copy as wasteful as the worst that it has met.
      for (const [name, member] of Object.entries(original)) {
        const field = {
          value: copyOf(member),
          enumerable: true,
          writable: true,
          configurable: true,
        };
        Object.defineProperty(copy, name, field);
      }
      if (Array.isArray(original)) Reflect.set(copy, "length", original.length);
    }
  }
  return root;
}

/** One that holds each member as it is given, which a literal may not. */
function emptyLike(object: object): object | undefined {
  if (object instanceof Map) return new Map();
  if (object instanceof Set) return new Set();
  if (!Array.isArray(object)) return isPlainObject(object) ? Object.create(null) : undefined;
  const array = JSON.parse("[null]");
  Reflect.set(array, "length", 0);
  return array;
}

/** Those might be held elsewhere in the value too, and would be parted from their copies. */
function holdsObjects(object: object): boolean {
  return !ArrayBuffer.isView(object) &&
    [...Object.values(object), (object as Error).cause].some(isObject);
}
