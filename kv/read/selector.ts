import { checkFields, checkSource, isPlainObject } from "../../core/arguments.ts";
import { encodeKey } from "../codec/encode_key.ts";

/** The three forms of `Deno.KvListSelector` as one shape. */
export interface Selector {
  prefix?: Deno.KvKey;
  start?: Deno.KvKey;
  end?: Deno.KvKey;
}

/** Stricter than `kv.list`, which reads `{ prefix: "" }` as the whole store. */
export function checkSelector(selector: Deno.KvListSelector): void {
  if (!isPlainObject(selector as unknown)) {
    throw new TypeError("A selector is { prefix }, with start or end if needed, or { start, end }");
  }
  checkFields(selector, ["prefix", "start", "end"], "selector field");
  const { prefix, start, end } = selector as Selector;
  const [within, from, to] = [prefix, start, end]
    .map((key) => key === undefined ? undefined : encodeKey(key));
  if ((within === undefined) !== (from !== undefined && to !== undefined)) {
    throw new TypeError("A selector needs prefix, with at most one of start and end, or both");
  }
  if (within === undefined) {
    if (from! > to!) throw new TypeError("The selector's start comes after its end");
    return;
  }
  const bound = from ?? to;
  if (bound !== undefined && !(bound > within && bound < `${within}\xff`)) {
    throw new TypeError("The selector's start or end lies outside its prefix");
  }
}

/** A test of whether `selector` covers an encoded key. */
export function coverage({ prefix, start, end }: Selector): (encodedKey: string) => boolean {
  const from = start ? encodeKey(start) : `${encodeKey(prefix!)}\0`;
  const to = end ? encodeKey(end) : `${encodeKey(prefix!)}\xff`;
  return (encodedKey) => encodedKey >= from && encodedKey < to;
}

/** Refuses one key in the place of a list of keys. */
export function checkKeys(keys: unknown): void {
  checkSource(keys, "keys");
  if (Array.isArray(keys) && keys.length > 0 && !keys.some(Array.isArray)) {
    throw new TypeError('Expected a list of keys, such as [["user", 1]], not a single key');
  }
}
