import { isPlainObject } from "../../core/arguments.ts";
import { fromBase64 } from "../../core/base64.ts";
import { MAX_DEPTH, tooDeep } from "../../core/export/lines.ts";
import { PlainValue } from "../../core/export/plain_json.ts";
import type { LineFormat } from "../../core/export/read_export.ts";
import type { Selection } from "../bulk/read/selection.ts";
import { encodeKey, NEGATIVE_NAN } from "../database/codec/encode_key.ts";
import { KvU64 } from "../database/codec/built_ins.ts";
import { LazyEntry } from "../database/codec/lazy_entry.ts";
import { deserialize } from "../database/codec/value.ts";
import { MAX_VALUE_BYTES } from "../database/limits.ts";
import { ERROR_TYPES, INVALID_DATE, V8_TYPE, VIEW_TYPES } from "./format.ts";

const KEY_PART_TYPES = ["string", "number", "bigint", "boolean", "Uint8Array"];
const NON_FINITE = ["NaN", "Infinity", "-Infinity"];
/** Parsing takes more than linear time, so a bigint that no store could hold is not parsed. */
const MOST_DIGITS = MAX_VALUE_BYTES * 2.5;
const ISO_INSTANT =
  /^((?:\d{4}|[+-]\d{6})-\d\d-(\d\d))[T ](\d\d:\d\d:\d\d(?:\.\d{1,3})?(?:Z|[+-]\d\d:?\d\d))$/;

// No message here quotes the file: an export holds secrets.

/** How `readExport` finds the selected entries of a Deno KV export. */
export function entryLines(selection: Selection): LineFormat<Deno.KvKey, LazyEntry> {
  return {
    store: "kv",
    noKey: [],
    key: (json) => readKey(json.key),
    item({ value, expiresAt }, key) {
      if (key.length === 0) throw new TypeError("a key cannot be empty");
      if (!selection.includes(encodeKey(key))) return undefined;
      if (expiresAt === undefined) return new LazyEntry(key, readValue(value));
      if (!Number.isSafeInteger(expiresAt) || expiresAt as number < 0) {
        throw new TypeError('"expiresAt" must be Unix time in whole milliseconds');
      }
      return new LazyEntry(key, readValue(value), "", expiresAt as number);
    },
  };
}

export function readKey(json: unknown): Deno.KvKey {
  if (!Array.isArray(json)) throw new TypeError('"key" must be an array of parts');
  // `map` would lose the sign of a NaN.
  const key = json.slice();
  for (const [index, part] of json.entries()) {
    if (!(part instanceof PlainValue) && !KEY_PART_TYPES.includes(part?.type)) {
      throw new TypeError(`a key part must have one of the types ${KEY_PART_TYPES.join(", ")}`);
    }
    key[index] = readValue(part);
    if (part.negated === true && Number.isNaN(key[index])) key[index] = NEGATIVE_NAN[0];
  }
  return key;
}

