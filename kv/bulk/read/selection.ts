import { isObject } from "../../../core/arguments.ts";
import { encodeKey } from "../../database/codec/encode_key.ts";
import type { ByteText, KeyRange } from "../../database/codec/stored.ts";
import { KeyPattern } from "./key_pattern.ts";
import { checkSelector, firstUnder, type KvSelectors, rangeOf, type Selector } from "./selector.ts";

/** The option of every call that takes selectors. */
export interface ExcludeOptions {
  /** Entries to leave out, although they are selected. */
  exclude?: KvSelectors;
}

export const EVERYTHING: Deno.KvListSelector = { prefix: [] };

/** The keys that any of `selectors` matches, and none of `exclude`. A bad one is a TypeError. */
export class Selection {
  /** In ascending order, and without overlap. What is excluded is not even read. */
  readonly pieces: Selector[] = [];
  /** Set if only some keys within `bounds` are selected. Each piece then has it too. */
  readonly pattern?: KeyPattern;
  readonly bounds: KeyRange[];

  constructor(selectors: KvSelectors, exclude: KvSelectors = []) {
    if (Array.isArray(selectors) && selectors.length === 0) {
      throw new TypeError("The list of selectors is empty; { prefix: [] } matches everything");
    }
    if ([exclude].flat().some(isMatch)) throw new TypeError("exclude takes no match");
    if ([selectors].flat().length > 1 && [selectors].flat().some(isMatch)) {
      throw new TypeError("A match must be the only selector");
    }
    const holes = toList(exclude);
    for (const selector of toList(selectors)) {
      let pieces = [selector];
      for (const hole of holes) pieces = pieces.flatMap((piece) => without(piece, hole));
      this.pieces.push(...pieces);
      holes.push(selector);
    }
    this.pieces.sort((a, b) => rangeOf(a).start < rangeOf(b).start ? -1 : 1);
    this.pattern = this.pieces[0]?.pattern;
    this.bounds = this.pieces.map(rangeOf);
  }

  get isEverything(): boolean {
    return this.pieces.some(({ prefix, start, end, pattern }) =>
      prefix?.length === 0 && !start && !end && !pattern
    );
  }

  has(key: Deno.KvKey): boolean {
    return this.includes(encodeKey(key));
  }

  includes(key: ByteText): boolean {
    return this.bounds.some(({ start, end }) => key >= start && key < end) &&
      (this.pattern?.matches(key) ?? true);
  }
}

function isMatch(selector: unknown): selector is { match: Deno.KvKey } {
  return isObject(selector) && "match" in selector;
}

function toList(selectors: KvSelectors): Selector[] {
  return [selectors].flat().flatMap((selector): Selector[] => {
    checkSelector(selector);
    if (isMatch(selector)) {
      const pattern = new KeyPattern(selector.match);
      const { prefix, hasWildcard } = pattern;
      return hasWildcard ? [{ prefix, pattern }] : toList({ prefix, inclusive: true });
    }
    const { prefix, start, end, inclusive } = selector as Selector & { inclusive?: boolean };
    if (!inclusive || prefix!.length === 0) return [{ prefix, start, end }];
    return [{ start: prefix, end: firstUnder(prefix!) }, { prefix }];
  }).filter((selector) => rangeOf(selector).start < rangeOf(selector).end);
}

function without(piece: Selector, hole: Selector): Selector[] {
  const [kept, cut] = [rangeOf(piece), rangeOf(hole)];
  if (cut.end <= kept.start || cut.start >= kept.end) return [piece];
  const left: Selector[] = [];
  if (kept.start < cut.start) left.push({ ...piece, end: hole.start ?? firstUnder(hole.prefix!) });
  // `true` is the highest part.
  const start = hole.end ?? [...hole.prefix!, true];
  if (cut.end < kept.end) left.push({ ...piece, start, floor: cut.end });
  return left;
}
