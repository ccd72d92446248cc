// A line of a Redis export. This is a stored format, which docs/internals/export-formats.md describes.
import { isPlainObject } from "../../core/arguments.ts";
import { fromBase64, toBase64 } from "../../core/base64.ts";
import { textIfExact, toBytes } from "../bytes.ts";
import {
  compareIds,
  isKeyType,
  type KeyType,
  LATEST_EXPIRY,
  LENGTH_COMMANDS,
  type PendingEntry,
  type RedisKey,
  type Row,
  type StreamGroup,
  type StreamState,
} from "../key.ts";
import type { RawArgument } from "../store.ts";
import type { RedisText } from "../types.ts";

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

// Checks a line so well that no server refuses it halfway. No error quotes it: it may hold secrets.

const FIELDS = [
  "key",
  "type",
  "value",
  "expiresAt",
  "stream",
  "part",
  "more",
  "abandoned",
  "kvkit",
];
const KNOWN_FIELDS = `only the fields ${FIELDS.join(", ")}`;
const KNOWN_TYPES = `a "type" of ${Object.keys(LENGTH_COMMANDS).join(", ")}`;
const DECIMAL = /^[-+]?(\d+(?:\.\d*)?|\.\d+)(e[-+]?\d+)?$/i;

export interface Line extends RedisKey, Part {
  /** Its number in the input. */
  number: number;
}

export function readLine(json: Record<string, unknown>, number: number): Line {
  const { type, value, expiresAt, part, more = false, abandoned = false } = json;
  for (const field in json) need(FIELDS.includes(field), KNOWN_FIELDS);
  need(isKeyType(type), KNOWN_TYPES);
  need(typeof more === "boolean" && typeof abandoned === "boolean", "true or false");
  need(part !== undefined || !(more || abandoned), 'a "part"');
  const line: Line = { name: readItem(json.key), type, rows: readRows(type, value), number };
  need(line.rows.length > 0 || type === "stream" || abandoned, "at least one element");
  if (expiresAt !== undefined && expiresAt !== null) line.expiresAt = readTime(expiresAt);
  if (part !== undefined) Object.assign(line, { part: readCount(part), more, abandoned });
  if (type === "stream" && (line.part ?? 1) === 1 && !abandoned) {
    line.stream = readStream(json.stream);
    need(
      compareIds(`${line.rows.at(-1)?.[0] ?? "0-0"}`, line.stream.lastId) <= 0,
      'no id above "lastId"',
    );
  }
  return line;
}

export function readItem(json: unknown): RawArgument {
  if (typeof json === "string") {
    need(json.isWellFormed(), "text without half a surrogate pair");
    return json;
  }
  need(isPlainObject(json) && typeof json.base64 === "string", 'text or {"base64":…}');
  try {
    return textIfExact(fromBase64(json.base64));
  } catch {
    throw new TypeError("expected valid base64");
  }
}

function readRows(type: KeyType, value: unknown): Row[] {
  if (type === "string") return [[readItem(value)]];
  const elements = readArray(value);
  if (type === "list" || type === "set") return elements.map((element) => [readItem(element)]);
  let lastId = "0-0";
  return elements.map(readArray).map((row) => {
    if (type === "zset") {
      need(row.length === 2, "[member, score]");
      return [readItem(row[0]), readScore(row[1])];
    }
    if (type === "hash") {
      need(row.length === 2 || row.length === 3, "[field, value]");
      const pair = [readItem(row[0]), readItem(row[1])];
      return row.length === 2 ? pair : [...pair, `${readTime(row[2])}`];
    }
    need(row.length >= 3 && row.length % 2 === 1, "[id, field, value, …]");
    need(compareIds(lastId, lastId = readId(row[0])) < 0, "ids that ascend");
    return row.map(readItem);
  });
}

function readStream(json: unknown): StreamState {
  need(isPlainObject(json), 'an object as "stream"');
  return {
    lastId: readId(json.lastId),
    entriesAdded: json.entriesAdded === undefined ? undefined : readCount(json.entriesAdded),
    maxDeletedId: json.maxDeletedId === undefined ? undefined : readId(json.maxDeletedId),
    groups: readArray(json.groups).map(readGroup),
  };
}

function readGroup(json: unknown): StreamGroup {
  need(isPlainObject(json), "an object as a group");
  return {
    name: readItem(json.name),
    lastId: readId(json.lastId),
    entriesRead: json.entriesRead === undefined ? undefined : readCount(json.entriesRead),
    pending: readArray(json.pending).map(readArray).map((
      [id, consumer, at, deliveries],
    ): PendingEntry => [readId(id), readItem(consumer), readTime(at), readCount(deliveries)]),
  };
}

function readArray(json: unknown): unknown[] {
  need(Array.isArray(json), "an array");
  return json;
}

function readScore(json: unknown): string {
  const score = typeof json === "number" ? `${json}` : json;
  need(typeof score === "string", "a score");
  if (/^[-+]?inf$/.test(score)) return score;
  const digits = DECIMAL.exec(score)?.[1];
  // Servers refuse a number that a double can only hold as infinity or zero.
  const fits = Number.isFinite(Number(score)) && (Number(score) !== 0 || Number(digits) === 0);
  need(digits !== undefined && fits, "a score");
  return score;
}

function readId(json: unknown): string {
  const isId = typeof json === "string" && /^(0|[1-9]\d{0,19})-(0|[1-9]\d{0,19})$/.test(json);
  need(isId && json.split("-").every((half) => BigInt(half) < 2n ** 64n), "a stream id");
  return json;
}

function readTime(json: unknown): number {
  need(
    Number.isInteger(json) && Number(json) >= 0 && Number(json) <= LATEST_EXPIRY,
    "a time in ms",
  );
  return json as number;
}

function readCount(json: unknown): number {
  need(Number.isSafeInteger(json) && Number(json) >= 0, "a whole number");
  return json as number;
}

function need(holds: boolean, expected: string): asserts holds {
  if (!holds) throw new TypeError(`expected ${expected}`);
}
