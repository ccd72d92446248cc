// A value as text to edit: JSON, with a spelling for each type that JSON lacks.
import { isObject, isPlainObject } from "../../core/arguments.ts";
import { printable } from "../../formats/text.ts";
import { KvU64 } from "../../kv/database/codec/built_ins.ts";
import { V8_TYPE } from "../../kv/export/format.ts";
import { writeValue } from "../../kv/export/write_entry.ts";
import { MOST_WITH_REPEATS } from "./fields.ts";
import { previewText } from "./show.ts";

export const DEEPEST = 100;
const LONGEST_LINE = 60;

/**
 * `Circular(2)` is the object two levels out. `Kept("…")` stands for what has no spelling, such as
 * an Error or a CryptoKey, and is read back as the stored value at the same place.
 */
export function writeLiteral(root: unknown): string {
  const holders: object[] = [];
  const seen = new Set<object>();
  let length = 0;
  return write(root);

  function write(value: unknown): string {
    if (!isObject(value)) return counted(primitive(value));
    if (holders.includes(value)) return `Circular(${holders.length - holders.indexOf(value)})`;
    const isTooMuch = holders.length >= DEEPEST || (seen.has(value) && length > MOST_WITH_REPEATS);
    seen.add(value);
    holders.push(value);
    const text = isTooMuch ? undefined : spell(value);
    holders.pop();
    return text ?? `Kept(${primitive(previewText(value))})`;
  }

  function spell(value: object): string | undefined {
    if (isPlainObject(value)) {
      const members = Object.entries(value).map(([name, one]) => `${write(name)}: ${write(one)}`);
      return members.length > 0 ? onLines("{", members, "}") : "{}";
    }
    if (Array.isArray(value)) return isDense(value) ? list(value.map(write)) : undefined;
    if (value instanceof Set) return `Set(${list(Array.from(value, write))})`;
    if (value instanceof Map) {
      return `Map(${list(Array.from(value, (pair) => `[${pair.map(write).join(", ")}]`))})`;
    }
    const isOneText = [Date, RegExp, KvU64, ArrayBuffer].some((type) => value instanceof type);
    if (!isOneText && !ArrayBuffer.isView(value)) return undefined;
    const { type, value: text } = JSON.parse(writeValue(value));
    return type === V8_TYPE ? undefined : `${type}(${write(text)})`;
  }

  function list(members: string[]): string {
    const line = counted(`[${members.join(", ")}]`, 10);
    return line.length > LONGEST_LINE || line.includes("\n") ? onLines("[", members, "]") : line;
  }

  function counted(text: string, weight = text.length + 10): string {
    length += weight + 2 * holders.length;
    return text;
  }
}

function primitive(value: unknown): string {
  if (typeof value === "string") return printable(JSON.stringify(value));
  return typeof value === "bigint" ? `${value}n` : Object.is(value, -0) ? "-0" : String(value);
}

function onLines(open: string, members: string[], close: string): string {
  return `${open}${`\n${members.join(",\n")}`.replaceAll("\n", "\n  ")}\n${close}`;
}

function isDense(array: unknown[]): boolean {
  const names = Object.keys(array);
  return names.length === array.length && names.every((name, index) => name === `${index}`);
}
