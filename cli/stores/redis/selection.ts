// The selecting flags, as Valkey and Upstash read them.
import type { KeySelector } from "../../../upstash/mod.ts";
import { parseRedisKey } from "../../keys.ts";
import { notForRedisKeys, UsageError } from "../../usage_error.ts";
import type { Selection } from "../store.ts";

export interface RedisSelectors {
  /** Absent if every key is selected. */
  selector?: KeySelector[];
  exclude: KeySelector[];
}

export function redisSelectors(selection: Selection): RedisSelectors {
  const { prefix, prefixJson, match, only, exclude = [] } = selection;
  if (selection.where || selection.contains) {
    throw notForRedisKeys("--where and --contains are for Deno KV");
  }
  // As a glob, a pattern of Deno KV would match any key that is one of its characters.
  if (/^\[\s*".*\]$/s.test(match ?? "")) throw hasNoParts();
  if (prefixJson !== undefined || (prefix && prefix.length > 1)) throw hasNoParts();
  if (prefix?.[0] === "" || match === "") throw new UsageError("--prefix or --match is empty");
  const selector = prefix ? [{ prefix: prefix[0] }] : match ? [{ match }] : only?.map(toPrefix);
  return { selector, exclude: exclude.map(toPrefix) };
}

/** Taken literally, a JSON prefix or a glob would exclude nothing, and nobody would notice. */
function toPrefix(text: string): KeySelector {
  if (/^\[.*\]$/s.test(text)) throw hasNoParts();
  const prefix = text.endsWith("*") ? "" : parseRedisKey(text);
  if (typeof prefix === "string" && prefix !== "") return { prefix };
  throw new UsageError("--only and --exclude take the text that keys start with, and no glob");
}

function hasNoParts(): UsageError {
  return notForRedisKeys(
    "A Valkey or Upstash key has no parts: give the text that keys start with, or a glob",
  );
}
