// A Redis key, as `list` and `get` show it.
import { Buffer } from "node:buffer";
import type { PlainEntry } from "../../../formats/plain_value.ts";
import type { RedisContent, RedisEntry, RedisPreview, RedisText } from "../../../upstash/mod.ts";
import type { OutputKind } from "../../json_input.ts";
import { formatCount } from "../../output/terminal.ts";
import type { Details, Preview } from "../store.ts";

export function toPreview({ key, type, value, length, expiresAt }: RedisPreview): Preview {
  if (value === undefined) return { key, value: type, expiresAt };
  const rows = formatRows(type, value);
  if (length === undefined) return { key, value: rows[0], expiresAt };
  if (rows.length > 0 && rows.length < length) rows.push("…");
  return { key, value: `${type}(${formatCount(length)}) ${rows.join(", ")}`.trimEnd(), expiresAt };
}

export function toWholePreview({ value, ...rest }: RedisEntry): Preview {
  return toPreview({ ...rest, value, length: Array.isArray(value) ? value.length : undefined });
}

/** A hash is an object of its fields, a sorted set one of its scores, and a stream one of its ids. */
export function toPlainEntry({ key, type, value, expiresAt }: RedisEntry): PlainEntry {
  const item = (text: RedisText) => typeof text === "string" ? text : text.base64;
  const field = ([name, ...rest]: RedisText[]) => [
    item(name),
    type === "stream" ? rest.map(item) : type === "zset" ? Number(rest[0]) : item(rest[0]),
  ];
  const content = !Array.isArray(value)
    ? item(value)
    : type === "list" || type === "set"
    ? (value as RedisText[]).map(item)
    : Object.fromEntries((value as RedisText[][]).map(field));
  return { kind: "value", key: item(key), value: content, expiresAt };
}

export function toDetails(entry: RedisEntry): Details {
  const { type, value, expiresAt } = entry;
  const text = () => formatRows(type, value).join("\n");
  return { type, expiresAt, text, json: () => toJson(entry) };
}

export function toJson(entry: RedisEntry): string {
  return JSON.stringify({ ...entry, kvkit: "redis-entry" satisfies OutputKind });
}

export function toBytes(text: RedisText): Buffer {
  return typeof text === "string" ? Buffer.from(text) : Buffer.from(text.base64, "base64");
}

function formatRows(type: string, content: RedisContent): string[] {
  return (Array.isArray(content) ? content : [content]).map((row) => {
    if (!Array.isArray(row)) return formatText(row);
    const [first, ...rest] = row as RedisText[];
    if (type === "stream") return `${first}: ${rest.map(formatText).join(" ")}`;
    return `${formatText(first)}: ${type === "zset" ? rest[0] : formatText(rest[0])}`;
  });
}

/** Text in quotes, and other bytes in hex. */
function formatText(text: RedisText): string {
  if (typeof text === "string") return JSON.stringify(text);
  return `<${toBytes(text).toString("hex").replace(/..(?!$)/g, "$& ")}>`;
}
