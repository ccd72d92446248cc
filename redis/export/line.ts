// A line of a Redis export. This is a stored format, which docs/internals/export-formats.md describes.
import { toBase64 } from "../../core/base64.ts";
import { toBytes } from "../bytes.ts";
import type { RedisText } from "../entries/types.ts";
import type { KeyType, RedisKey, Row, StreamState } from "../key/key.ts";
import type { RawArgument } from "../store.ts";

/** Where a line stands among those of one key. A key on one line has none of this. */
export interface Part {
  /** Counted from 1. */
  part?: number;
  more?: boolean;
  /** The key changed while it was read, and its earlier parts are void. */
  abandoned?: boolean;
}

// deno-lint-ignore no-control-regex
const CONTROL_RUN = /[\0-\x08\x0e-\x1a]{8}/;

/** A key as JSON. Its first part has the expiry, and what a stream holds beside its entries. */
export function toJson(key: Omit<RedisKey, "rest">, { part = 1 }: Part = {}) {
  const { name, type, rows } = key;
  const isFirst = part === 1;
  return {
    key: itemJson(name),
    type,
    value: valueJson(type, rows),
    expiresAt: isFirst ? key.expiresAt : undefined,
    stream: isFirst && key.stream ? streamJson(key.stream) : undefined,
  };
}

/** The members of a line, without its braces. */
export function toLine(key: Omit<RedisKey, "rest">, part?: Part): string {
  return JSON.stringify(part ? { ...toJson(key, part), ...part } : toJson(key)).slice(1, -1);
}

export function itemJson(item: RawArgument): RedisText {
  // A bitmap can be valid UTF-8, but it is no text, and JSON spends six bytes on each zero.
  const isText = typeof item === "string" && (item.length < 64 || !CONTROL_RUN.test(item));
  return isText ? item : { base64: toBase64(toBytes(item)) };
}

function valueJson(type: KeyType, rows: Row[]): unknown {
  if (type === "string") return itemJson(rows[0]?.[0] ?? "");
  if (type === "list" || type === "set") return rows.map(([item]) => itemJson(item));
  if (type !== "hash") return rows.map((row) => row.map(itemJson));
  return rows.map(([field, value, at]) =>
    at === undefined
      ? [itemJson(field), itemJson(value)]
      : [itemJson(field), itemJson(value), Number(at)]
  );
}

function streamJson(stream: StreamState) {
  const groups = stream.groups.map((group) => ({
    ...group,
    name: itemJson(group.name),
    pending: group.pending.map((
      [id, consumer, ...history],
    ) => [id, itemJson(consumer), ...history]),
  }));
  return { ...stream, groups };
}
