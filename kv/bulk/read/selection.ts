import { isObject } from "../../../core/arguments.ts";
import { type ByteText, hasKeys, type KeyRange } from "../../database/codec/stored.ts";
import { KeyPattern } from "./key_pattern.ts";
import { ALL_KEYS, type KvSelectors, rangesOf } from "./selector.ts";

/** The option of every call that takes selectors. */
export interface ExcludeOptions {
  /** Entries to leave out, although they are selected. */
  exclude?: KvSelectors;
}

export const EVERYTHING: Deno.KvListSelector = { prefix: [] };

/** Ranges in ascending order and without overlap, and the pattern that their keys must match. */
export interface KeyRanges {
  ranges: KeyRange[];
  pattern?: KeyPattern;
}

/** The keys that any of `selectors` matches, and none of `exclude`. A bad one is a TypeError. */
export class Selection implements KeyRanges {
  /** What is excluded is not even read. */
  readonly ranges: KeyRange[] = [];
  readonly pattern?: KeyPattern;

  constructor(selectors: KvSelectors, exclude: KvSelectors = []) {
    const [wanted, unwanted] = [[selectors].flat(), [exclude].flat()];
    if (wanted.length === 0) {
      throw new TypeError("The list of selectors is empty; { prefix: [] } matches everything");
    }
    if (unwanted.some(isMatch)) throw new TypeError("exclude takes no match");
    const match = wanted.find(isMatch);
    if (match && wanted.length > 1) throw new TypeError("A match must be the only selector");
    const holes = unwanted.flatMap(rangesOf).filter(hasKeys);
    for (const range of wanted.flatMap(rangesOf).filter(hasKeys)) {
      this.ranges.push(...holes.reduce(without, [range]));
      holes.push(range);
    }
    this.ranges.sort((a, b) => a.start < b.start ? -1 : 1);
    const pattern = match && new KeyPattern(match.match);
    if (pattern?.hasWildcard) this.pattern = pattern;
  }

  get isEverything(): boolean {
    const [first] = this.ranges;
    return !this.pattern && first?.start === ALL_KEYS.start && first.end === ALL_KEYS.end;
  }

  includes(key: ByteText): boolean {
    return this.ranges.some(({ start, end }) => key >= start && key < end) &&
      (this.pattern?.matches(key) ?? true);
  }
}

function isMatch(selector: unknown): selector is { match: Deno.KvKey } {
  return isObject(selector) && "match" in selector;
}

function without(ranges: KeyRange[], hole: KeyRange): KeyRange[] {
  return ranges.flatMap(({ start, end }) =>
    hole.end <= start || hole.start >= end
      ? { start, end }
      : [{ start, end: hole.start }, { start: hole.end, end }].filter(hasKeys)
  );
}
