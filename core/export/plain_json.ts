// Turns plain JSON, and what `kvkit list --json` prints, into the lines of an export.
import { checkExpiry, isObject } from "../arguments.ts";
import { numberText, withNumbersAsWritten } from "../exact_json.ts";
import { NameSet } from "../name_set.ts";
import { adviceOnArray, type KeyTemplate } from "./key_template.ts";
import { MAX_DEPTH, NotAnEntry, tooDeep } from "./lines.ts";
import { checkStore, ForeignLine, type StoreKind } from "./mark.ts";

type Json = Record<string, unknown>;

/** The fields of an entry as `kv.list` and `scan` give it, and as `multiSet` takes it. */
const ENTRY_FIELDS = ["key", "value", "versionstamp", "expiresAt", "expireIn"];

/** Stands where an export has `{ type, value }`, for a value that is taken as it is. */
export class PlainValue {
  readonly value: unknown;

  constructor(value: unknown) {
    this.value = value;
  }
}

/**
 * A line without an export's mark, as an export would have it. The look of a value never decides how
 * it is read: it is typed only if all parts of its key are, or if kvkit printed it.
 */
export function fromEntry(json: Json, text: string, store: StoreKind): Json {
  const { key, kvkit } = json;
  if (kvkit === "blob") {
    throw new TypeError("this only describes a blob; an export has its content");
  }
  if (Array.isArray(key) && (kvkit === "kv-entry" || key.every(isObject))) {
    checkStore("kv", store);
    return kvkit ? { ...json, key: key.map(toKeyPart) } : json;
  }
  if (kvkit === "redis-entry") checkStore("redis", store);
  if (store === "redis" && "key" in json && "type" in json) return json;

  if (!("key" in json && "value" in json)) {
    throw new NotAnEntry(`it lacks "key" or "value"${adviceOnArray(json, () => true)}`);
  }
  if (Object.keys(json).some((field) => !ENTRY_FIELDS.includes(field))) {
    throw new NotAnEntry(`it has a field other than ${ENTRY_FIELDS.join(", ")}`);
  }
  checkDepth(json.value);
  const expireIn = checkExpiry(json.expireIn ?? undefined);
  const expiresAt = expireIn === undefined ? json.expiresAt ?? undefined : Date.now() + expireIn;
  if (store === "kv") {
    return { key: [key].flat().map(toKeyPart), value: new PlainValue(json.value), expiresAt };
  }
  if (Array.isArray(key)) throw keyHasParts();
  const written = withNumbersAsWritten(json, text);
  return { ...stringLine(numberText(written.key) ?? key, written.value), expiresAt };
}

const utf8 = new TextEncoder();

/** Makes lines that store whole records, each under a key from the template. */
export class Records {
  readonly #template: KeyTemplate;
  readonly #store: StoreKind;
  readonly #keys = new NameSet();

  constructor(template: KeyTemplate, store: StoreKind) {
    if (store === "redis" && !template.isText) throw new TypeError(keyHasParts().message);
    this.#template = template;
    this.#store = store;
  }

  toLine(json: unknown, text: string): Json {
    if (!isObject(json)) throw new NotAnEntry("a record must be an object");
    checkDepth(json);
    if (this.#store === "kv") {
      const key = this.#template.keyOf(json).map((part) => new PlainValue(part));
      return { key, value: new PlainValue(json) };
    }
    const record = withNumbersAsWritten(json, text);
    return stringLine(String(this.#template.keyOf(record)[0]), record);
  }

  /** Throws if a line with this key has been made before. */
  checkIsFirst(key: unknown): void {
    // A bigint or bytes can only be a fixed part, which is the same in every key.
    const id = JSON.stringify(Array.isArray(key) ? key.map(unlessFixed) : key);
    if (!this.#keys.add(utf8.encode(id))) throw new TypeError("an earlier record has the same key");
  }
}

function unlessFixed(part: unknown): unknown {
  return typeof part === "bigint" || isObject(part) ? null : part;
}

/** As `kvkit set` does, it stores a JSON string as its text, and any other value as JSON. */
function stringLine(key: unknown, value: unknown): Json {
  return { key, type: "string", value: typeof value === "string" ? value : JSON.stringify(value) };
}

/** JSON has no bigint or bytes, so even a plain key spells those as an export does. */
function toKeyPart(part: unknown): unknown {
  return typeof part === "object" ? part : new PlainValue(part);
}

function keyHasParts(): ForeignLine {
  return new ForeignLine(
    'A key with parts is for Deno KV. A key of Valkey or Upstash is text, such as "user:1"',
  );
}

function checkDepth(value: unknown, depth = 0): void {
  if (!isObject(value)) return;
  if (depth >= MAX_DEPTH) throw tooDeep();
  for (const member of Object.values(value)) checkDepth(member, depth + 1);
}
