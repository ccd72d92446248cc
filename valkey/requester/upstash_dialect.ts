// What Upstash's libraries send that only Upstash understands.
import { createHash } from "node:crypto";
import { tagFor } from "../../redis/slot.ts";

/** A command's upper-case name, then its arguments. */
export type Words = [name: string, ...args: unknown[]];

/** It lets Upstash run scripts side by side. A Valkey runs one at a time, and refuses the flag. */
export const KEY_LOCKING = "allow-key-locking";

export const SCAN_WITH_TYPES = `local page = redis.call("SCAN", unpack(ARGV))
local typed = {}
for _, key in ipairs(page[2]) do
  typed[#typed + 1] = key
  typed[#typed + 1] = redis.call("TYPE", key).ok
end
return { page[1], typed }`;

/** The server's SHA-1 for each script that was rewritten, by the one that its library knows. */
const serverHashes = new Map<string, string>();

/** Valkey's command for `words`, and the result to give in place of its reply, if it succeeds. */
export function inValkeyDialect(words: Words): { words: Words; result?: string } {
  const [name, first] = words;
  const subcommand = `${name} ${name === "SCRIPT" || name === "FUNCTION" ? upper(first) : ""}`;
  if (/^EVAL(_RO)?$/.test(name)) return { words: replaced(words, 1, withoutKeyLocking(first)) };
  if (/^EVALSHA(_RO)?$/.test(name)) return { words: replaced(words, 1, serverHash(first)) };
  if (subcommand === "SCRIPT EXISTS") return { words: [name, ...words.slice(1).map(serverHash)] };
  if (subcommand === "SCRIPT LOAD" && typeof words[2] === "string") {
    return { words: replaced(words, 2, withoutKeyLocking(words[2])), result: sha1(words[2]) };
  }
  const last = words.at(-1);
  if (subcommand === "FUNCTION LOAD" && typeof last === "string") {
    const flag = new RegExp(`(["'])${KEY_LOCKING}\\1\\s*,?`, "g");
    return { words: replaced(words, -1, last.replace(flag, "")) };
  }
  // After the cursor come pairs, so a pattern that reads "withtype" is at an odd position.
  if (name === "SCAN" && words.length % 2 === 1 && upper(last) === "WITHTYPE") {
    return { words: ["EVAL_RO", SCAN_WITH_TYPES, 0, ...words.slice(1, -1)] };
  }
  return { words };
}

/**
 * The rate limiter gives its scripts "" for a key that they do not need. A cluster would refuse that
 * as being in another slot, so it becomes an unused key in the slot of the first.
 */
export function withEmptyKeysTagged(words: Words): Words {
  const [name, , count, first] = words;
  if (!name.startsWith("EVAL") || !first || typeof first !== "string") return words;
  const isKey = (index: number) => index > 3 && index < 3 + Number(count);
  return words.map((word, at) => word === "" && isKey(at) ? `{${tagFor(first)}}` : word) as Words;
}

function withoutKeyLocking(source: unknown): unknown {
  if (typeof source !== "string") return source;
  const [shebang = "", flags = ""] = /^#!lua[ \t]+flags=(\S+)/.exec(source) ?? [];
  const others = flags.split(",").filter((flag) => flag !== KEY_LOCKING).join();
  if (others === flags) return source;
  // The line stays, so that errors give the same line numbers. Redis 6 knows no shebang at all.
  const rewritten = (others && `#!lua flags=${others}`) + source.slice(shebang.length);
  serverHashes.set(sha1(source), sha1(rewritten));
  return rewritten;
}

function serverHash(hash: unknown): unknown {
  return typeof hash === "string" ? serverHashes.get(hash.toLowerCase()) ?? hash : hash;
}

function replaced(words: Words, index: number, word: unknown): Words {
  return index < words.length ? words.with(index, word) as Words : words;
}

export function sha1(text: string): string {
  return createHash("sha1").update(text).digest("hex");
}

function upper(word: unknown): string {
  return typeof word === "string" ? word.toUpperCase() : "";
}
