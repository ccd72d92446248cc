// The selecting flags and --expire-in, as Deno KV reads them.
import { isDeepStrictEqual } from "node:util";
import type { Expiry, KvSelector } from "../../../kv/mod.ts";
import { parseKvKey, parseKvParts } from "../../keys.ts";
import { UsageError } from "../../usage_error.ts";
import type { ExpiryRule, Selection } from "../store.ts";

interface Prefix {
  prefix: Deno.KvKey;
  inclusive: true;
}

/** On the command line, the prefix ["tenant",7] also selects the key ["tenant",7] itself. */
function including(prefix: Deno.KvKey): Prefix {
  return { prefix, inclusive: true };
}

export function kvSelectors(selection: Selection): { selector: KvSelector[]; exclude: Prefix[] } {
  const { prefix = [], prefixJson, match, only, exclude = [] } = selection;
  const prefixes = only?.map(parseKvKey) ??
    [prefixJson === undefined ? prefix : parseKvParts(prefixJson)];
  return {
    selector: match === undefined ? prefixes.map(including) : [{ match: parsePattern(match) }],
    exclude: exclude.map(parseKvKey).map(including),
  };
}

/** Whether no key falls outside it, apart from those that it excludes. */
export function selectsEveryKey(selection: Selection): boolean {
  return kvSelectors(selection).selector.some((one) =>
    "match" in one
      ? one.match.length <= 1 && one.match.every((part) => part === "*")
      : "prefix" in one && one.prefix.length === 0
  );
}

function parsePattern(text: string): Deno.KvKey {
  if (text.trimStart().startsWith("[")) return parseKvParts(text);
  throw new UsageError(`Deno KV has no globs: --match takes key parts, as in '["t","*","orders"]'`);
}

/** The rule with the longest prefix wins, and among equals the last. */
export function kvExpiry(rules: ExpiryRule[] = []): Expiry | undefined {
  if (rules.length === 0) return undefined;
  const ranked = rules.toReversed()
    .map(({ prefix, ms }) => ({ parts: prefix === undefined ? [] : parseKvKey(prefix), ms }))
    .sort((a, b) => b.parts.length - a.parts.length);
  return ({ key }) =>
    ranked.find(({ parts }) => parts.every((part, at) => isDeepStrictEqual(part, key[at])))?.ms;
}
