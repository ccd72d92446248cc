// Reads what write_literal.ts writes, and what people type in its place. It is never run as code.
import { isObject, isPlainObject, memberOf } from "../../core/arguments.ts";
import { checkNumbers } from "../../core/exact_json.ts";
import { readValue } from "../../kv/export/read_entry.ts";
import { VIEW_TYPES } from "../../kv/export/format.ts";

import { previewText } from "./show.ts";
import { DEEPEST, writeLiteral } from "./write_literal.ts";

const TOKEN = /\s*("(?:[^"\\\n]|\\.)*"|[\w$.+-]+|\S|$)/y;
const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/i;
const WORDS = new Map(
  [true, false, null, undefined, NaN, Infinity, -Infinity].map((word) => [String(word), word]),
);
const FROM_TEXT = ["Date", "RegExp", "KvU64", "ArrayBuffer", ...VIEW_TYPES.keys()];

/**
 * The value that `text` spells. Each part that is as in `original` is the original's own object, so
 * that what text cannot show stays, such as two fields that share one object.
 *
 * @throws {SyntaxError} With the line, and what is wrong there.
 */
export function readLiteral(text: string, original?: unknown): unknown {
  const holders: object[] = [];
  let [token, end] = ["", 0];
  try {
    take();
    const value = read(original);
    if (token !== "") throw unexpected("the end");
    return value;
  } catch (error) {
    const line = text.slice(0, end).trimEnd().split("\n").length;
    throw new SyntaxError(`The value cannot be read. Line ${line}: ${(error as Error).message}`);
  }

  function take(): string {
    const taken = token;
    TOKEN.lastIndex = end;
    token = TOKEN.exec(text)![1];
    end = TOKEN.lastIndex;
    return taken;
  }

  function isAt(wanted: string): boolean {
    return token === wanted;
  }

  function skip(wanted: string): void {
    if (!isAt(wanted)) throw unexpected(wanted);
    take();
  }

  function unexpected(wanted: string): Error {
    return new Error(`expected ${wanted}, and found ${token.slice(0, 40) || "the end"}`);
  }

  function read(old: unknown): unknown {
    if (holders.length > DEEPEST) throw new Error("it is nested too deeply");
    const value = readNew(old);
    return isObject(value) && !holders.includes(value) && isAsBefore(value, old) ? old : value;
  }

  function readNew(old: unknown): unknown {
    if (isAt("{")) {
      return fill({}, "{", "}", (object) => {
        const name = /^[a-z_$][\w$]*$/i.test(token) ? take() : readText("a name in double quotes");
        if (Object.hasOwn(object, name)) throw new Error(`the field ${name} is there twice`);
        skip(":");
        const value = read(memberOf(old, name));
        // Assigning to "__proto__" would not make a field.
        const field = { value, enumerable: true, writable: true, configurable: true };
        Object.defineProperty(object, name, field);
      });
    }
    if (isAt("[")) {
      return fill<unknown[]>([], "[", "]", (list) => list.push(read(memberOf(old, list.length))));
    }
    if (WORDS.has(token)) return WORDS.get(take());
    if (/^-?\d{1,160000}n$/.test(token)) return BigInt(take().slice(0, -1));
    if (NUMBER.test(token)) return checkNumbers(token), Number(take());
    if (isAt("new")) take();
    if (!["Map", "Set", "Kept", "Circular", ...FROM_TEXT].includes(token)) {
      return readText("a value, such as text in double quotes");
    }
    const type = take();
    skip("(");
    const value = readTyped(type, old);
    skip(")");
    return value;
  }

  function readTyped(type: string, old: unknown): unknown {
    const members = old instanceof Map || old instanceof Set ? [...old] : [];
    if (type === "Set") return fill(new Set(), "[", "]", (set) => set.add(read(members[set.size])));
    if (type === "Map") {
      return fill(new Map(), "[", "]", (map) => {
        skip("[");
        const key = read(memberOf(members[map.size], 0));
        skip(",");
        if (map.has(key)) throw new Error(`the Map has the key ${previewText(key)} twice`);
        map.set(key, read(old instanceof Map ? old.get(key) : undefined));
        skip("]");
      });
    }
    if (type === "Circular") {
      const holder = holders[holders.length - Number(take())];
      if (holder) return holder;
      throw new Error("Circular points at nothing");
    }
    const value = readText("text in double quotes");
    if (type === "Kept") {
      if (isObject(old) && previewText(old) === value) return old;
      throw new Error("Kept(…) cannot be changed or moved. Leave it where it was, or replace it");
    }
    try {
      return readValue({ type, value }, holders.length);
    } catch (error) {
      if (type !== "Date") throw error;
      throw new Error('a date is written as Date("2026-01-31T12:00:00Z")');
    }
  }

  function readText(wanted: string): string {
    if (!/^".*"$/s.test(token)) throw unexpected(wanted);
    const value = JSON.parse(token);
    take();
    return value;
  }

  function fill<Holder extends object>(
    holder: Holder,
    open: string,
    close: string,
    readMember: (holder: Holder) => unknown,
  ): Holder {
    holders.push(holder);
    for (skip(open); !isAt(close); isAt(",") && take()) {
      readMember(holder);
      if (!isAt(",") && !isAt(close)) throw unexpected(`a comma or ${close}`);
    }
    take();
    holders.pop();
    return holder;
  }
}

/** Members that are unchanged are the old ones already, so one level is enough to compare. */
function isAsBefore(value: object, old: unknown): boolean {
  if (!isObject(old) || Object.getPrototypeOf(old) !== Object.getPrototypeOf(value)) return false;
  const [mine, theirs] = [value, old].map((one) => {
    if (one instanceof Map || one instanceof Set) return [...one.entries()].flat();
    if (Array.isArray(one)) return [one.length, ...Object.entries(one).flat()];
    return isPlainObject(one) ? Object.entries(one).flat() : [writeLiteral(one)];
  });
  return mine.length === theirs.length && mine.every((one, at) => Object.is(one, theirs[at]));
}
