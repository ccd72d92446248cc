// JSON that loses nothing in silence. JSON.parse rounds a number that a double cannot hold, and
// JSON.stringify empties a Map. These functions refuse such a value, or keep it as it was written.
import { isPlainObject } from "./arguments.ts";

type Reviver = (name: string, value: unknown, context?: { source?: string }) => unknown;

const { rawJSON, isRawJSON } = JSON as unknown as {
  rawJSON(text: string): object;
  isRawJSON(value: unknown): boolean;
};

// A reviver makes parsing several times slower, so it is used only for text that matches these.
const MAY_BE_ROUNDED = /(^|[\s:,[-])\d{16}|\d[eE]\+?\d{3}/;
const MAY_BE_RESPELT = /\d{16}|\d[.eE]|-0/;

/** The JSON has an integer that would be rounded, or a number that overflows. */
export class InexactNumberError extends RangeError {
  readonly #digits?: string;

  constructor(digits?: string) {
    super("a number is too large to keep exactly: write it as a string");
    this.#digits = digits;
  }

  /** Its exact value, if it is written as an integer. A log of the error does not show it. */
  get integer(): bigint | undefined {
    return this.#digits === undefined ? undefined : BigInt(this.#digits);
  }
}

/**
 * `JSON.parse` for text that others may have written. Whatever `JSON.stringify` gave reads back.
 *
 * @throws {InexactNumberError} In place of rounding.
 */
export function parseExactly(text: string): unknown {
  return JSON.parse(text, MAY_BE_ROUNDED.test(text) ? refuseRounding : undefined);
}

/** Throws an {@linkcode InexactNumberError} where `parseExactly` would. */
export function checkNumbers(text: string): void {
  if (MAY_BE_ROUNDED.test(text)) JSON.parse(text, refuseRounding);
}

/** `parsed` again, in a form from which `JSON.stringify` gives each number as `text` spells it. */
export function withNumbersAsWritten<Json>(parsed: Json, text: string): Json {
  return MAY_BE_RESPELT.test(text) ? JSON.parse(text, keepSpelling) : parsed;
}

/** The text of a number, or of one that `withNumbersAsWritten` kept. Nothing for other values. */
export function numberText(value: unknown): string | undefined {
  return typeof value === "number" || isRawJSON(value) ? JSON.stringify(value) : undefined;
}

const refuseRounding: Reviver = (_name, value, { source = "" } = {}) => {
  if (typeof value !== "number" || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
  const digits = /^(-?\d+)(\.0+)?$/.exec(source)?.[1];
  const isExact = Number.isFinite(value) &&
    (!digits || `${value}` === digits || BigInt(value) === BigInt(digits));
  if (isExact) return value;
  throw new InexactNumberError(digits);
};

const keepSpelling: Reviver = (_name, value, { source = "" } = {}) =>
  typeof value === "number" && `${value}` !== source ? rawJSON(source) : value;

/**
 * The text that `setJson` stores. Whatever JSON would empty or turn to null is a TypeError that
 * names its path. A property that is undefined or a function is left out, as usual.
 */
export function toJsonText(value: unknown): string {
  const holders: object[] = [];
  const keys: string[] = [];
  const text = JSON.stringify(value, function (this: Record<string, unknown>, key, item: unknown) {
    while (holders.length > 0 && holders.at(-1) !== this) holders.pop();
    keys[holders.length] = key;
    const lost = item === null ? invalidDate(this[key]) : lossOf(item, Array.isArray(this));
    if (lost) {
      throw new TypeError(`setJson: ${pathOf(holders, keys)} is ${lost}, which JSON cannot hold`);
    }
    if (typeof item === "object" && item !== null) holders.push(item);
    return item;
  });
  if (text === undefined) throw new TypeError(`setJson: ${typeof value} has no JSON form`);
  return text;
}

/**
 * What `getJson` gives: null for a missing key. Text that is not JSON is a SyntaxError, and a number
 * that would be rounded is an InexactNumberError.
 */
export function fromJsonText<T>(text: string | null): T | null {
  if (text === null) return null;
  try {
    return parseExactly(text) as T;
  } catch (error) {
    if (error instanceof InexactNumberError) {
      error.message = "getJson: the stored value has a number that is too large to keep exactly. " +
        "Read its text with get().";
      throw error;
    }
    // The parser's own message quotes the stored value, which may be a secret.
    throw new SyntaxError("getJson: the stored value is not JSON");
  }
}

/** What `item` is, if JSON would lose it. Its `toJSON` has been called already. */
function lossOf(item: unknown, inArray: boolean): string | undefined {
  switch (typeof item) {
    case "string":
    case "boolean":
      return;
    case "number":
      return Number.isFinite(item) ? undefined : String(item);
    case "bigint":
      return "a BigInt";
    case "object":
      return lossOfObject(item!);
    default:
      if (inArray) return item === undefined ? "undefined" : `a ${typeof item}`;
  }
}

function lossOfObject(item: object): string | undefined {
  if (Array.isArray(item) || isPlainObject(item)) return;
  if (item instanceof Number || item instanceof String || item instanceof Boolean) {
    return lossOf(item.valueOf(), false);
  }
  const losesContents = item instanceof Map || item instanceof Set || item instanceof Error ||
    ArrayBuffer.isView(item) || Object.keys(item).length === 0;
  if (losesContents) return `an instance of ${item.constructor?.name || "a class"}`;
}

function invalidDate(original: unknown): string | undefined {
  if (original instanceof Date) return "an invalid Date";
}

/** The first key is the empty one under which JSON.stringify holds the whole value. */
function pathOf(holders: object[], keys: string[]): string {
  return holders.reduce<string>((path, holder, depth) => {
    const key = keys[depth + 1];
    if (Array.isArray(holder)) return `${path}[${key}]`;
    return /^[a-z_$][\w$]*$/i.test(key) ? `${path}.${key}` : `${path}[${JSON.stringify(key)}]`;
  }, "value");
}
