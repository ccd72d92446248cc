import { isPlainObject } from "../arguments.ts";

const DEEPEST = 4;

/**
 * Advice for a document such as {"users":[…]}, which is how many programs save their records. It is
 * empty unless an array in `json` begins with an object that `isRecord`.
 */
export function adviceOnArray(json: unknown, isRecord: (first: object) => boolean): string {
  const path = findArray(json, isRecord, DEEPEST);
  return path ? `, but an array in it holds records: load the array at ${path}` : "";
}

function findArray(json: unknown, isRecord: (first: object) => boolean, depth: number): string {
  if (depth === 0 || !isPlainObject(json)) return "";
  for (const [name, member] of Object.entries(json)) {
    // A name that is no plain word may be somebody's data, which no message quotes.
    const step = /^[\p{L}\p{N}_-]{1,40}$/u.test(name) ? name : "NAME";
    if (Array.isArray(member) && isPlainObject(member[0]) && isRecord(member[0])) return step;
    const below = findArray(member, isRecord, depth - 1);
    if (below) return `${step}.${below}`;
  }
  return "";
}
