import { encodeKey } from "../../kv/database/codec/encode_key.ts";
import type { KvSelector } from "../../kv/mod.ts";
import { Problem } from "../problem.ts";
import type { Search } from "../search.ts";

/** The keys that are under `prefix`, or equal to it, and that fit the search's pattern. */
export function selectorOf(prefix: Deno.KvKey, { match }: Search): KvSelector {
  if (!match) return { prefix, inclusive: true };
  const fits = prefix.every((part, at) =>
    at >= match.length || match[at] === "*" || encodeKey([part]) === encodeKey([match[at]])
  );
  if (fits) return { match: [...prefix, ...match.slice(prefix.length)] };
  throw new Problem(400, "That key pattern lies outside this prefix. Search from All entries.");
}