/** The value that a parsed `{ type, value }` stands for. It takes `json` apart as it goes. */
export function readValue(json: unknown, depth = 0): unknown {
  if (json instanceof PlainValue) return json.value;
  if (!isPlainObject(json) || typeof json.type !== "string") {
    throw new TypeError('a value must be an object with "type" and "value"');
  }
  const { type, value } = json;
  switch (type) {
    case "undefined":
      return undefined;
    case "null":
      return valid(value === null, type, null);
    case "string":
      return valid(typeof value === "string", type, value);
    case "boolean":
      return valid(typeof value === "boolean", type, value);
    case "number":
      return Number(
        valid(Number.isFinite(value) || NON_FINITE.includes(value as string), type, value),
      );
    case "bigint":
      return readInteger(type, value);
  }
  if (depth >= MAX_DEPTH) throw tooDeep();
  const read = (member: unknown) => readValue(member, depth + 1);
  switch (type) {
    // The names that start with json_ are kv-toolbox's.
    case "json_object":
    case "object": {
      const members = valid(isPlainObject(value), type, value as Record<string, unknown>);
      for (const name of Object.keys(members)) members[name] = read(members[name]);
      return members;
    }
    case "json_array":
    case "Array":
      return list(type, value).map(read);
    case "json_set":
    case "Set":
      return new Set(list(type, value).map(read));
    case "json_map":
    case "Map":
      return new Map(
        list(type, value).map((pair) =>
          valid(list(type, pair).length === 2, type, pair as unknown[]).map(read) as [never, never]
        ),
      );
    case "Date":
      return readDate(value);
    case "RegExp":
      return readRegExp(value);
    case "KvU64":
      if (depth > 0) throw new TypeError("a KvU64 cannot be stored inside another value");
      return new KvU64(readInteger(type, value));
    case "ArrayBuffer":
      return readBytes(type, json);
    case V8_TYPE:
      return readV8(new Uint8Array(readBytes(type, json)));
  }
  const View = VIEW_TYPES.get(type);
  if (View) return new View(readBytes(type, json));
  if (ERROR_TYPES.has(type)) return readError(type, value, read);
  throw new TypeError(`unknown type ${JSON.stringify(type.slice(0, 40))}`);
}

function malformed(type: string): TypeError {
  return new TypeError(`the "value" of type ${type} is malformed`);
}

function valid<Value>(condition: boolean, type: string, value: Value): Value {
  if (!condition) throw malformed(type);
  return value;
}

function list(type: string, value: unknown): unknown[] {
  return valid(Array.isArray(value), type, value as unknown[]);
}

function text(type: string, value: unknown): string {
  return valid(typeof value === "string", type, value as string);
}

function readInteger(type: string, value: unknown): bigint {
  const digits = text(type, value);
  if (digits.length > MOST_DIGITS) throw new RangeError(`the ${type} is too large to store`);
  return BigInt(valid(/^-?\d+$/.test(digits), type, digits));
}

function readDate(value: unknown): Date {
  // @deno/kv-utils writes null for an invalid Date.
  if (value === null || value === INVALID_DATE) return new Date(NaN);
  // `Date` would guess at other spellings, in local time, and turn February 30 into March 1.
  const [, day, dayOfMonth, time] = ISO_INSTANT.exec(text("Date", value)) ?? [];
  const date = new Date(`${day}T${time}`);
  const exists = new Date(`${day}T00:00:00Z`).getUTCDate() === Number(dayOfMonth);
  return valid(exists && !Number.isNaN(date.getTime()), "Date", date);
}

function readRegExp(value: unknown): RegExp {
  const literal = text("RegExp", value);
  const end = literal.lastIndexOf("/");
  valid(literal.startsWith("/") && end > 0, "RegExp", literal);
  try {
    return new RegExp(literal.slice(1, end), literal.slice(end + 1));
  } catch {
    throw malformed("RegExp");
  }
}

function readBytes(type: string, { value, byteLength }: Record<string, unknown>): ArrayBuffer {
  const bytes = fromBase64(text(type, value), { alphabet: "base64url" });
  if (byteLength !== undefined && byteLength !== bytes.length) {
    throw new TypeError(`the ${type} holds ${bytes.length} bytes, which is not its "byteLength"`);
  }
  return bytes.buffer;
}

function readV8(bytes: Uint8Array): unknown {
  // No store holds a larger value, and V8 would inflate it many times over.
  valid(bytes.length <= 2 * MAX_VALUE_BYTES, V8_TYPE, bytes);
  try {
    return deserialize(bytes);
  } catch {
    throw malformed(V8_TYPE);
  }
}

function readError(type: string, value: unknown, read: (member: unknown) => unknown): Error {
  const fields = valid(isPlainObject(value), type, value as Record<string, unknown>);
  const options = fields.cause === undefined ? {} : { cause: read(fields.cause) };
  const error = new (ERROR_TYPES.get(type)!)(text(type, fields.message) || undefined, options);
  error.stack = fields.stack === undefined ? undefined : text(type, fields.stack);
  return error;
}
