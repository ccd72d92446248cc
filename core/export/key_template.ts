import { isObject, isPlainObject, memberOf } from "../arguments.ts";
import { numberText } from "../exact_json.ts";
import { NotAnEntry } from "./lines.ts";

const PLACEHOLDER = /(\{\{|\}\}|\{[^{}]+\})/;

type Scalar = string | number | boolean;
/** Fixed text, or a field of the record. */
type Piece = string | { field: string };

/** A key in which `{name}` stands for a field of a record. */
export class KeyTemplate {
  /** Whether it was given as text, and not as the parts of a Deno KV key. */
  readonly isText: boolean;
  readonly #parts: (Piece[] | Exclude<Deno.KvKeyPart, string>)[];

  constructor(key: string | Deno.KvKey) {
    this.isText = typeof key === "string";
    this.#parts = [key].flat().map((part) => typeof part === "string" ? toPieces(part) : part);
    if (!this.#parts.flat().some((piece) => isObject(piece) && "field" in piece)) {
      throw new TypeError('The key must name a field of the records, as in ["users","{id}"]');
    }
  }

  /** The parts of a record's key. A part that is one field alone keeps that field's type. */
  keyOf(record: object): Deno.KvKeyPart[] {
    return this.#parts.map((part) => {
      if (!Array.isArray(part)) return part;
      const values = part.map((piece) =>
        typeof piece === "string" ? piece : fieldOf(record, piece.field)
      );
      return values.length === 1 ? values[0] : values.join("");
    });
  }
}

function toPieces(text: string): Piece[] {
  // Splitting by a pattern with a group puts its matches at the odd places.
  return text.split(PLACEHOLDER).map((piece, index): Piece => {
    if (index % 2 === 1) return piece.length === 2 ? piece[0] : { field: piece.slice(1, -1) };
    if (!/[{}]/.test(piece)) return piece;
    throw new TypeError("In the key, write a field as {name}, and a brace as {{ or }}");
  }).filter((piece) => piece !== "");
}

function fieldOf(record: object, field: string): Scalar {
  const value = lookUp(record, field);
  const name = JSON.stringify(field);
  if (value === undefined) {
    const advice = adviceOnArray(record, (first) => lookUp(first, field) !== undefined);
    throw new NotAnEntry(`the record has no field ${name}${advice}`);
  }
  if (value !== null && !isObject(value)) return value as Scalar;
  const number = numberText(value);
  if (number) return number;
  throw new NotAnEntry(`the field ${name} must be text, a number or a boolean to go in a key`);
}

/** A field's own name comes first, since it may hold a dot. */
function lookUp(record: unknown, field: string): unknown {
  return memberOf(record, field) ?? field.split(".").reduce(memberOf, record);
}

const DEEPEST = 4;

/**
 * Advice for a document such as {"users":[…]}, which is how many programs save their records. It is
 * empty unless an array in `json` begins with an object that `isRecord`.
 */
export function adviceOnArray(json: unknown, isRecord: (first: object) => boolean): string {
  const path = findArray(json, isRecord, DEEPEST);
  return path ? `, but an array in it holds records: load the array at ${path}` : "";
}

function findArray(json: unknown, isRecord: (first: object) => boolean, depth: number): string {
  if (depth === 0 || !isPlainObject(json)) return "";
  for (const [name, member] of Object.entries(json)) {
    // A name that is no plain word may be somebody's data, which no message quotes.
    const step = /^[\p{L}\p{N}_-]{1,40}$/u.test(name) ? name : "NAME";
    if (Array.isArray(member) && isPlainObject(member[0]) && isRecord(member[0])) return step;
    const below = findArray(member, isRecord, depth - 1);
    if (below) return `${step}.${below}`;
  }
  return "";
}
