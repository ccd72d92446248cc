import { isPlainObject } from "./arguments.ts";
import { InexactNumberError, parseExactly } from "./exact_json.ts";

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
