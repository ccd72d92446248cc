import { checkFields, checkSource, isPlainObject } from "../../../core/arguments.ts";
import { encodeKey } from "../../database/codec/encode_key.ts";
import type { ByteText, KeyRange } from "../../database/codec/stored.ts";
import type { KeyPattern } from "./key_pattern.ts";

/**
 * A selector of `kv.list`, or a prefix that with `inclusive` also matches the key that equals it.
 * `match` is such a prefix in which "*" stands for any one part, and must be the only selector.
 */
export type KvSelector =
  | Deno.KvListSelector
  | { prefix: Deno.KvKey; inclusive: boolean }
  | { match: Deno.KvKey };

/** One selector, or a list of them, which may overlap. */
export type KvSelectors = KvSelector | readonly KvSelector[];

/** The three forms of `Deno.KvListSelector` as one shape. */
export interface Selector {
  prefix?: Deno.KvKey;
  start?: Deno.KvKey;
  end?: Deno.KvKey;
  /** Keys below this do not match. No `start` can stand for "after everything in a prefix". */
  floor?: ByteText;
  /** Only the keys of the range that match this. */
  pattern?: KeyPattern;
}

/** Stricter than `kv.list`, which reads `{ prefix: "" }` as the whole store. */
export function checkSelector(selector: KvSelector): void {
  if (!isPlainObject(selector as unknown)) {
    throw new TypeError("A selector is { prefix }, with start or end if needed, or { start, end }");
  }
  if ("match" in selector) {
    checkFields(selector, ["match"], "field beside match:");
    return void encodeKey(selector.match);
  }
  checkFields(selector, ["prefix", "start", "end", "inclusive"], "selector field");
  const { prefix, start, end, inclusive } = selector as Selector & { inclusive?: unknown };
  const [within, from, to] = [prefix, start, end]
    .map((key) => key === undefined ? undefined : encodeKey(key));
  if ((within === undefined) !== (from !== undefined && to !== undefined)) {
    throw new TypeError("A selector needs prefix, with at most one of start and end, or both");
  }
  const bound = from ?? to;
  if (inclusive !== undefined && (typeof inclusive !== "boolean" || bound !== undefined)) {
    throw new TypeError("A selector's inclusive is true or false, and goes with prefix alone");
  }
  if (within === undefined) {
    if (from! > to!) throw new TypeError("The selector's start comes after its end");
  } else if (bound !== undefined && !(bound > within && bound < `${within}\xff`)) {
    throw new TypeError("The selector's start or end lies outside its prefix");
  }
}

/** The encoded keys that `selector` matches, and with a pattern those between them. */
export function rangeOf({ prefix, start, end, floor = "" }: Selector): KeyRange {
  const from = encodeKey(start ?? firstUnder(prefix!));
  return {
    start: from > floor ? from : floor,
    end: end ? encodeKey(end) : `${encodeKey(prefix!)}\xff`,
  };
}

/** The lowest key that begins with `prefix` and is longer. */
export function firstUnder(prefix: Deno.KvKey): Deno.KvKey {
  return [...prefix, new Uint8Array()];
}

/** Refuses one key in the place of a list of keys. */
export function checkKeys(keys: unknown): void {
  checkSource(keys, "keys");
  const isPart = (item: unknown) => Object(item) !== item || ArrayBuffer.isView(item);
  if (Array.isArray(keys) && keys.length > 0 && keys.every(isPart)) {
    throw new TypeError('Expected a list of keys, such as [["user", 1]], not a single key');
  }
}
