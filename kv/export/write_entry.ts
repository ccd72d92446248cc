import { MAX_DEPTH, MAX_LINE_BYTES } from "../../core/export/lines.ts";
import { toBase64 } from "../../core/base64.ts";
import { encodeKey } from "../database/codec/encode_key.ts";
import { KvU64 } from "../database/codec/built_ins.ts";
import { serialize } from "../database/codec/value.ts";
import { MAX_VALUE_BYTES } from "../database/limits.ts";
import type { Entry } from "../bulk/read/decode_entries.ts";
import { ERROR_TYPES, INVALID_DATE, V8_TYPE, VIEW_TYPES } from "./format.ts";
import { readValue } from "./read_entry.ts";

/** The value has no form as JSON that would come back the same. */
class NoReadableForm extends Error {}

/** The members of an entry's line. What no export can carry is a TypeError. */
export function writeEntry({ key, value, versionstamp, expiresAt }: Entry): string {
  let parts = "";
  for (let index = 0; index < key.length; index++) {
    parts += (index > 0 ? "," : "") + writeKeyPart(key, index);
  }
  const expiry = expiresAt === undefined ? "" : `,"expiresAt":${expiresAt}`;
  return `"key":[${parts}],"value":${writeValue(value)},"versionstamp":"${versionstamp}"${expiry}`;
}

export function writeKeyPart(key: Deno.KvKey, index: number): string {
  const isNegatedNaN = Number.isNaN(key[index]) &&
    encodeKey(key.slice(index, index + 1)) < encodeKey([-Infinity]);
  return isNegatedNaN ? tagged("number", '"NaN","negated":true') : writeValue(key[index]);
}

export function writeValue(value: unknown): string {
  if (typeof value !== "object" || value === null) return writePrimitive(value);
  if (value instanceof KvU64) return tagged("KvU64", `"${value.value}"`);
  try {
    const writer = new ObjectWriter();
    const text = writer.write(value);
    // An object held twice is written twice, and the store might not take that back.
    const grows = writer.repeated && text.length > MAX_VALUE_BYTES / 2 &&
      serialize(readValue(JSON.parse(text))).length > MAX_VALUE_BYTES;
    if (!grows) return text;
  } catch (error) {
    if (!(error instanceof NoReadableForm)) throw error;
  }
  try {
    return writeBytes(V8_TYPE, serialize(value));
  } catch (cause) {
    const message = "it holds a CryptoKey, a Blob or another object that has no portable form";
    throw new TypeError(message, { cause });
  }
}

function writePrimitive(value: unknown): string {
  switch (typeof value) {
    case "string":
      return tagged("string", JSON.stringify(value));
    case "number":
      if (!Number.isFinite(value)) return tagged("number", `"${value}"`);
      return tagged("number", Object.is(value, -0) ? "-0" : `${value}`);
    case "bigint":
      return tagged("bigint", `"${value}"`);
    case "boolean":
      return tagged("boolean", `${value}`);
    case "undefined":
      return '{"type":"undefined"}';
    default:
      return tagged("null", "null");
  }
}

class ObjectWriter {
  repeated = false;
  /** Every object met, and whether it is still being written. */
  readonly #open = new Map<object, boolean>();
  #depth = 0;
  #repeatedBytes = 0;

  readonly write = (value: unknown): string => {
    if (typeof value !== "object" || value === null) return writePrimitive(value);
    // Views of one buffer each spell its bytes anew.
    const held = ArrayBuffer.isView(value) ? value.buffer : value;
    const open = this.#open.get(held);
    if (open || ++this.#depth > MAX_DEPTH) throw new NoReadableForm();
    this.#open.set(held, true);
    const before = this.#repeatedBytes;
    const text = this.#writeObject(value);
    this.#open.set(held, false);
    this.#depth--;
    if (open === false) {
      this.repeated = true;
      this.#repeatedBytes = before + text.length;
      if (this.#repeatedBytes > MAX_LINE_BYTES / 4) throw new NoReadableForm();
    }
    return text;
  };

  #writeObject(value: object): string {
    const type: string = Object.getPrototypeOf(value).constructor.name;
    switch (type) {
      case "Object": {
        const members = Object.entries(value)
          .map(([name, member]) => `${JSON.stringify(name)}:${this.write(member)}`);
        return tagged("object", `{${members}}`);
      }
      case "Array": {
        const [names, { length }] = [Object.keys(value), value as unknown[]];
        const isDense = names.length === length &&
          (length === 0 || names.at(-1) === `${length - 1}`);
        if (!isDense) throw new NoReadableForm();
        return tagged(type, `[${(value as unknown[]).map(this.write)}]`);
      }
      case "Set":
        return tagged(type, `[${Array.from(value as Set<unknown>, this.write)}]`);
      case "Map": {
        const pairs = Array.from(value as Map<unknown, unknown>, (pair) => pair.map(this.write));
        return tagged(type, `[${pairs.map((pair) => `[${pair}]`)}]`);
      }
      case "Date":
        return tagged(type, JSON.stringify((value as Date).toJSON() ?? INVALID_DATE));
      case "RegExp":
        return tagged(type, JSON.stringify(String(value)));
      case "ArrayBuffer":
        return writeBytes(type, new DataView(value as ArrayBuffer));
    }
    if (VIEW_TYPES.has(type)) return writeBytes(type, value as ArrayBufferView);
    if (ERROR_TYPES.has(type)) return tagged(type, this.#writeError(value as Error));
    throw new NoReadableForm();
  }

  #writeError(error: Error): string {
    const cause = "cause" in error ? `,"cause":${this.write(error.cause)}` : "";
    const stack = error.stack === undefined ? "" : `,"stack":${JSON.stringify(error.stack)}`;
    return `{"message":${JSON.stringify(error.message)}${cause}${stack}}`;
  }
}

function writeBytes(type: string, { buffer, byteOffset, byteLength }: ArrayBufferView): string {
  if ((buffer as ArrayBuffer).resizable) throw new NoReadableForm();
  const bytes = new Uint8Array(buffer, byteOffset, byteLength);
  const text = toBase64(bytes, { alphabet: "base64url", omitPadding: true });
  return tagged(type, `"${text}","byteLength":${byteLength}`);
}

function tagged(type: string, json: string): string {
  return `{"type":"${type}","value":${json}}`;
}
