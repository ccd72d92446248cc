import { isObject } from "../core/arguments.ts";
import { toBase64 } from "../core/base64.ts";
import { MAX_DEPTH } from "../core/export/lines.ts";
import { KvU64 } from "../kv/database/codec/built_ins.ts";
import type { ValueOrBlob } from "../kv/mod.ts";

/** A value that holds one object many times over can be small to store, and huge to spell out. */
const MOST_MEMBERS = 1_000_000;

/** What JSON has, and the numbers that it lacks, which each format spells in its own way. */
export type Plain = null | boolean | number | bigint | string | Plain[] | PlainObject;
export type PlainObject = { [name: string]: Plain };

/** An entry of Deno KV, or a Redis key under its name. */
export type PlainEntry =
  | ValueOrBlob
  | { kind: "value"; key: string | Uint8Array; value: unknown; expiresAt?: number };

/** What an entry's line or row shows. A blob is described, and its content is not read. */
export function contentOf(entry: PlainEntry): unknown {
  if (entry.kind === "value") return entry.value;
  return { blob: entry.kind === "blob" ? { size: entry.size, type: entry.type } : entry.kind };
}

/** Dates become ISO text, bytes base64, Sets arrays, and Maps objects or lists of pairs. */
export function toPlain(value: unknown): Plain {
  const holders: object[] = [];
  let members = 0;
  return convert(value);

  function convert(value: unknown): Plain {
    if (++members > MOST_MEMBERS) throw new RangeError("it is too large to write out");
    if (!isObject(value)) return value as Plain ?? null;
    if (holders.includes(value)) return "[Circular]";
    if (holders.push(value) > MAX_DEPTH) throw new RangeError("it is nested too deeply");
    const plain = convertObject(value);
    holders.pop();
    return plain;
  }

  function convertObject(value: object): Plain {
    if (Array.isArray(value) || value instanceof Set) return Array.from(value, convert);
    if (value instanceof Date) return value.toJSON();
    if (value instanceof KvU64) return value.value;
    if (value instanceof RegExp) return String(value);
    if (value instanceof Error) return { name: value.name, message: value.message };
    if (value instanceof ArrayBuffer) return toBase64(new Uint8Array(value));
    if (value instanceof Uint8Array || value instanceof DataView) {
      return toBase64(new Uint8Array(value.buffer, value.byteOffset, value.byteLength));
    }
    if (ArrayBuffer.isView(value)) return Array.from(value as Float64Array);
    if ([String, Number, Boolean, BigInt].some((box) => value instanceof box)) {
      return value.valueOf() as Plain;
    }
    const fields: [unknown, unknown][] = value instanceof Map ? [...value] : Object.entries(value);
    if (fields.some(([name]) => typeof name !== "string")) return fields.map(convert);
    return Object.fromEntries(
      fields.filter(([, member]) => member !== undefined)
        .map(([name, member]) => [name, convert(member)]),
    );
  }
}

/** A bigint is a number if every reader of JSON can hold it, and otherwise its digits as text. */
export function toJsonText(plain: unknown): string {
  return JSON.stringify(plain, (_name, value) => {
    if (typeof value !== "bigint") return value;
    return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  });
}

/** Runs `convert`, and names the entry if that fails. */
export function forEntry<Result>({ key }: PlainEntry, convert: () => Result): Result {
  try {
    return convert();
  } catch (cause) {
    const reason = (cause as Error).message;
    throw new Error(`The entry ${toJsonText(toPlain(key))} has no plain form: ${reason}`, {
      cause,
    });
  }
}
