// Encoders: each checks part of a method's parameters and gives arguments, or throws a TypeError.
import { flag, type Option, plainObject } from "../../../core/option_words.ts";
import type { Fields, OneOrMany } from "../../types.ts";

/** Items given one by one, in arrays, or both. There must be at least one. */
export function items(...lists: OneOrMany<unknown>[]): unknown[] {
  return flatten(lists);
}

/** A key, then at least one item. */
export function keyAndItems(key: string, ...lists: OneOrMany<unknown>[]): unknown[] {
  return [key, ...flatten(lists)];
}

/** At least one item, after their number. */
export function counted(list: OneOrMany<unknown>): unknown[] {
  const all = flatten([list]);
  return [all.length, ...all];
}

/** A key, and a count if there is one. */
export function keyAndCount(key: string, count?: number): unknown[] {
  return count === undefined ? [key] : [key, count];
}

/** An object's names and values, in turn, without the undefined ones. One pair must be left. */
export function pairs(fields: Fields): unknown[] {
  const entries = Object.entries(plainObject(fields, "the names and values"));
  if (entries.length === 0) throw new TypeError("the object of names and values is empty");
  const defined = entries.filter(([, value]) => value !== undefined);
  // With none left, the first undefined is refused as any other would be, with its position.
  return (defined.length > 0 ? defined : entries).flat();
}

function flatten(lists: OneOrMany<unknown>[]): unknown[] {
  const all: unknown[] = [];
  // Array.flat would drop the holes of a sparse array, and shift what follows them.
  for (const list of lists) {
    if (Array.isArray(list)) { for (const item of list) all.push(item); }
    else all.push(list);
  }
  if (all.length === 0) throw new TypeError("the list is empty; give at least one item");
  return all;
}

export const GT_LT: Record<string, Option> = { gt: flag("GT"), lt: flag("LT") };
