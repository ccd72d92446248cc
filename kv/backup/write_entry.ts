import { MAX_DEPTH, MAX_LINE_BYTES } from "../../core/backup/limits.ts";
import { toBase64 } from "../../core/base64.ts";
import { encodeKey } from "../codec/encode_key.ts";
import { MAX_VALUE_BYTES } from "../limits.ts";
import { ERROR_TYPES, INVALID_DATE, VIEW_TYPES } from "./format.ts";
import { readValue } from "./read_entry.ts";

/** One line of a backup, with its newline. What the format cannot carry is a TypeError. */
export function writeEntry({ key, value, versionstamp }: Deno.KvEntry<unknown>): string {
  try {
    if (hasNegatedNaN(key)) throw cannotCarry("a negated NaN in a key");
    const parts = key.map(writeValue).join();
    return `{"key":[${parts}],"value":${writeValue(value)},"versionstamp":"${versionstamp}"}\n`;
  } catch (cause) {
    const name = Deno.inspect(key, { breakLength: Infinity, strAbbreviateSize: Infinity });
    throw new TypeError(`The entry ${name} cannot be exported: ${(cause as Error).message}`);
  }
}

function hasNegatedNaN(key: Deno.KvKey): boolean {
  return key.includes(NaN) &&
    encodeKey(key) !== encodeKey(key.map((part) => Number.isNaN(part) ? NaN : part));
}

export function writeValue(value: unknown): string {
  if (typeof value !== "object" || value === null) return writePrimitive(value);
  const writer = new ObjectWriter();
  const text = writer.write(value);
  // An object held twice is written twice, and the store might not take that back.
  if (writer.repeated && storedSize(readValue(JSON.parse(text))) > MAX_VALUE_BYTES) {
    throw tooRepetitive();
  }
  return text;
}

function storedSize(value: unknown): number {
  // An import of node:v8 would double the time that every user of /kv waits for it to load.
  return globalThis.process.getBuiltinModule("node:v8").serialize(value).length;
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
    const open = this.#open.get(value);
    if (open) throw cannotCarry("a cycle");
    if (++this.#depth > MAX_DEPTH) throw cannotCarry(`nesting deeper than ${MAX_DEPTH} levels`);
    this.#open.set(value, true);
    const before = this.#repeatedBytes;
    const text = this.#writeObject(value);
    this.#open.set(value, false);
    this.#depth--;
    if (open === false) {
      this.repeated = true;
      this.#repeatedBytes = before + text.length;
      if (this.#repeatedBytes > MAX_LINE_BYTES / 4) throw tooRepetitive();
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
        if (names.length !== length || (length > 0 && names.at(-1) !== `${length - 1}`)) {
          throw cannotCarry("an array with holes or named properties");
        }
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
      case "KvU64":
        return tagged(type, JSON.stringify(String(value)));
      case "ArrayBuffer":
        return writeBytes(type, new DataView(value as ArrayBuffer));
    }
    if (VIEW_TYPES.has(type)) return writeBytes(type, value as ArrayBufferView);
    if (ERROR_TYPES.has(type)) return tagged(type, this.#writeError(value as Error));
    throw cannotCarry(`an object of class ${type}`);
  }

  #writeError(error: Error): string {
    const cause = "cause" in error ? `,"cause":${this.write(error.cause)}` : "";
    const stack = error.stack === undefined ? "" : `,"stack":${JSON.stringify(error.stack)}`;
    return `{"message":${JSON.stringify(error.message)}${cause}${stack}}`;
  }
}

function writeBytes(type: string, { buffer, byteOffset, byteLength }: ArrayBufferView): string {
  if ((buffer as ArrayBuffer).resizable) throw cannotCarry("a resizable ArrayBuffer");
  const bytes = new Uint8Array(buffer, byteOffset, byteLength);
  const text = toBase64(bytes, { alphabet: "base64url", omitPadding: true });
  return tagged(type, `"${text}","byteLength":${byteLength}`);
}

function tagged(type: string, json: string): string {
  return `{"type":"${type}","value":${json}}`;
}

function cannotCarry(what: string): TypeError {
  return new TypeError(`the format cannot carry ${what}`);
}

function tooRepetitive(): TypeError {
  return cannotCarry("shared objects, and a copy of each would be too large to store");
}
