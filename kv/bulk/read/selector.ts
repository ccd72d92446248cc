import { checkFields, checkSource, isPlainObject } from "../../../core/arguments.ts";
import { encodeKey } from "../../database/codec/encode_key.ts";
import type { KeyRange } from "../../database/codec/stored.ts";
import { KeyPattern } from "./key_pattern.ts";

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

/** The keys that begin with `prefix` and are longer. An empty array of bytes is the lowest part. */
export function under(prefix: Deno.KvKey): KeyRange {
  const stem = encodeKey(prefix);
  return { start: `${stem}\x01\0`, end: `${stem}\xff` };
}

export const ALL_KEYS: KeyRange = under([]);

/**
 * The encoded keys that `selector` matches, and with a wildcard those between them. It is stricter
 * than `kv.list`, which reads `{ prefix: "" }` as the whole store.
 */
export function rangesOf(selector: KvSelector): KeyRange[] {
  if (!isPlainObject(selector as unknown)) {
    throw new TypeError("A selector is { prefix }, with start or end if needed, or { start, end }");
  }
  if ("match" in selector) {
    checkFields(selector, ["match"], "field beside match:");
    // This throws for what is no key.
    encodeKey(selector.match);
    const { prefix, hasWildcard } = new KeyPattern(selector.match);
    return rangesOf({ prefix, inclusive: !hasWildcard });
  }
  checkFields(selector, ["prefix", "start", "end", "inclusive"], "selector field");
  const { prefix, start, end, inclusive } = selector as Record<string, Deno.KvKey | undefined>;
  const [stem, from, to] = [prefix, start, end]
    .map((key) => key === undefined ? undefined : encodeKey(key));
  if ((stem === undefined) !== (from !== undefined && to !== undefined)) {
    throw new TypeError("A selector needs prefix, with at most one of start and end, or both");
  }
  const bound = from ?? to;
  if (inclusive !== undefined && (typeof inclusive !== "boolean" || bound !== undefined)) {
    throw new TypeError("A selector's inclusive is true or false, and goes with prefix alone");
  }
  if (!prefix) {
    if (from! > to!) throw new TypeError("The selector's start comes after its end");
    return [{ start: from!, end: to! }];
  }
  const whole = under(prefix);
  if (bound !== undefined && (bound < whole.start || bound >= whole.end)) {
    throw new TypeError("The selector's start or end lies outside its prefix");
  }
  // Deno's `list` has no selector for a key together with those under it.
  if (inclusive && stem) return [{ start: stem, end: whole.start }, whole];
  return [{ start: from ?? whole.start, end: to ?? whole.end }];
}

/** Refuses one key in the place of a list of keys. */
export function checkKeys(keys: unknown): void {
  checkSource(keys, "keys");
  const isPart = (item: unknown) => Object(item) !== item || ArrayBuffer.isView(item);
  if (Array.isArray(keys) && keys.length > 0 && keys.every(isPart)) {
    throw new TypeError('Expected a list of keys, such as [["user", 1]], not a single key');
  }
}
