// The content of a key, for people.
import type { KeyType, Row } from "../../../core/redis/key/key.ts";
import type { RawArgument } from "../../../core/redis/store.ts";

/** Text in quotes, and other bytes in hex. */
export function spellItem(item: RawArgument): string {
  if (typeof item === "string") return JSON.stringify(item);
  return `<${Array.from(item, (byte) => byte.toString(16).padStart(2, "0")).join(" ")}>`;
}

export function spellRow(type: KeyType, [first, ...rest]: Row): string {
  if (type === "zset") return `${spellItem(first)}: ${rest[0]}`;
  if (type === "hash") return `${spellItem(first)}: ${spellItem(rest[0])}`;
  return type === "stream" ? `${first}: ${rest.map(spellItem).join(" ")}` : spellItem(first);
}
