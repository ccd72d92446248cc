import { isObject } from "../../core/arguments.ts";

const NOT_ASCII = /[^\0-\x7f]/;
/** Past this many objects, a value may have a cycle, and each is looked at only once. */
const UNTRACKED_OBJECTS = 200;

export type TextTest = (text: string) => boolean;

/** The one spelling of texts that differ only in letter case, or in how accents are encoded. */
export function foldCase(text: string): string {
  // Lower case makes ẞ into ß, which upper case makes SS. It also makes İ an i with a second dot.
  return text.toLowerCase().replaceAll("i\u0307", "i").toUpperCase().normalize();
}

/** Tells whether a text contains `wanted`, in any letter case. */
export function containing(wanted: string): TextTest {
  const folded = foldCase(wanted);
  // For ASCII, a pattern gives the same answer without making a copy of each text.
  const pattern = new RegExp(folded.replace(/[^\w\x80-\uffff]/g, "\\$&"), "i");
  return (text) => NOT_ASCII.test(text) ? foldCase(text).includes(folded) : pattern.test(text);
}

/** Whether any string in `value` passes, at any depth. The names of an object's fields do not count. */
export function hasText(value: unknown, test: TextTest): boolean {
  if (!isObject(value)) return typeof value === "string" && test(value);
  const waiting = [value];
  let seen: Set<object> | undefined;
  for (let visits = 0, holder; (holder = waiting.pop()); visits++) {
    if (visits === UNTRACKED_OBJECTS) seen = new Set();
    if (seen && seen.size === seen.add(holder).size) continue;
    for (const member of membersOf(holder)) {
      if (isObject(member)) waiting.push(member);
      else if (typeof member === "string" && test(member)) return true;
    }
  }
  return false;
}

function membersOf(holder: object): unknown[] {
  if (holder.constructor === Object) return Object.values(holder);
  if (holder instanceof Map || holder instanceof Set) return [...holder];
  if (holder instanceof Error) return [holder.message, holder.cause];
  if (holder instanceof String || holder instanceof RegExp) return [String(holder)];
  return ArrayBuffer.isView(holder) ? [] : Object.values(holder);
}
