// Keys as the command line prints and reads them. Each spelling reads back as the same key.
import { fromKeyJson, toKeyJson } from "../formats/key_json.ts";
import { jsonRecords } from "../kv/mod.ts";
import type { RedisText } from "../upstash/mod.ts";
import { printable } from "./output/terminal.ts";
import { asUsage, UsageError } from "./usage_error.ts";

/** A key of Deno KV, or of Redis as text or bytes. */
export type Key = Deno.KvKey | RedisText;

/** A Redis key that a shell and the parser of flags leave alone. */
const BARE_NAME = /^[\p{L}\p{N}_:./@][\p{L}\p{N}_:./@%+,=-]*$/u;

const BASE64 = /^([A-Za-z\d+/]{4})*([A-Za-z\d+/]{2}(==)?|[A-Za-z\d+/]{3}=?)?$/;

export function keyJson(key: Key): string {
  return typeof key === "string" || "base64" in key ? JSON.stringify(key) : toKeyJson(key);
}

/** A key as a member of what --json prints. */
export function keyInJson(key: Key): unknown {
  return JSON.parse(keyJson(key));
}

/** A key for the terminal. It has no single quote, so it can be pasted between two in a shell. */
export function formatKey(key: Key): string {
  if (typeof key === "string" && BARE_NAME.test(key)) return key;
  return printable(keyJson(key)).replaceAll("'", "\\u0027");
}

/** A JSON array of parts. Any other text is one part. */
export function parseKvKey(text: string): Deno.KvKey {
  return text.trimStart().startsWith("[") ? parseKvParts(text) : [text];
}

/** What --key takes: a key with fields in it, in the spelling of either kind of store. */
export function parseKeyTemplate(text: string): string | Deno.KvKey {
  const template = text.trimStart().startsWith("[") ? parseKvParts(text) : text;
  asUsage(() => jsonRecords("", template));
  return template;
}

export function parseKvParts(text: string): Deno.KvKey {
  try {
    return fromKeyJson(text);
  } catch {
    throw new UsageError(
      "A key or prefix in JSON is an array of key parts, such as " +
        `'["user",7,{"type":"bigint","value":"9"}]'`,
    );
  }
}

/** The key itself, unless it is a JSON string or `{"base64":…}`. */
export function parseRedisKey(text: string): RedisText {
  if (!/^("|\{"base64":)/.test(text)) return text;
  try {
    const key: RedisText = JSON.parse(text);
    if (typeof key === "string" ? key.isWellFormed() : BASE64.test(key.base64)) return key;
  } catch {
    // The error below says what is taken.
  }
  throw new UsageError(`A key that begins with " is a JSON string, and bytes are {"base64":"…"}`);
}
