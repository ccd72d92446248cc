// Checks of what callers pass. A slip here could reach the wrong data, so each is a TypeError.
import type { BulkOptions, EntryInput, Source } from "./bulk/types.ts";

const BULK_OPTIONS = ["signal", "concurrency", "timeout", "onProgress"];
/** The options whose name says what they are, in every call that takes them. */
const CALLBACKS = [
  "onProgress",
  "onResult",
  "onDelete",
  "onPass",
  "onChange",
  "transform",
  "filter",
];
const FLAGS = ["overwrite", "allowEmpty", "dryRun", "mirror", "queue", "sizes", "eachVersion"];
/** The last two come with the entries of a scan. */
const ENTRY_FIELDS = ["key", "value", "expireIn", "expiresAt", "versionstamp"];
/** About 250,000 years. Deno 2.5 panics on an expiry that its dates cannot hold. */
export const LONGEST_EXPIRY_MS = 8e15;

export function isObject(value: unknown): value is object {
  return typeof value === "object" && value !== null;
}

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  return isObject(value) && [Object.prototype, null].includes(Object.getPrototypeOf(value));
}

/** An own member, so that a name such as "constructor" finds nothing that is inherited. */
export function memberOf(holder: unknown, name: string | number): unknown {
  return isObject(holder) && Object.hasOwn(holder, name) ? Reflect.get(holder, name) : undefined;
}

export function isSource(value: unknown): value is Source<unknown> {
  return isObject(value) && !ArrayBuffer.isView(value) &&
    (Symbol.iterator in value || Symbol.asyncIterator in value);
}

/** Tells one selector, or a list of them, from a source of keys or entries. */
export function areSelectors<Selectors>(what: unknown): what is Selectors {
  if (!Array.isArray(what)) return typeof what === "object" && !isSource(what);
  return what.length > 0 && what.every((item) => isPlainObject(item) && !("key" in item));
}

export function checkSource(value: unknown, what: string): void {
  if (!isSource(value)) throw new TypeError(`Expected an array or other iterable of ${what}`);
}

/** Refuses a field that would be ignored, such as the `prefix` in `wipe({ prefix })`. */
export function checkFields(object: object, known: string[], what: string): void {
  const stray = Object.keys(object).find((name) => !known.includes(name));
  if (stray !== undefined) {
    throw new TypeError(`Unknown ${what} ${JSON.stringify(stray)}; use ${known.join(", ")}`);
  }
}

/** Checks the options that every call takes, and that there is no other than those in `own`. */
export function checkOptions(options: BulkOptions, own: string[] = []): void {
  if (!isPlainObject(options as unknown) || "atomic" in options) {
    throw new TypeError("Options must be a plain object; a Deno KV store goes in as { kv }");
  }
  checkFields(options, [...BULK_OPTIONS, ...own], "option");
  const { concurrency = 1, timeout = 1 } = options;
  if (!Number.isInteger(concurrency) || concurrency < 1) {
    throw new TypeError("concurrency must be a whole number, 1 or more");
  }
  if (typeof timeout !== "number" || !(timeout > 0)) {
    throw new TypeError("timeout must be a number of seconds above 0");
  }
  for (const [name, value] of Object.entries(options)) {
    if (value === undefined) continue;
    if (["signal", "follow"].includes(name) && !(value instanceof AbortSignal)) {
      throw new TypeError(`${name} must be an AbortSignal`);
    }
    if (CALLBACKS.includes(name) && typeof value !== "function") {
      throw new TypeError(`${name} must be a function`);
    }
    // The text "false", from an environment variable, would otherwise count as true.
    if (FLAGS.includes(name) && typeof (value ?? false) !== "boolean") {
      throw new TypeError(`${name} must be true or false`);
    }
  }
  if (Reflect.get(options, "mirror") && Reflect.get(options, "overwrite") === false) {
    throw new TypeError("mirror replaces the keys that differ, so overwrite cannot be false");
  }
}

export function checkLimit(limit: number = Infinity): void {
  if (limit === Infinity || (Number.isInteger(limit) && limit > 0)) return;
  throw new TypeError("limit must be a whole number, 1 or more");
}

/** `expireIn` in whole milliseconds. */
export function checkExpiry(expireIn: unknown): number | undefined {
  if (expireIn === undefined) return undefined;
  if (typeof expireIn === "number" && expireIn >= 0 && expireIn <= LONGEST_EXPIRY_MS) {
    return Math.ceil(expireIn);
  }
  throw new TypeError(`expireIn must be a number of milliseconds from 0 to ${LONGEST_EXPIRY_MS}`);
}

/** An entry's `expireIn` is its own, else `expireIn`, else what is left until its `expiresAt`. */
export function toEntry<Key, Value>(
  input: EntryInput<Key, Value>,
  expireIn?: number,
): { key: Key; value: Value; expireIn?: number } {
  if (Array.isArray(input) && input.length === 2) {
    return { key: input[0], value: input[1], expireIn };
  }
  if (typeof input !== "object" || input === null || !("key" in input && "value" in input)) {
    throw new TypeError("Each entry must be [key, value] or { key, value, expireIn? }");
  }
  checkFields(input, ENTRY_FIELDS, "entry field");
  if (input.expireIn !== undefined) expireIn = input.expireIn;
  else expireIn ??= timeLeft(input.expiresAt);
  return { key: input.key, value: input.value, expireIn };
}

function timeLeft(expiresAt: unknown): number | undefined {
  if (expiresAt === undefined) return undefined;
  if (typeof expiresAt === "number") return Math.max(1, expiresAt - Date.now());
  throw new TypeError("expiresAt must be a number: Unix time in milliseconds");
}
