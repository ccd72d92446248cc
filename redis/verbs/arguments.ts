// The checks that throw at the call. They load no bulk code, which a client may not have yet.
import { checkFields, checkLimit, checkOptions, isPlainObject } from "../../core/arguments.ts";
import type {
  KeySelector,
  KeySelectors,
  RedisExcludeOptions,
  RedisExportOptions,
  RedisListOptions,
} from "../types.ts";

export function checkExport(selectors?: KeySelectors, options: RedisExportOptions = {}): void {
  checkOptions(options, ["exclude", "allowEmpty", "onResult"]);
  toGlobs(selectors, options.exclude);
}

export function checkListing(
  selectors?: KeySelectors,
  options: RedisListOptions & RedisExcludeOptions = {},
): void {
  checkOptions(options, ["exclude", "values", "limit"]);
  checkLimit(options.limit);
  if (![undefined, "whole", "start", "none"].includes(options.values)) {
    throw new TypeError('values is "whole", "start" or "none"');
  }
  toGlobs(selectors, options.exclude);
}

/** The globs that select keys, and those that leave keys out. */
export function toGlobs(
  selectors: KeySelectors = { match: "*" },
  exclude: KeySelectors = [],
  { allowEmpty = true } = {},
): { only: string[]; excluded: string[] } {
  const only = [selectors].flat().map((selector) => toGlob(selector, allowEmpty));
  if (only.length === 0) throw new TypeError("The list of selectors is empty");
  return { only, excluded: [exclude].flat().map((selector) => toGlob(selector, true)) };
}

/** `text` as a glob that matches only itself. */
export function escapeGlob(text: string): string {
  return text.replace(/[\\*?[\]]/g, "\\$&");
}

/** The glob for a selector. An empty prefix selects every key, so a delete must not `allowEmpty`. */
function toGlob(selector: KeySelector, allowEmpty: boolean): string {
  if (!isPlainObject(selector as unknown)) {
    throw new TypeError("A selector is { prefix: string } or { match: glob }");
  }
  checkFields(selector, ["prefix", "match"], "selector field");
  const [field, ...others] = Object.entries(selector);
  if (!field || others.length > 0) throw new TypeError("A selector has either prefix or match");
  const [name, pattern] = field;
  if (typeof pattern !== "string" || !pattern.isWellFormed()) {
    throw new TypeError(`The selector's ${name} must be text`);
  }
  if (pattern === "" && !allowEmpty) {
    throw new TypeError(`The selector's ${name} is empty; wipe() deletes every key`);
  }
  return name === "prefix" ? `${escapeGlob(pattern)}*` : pattern;
}
