import { isObject } from "../../core/arguments.ts";
import { containing, foldCase } from "./contains.ts";
import { FieldPath } from "./field_path.ts";

const OPERATOR = /^\s*([=!<>~]+)\s*(.*?)\s*$/s;
const ISO_TIME =
  /^(\d{4}-\d\d(?:-\d\d)?)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?)(Z|[+-]\d\d:?\d\d)?)?$/;
const SECOND_CONDITION = /\s(and|or|&&|\|\|)\s+\S+\s*[=!<>~]/i;

/** Each is given the order of a field and the operand, which is NaN if they are only unequal. */
const COMPARISONS: Record<string, (order: number) => boolean> = {
  "=": (order) => order === 0,
  "!=": (order) => order !== 0,
  "<": (order) => order < 0,
  "<=": (order) => order <= 0,
  ">": (order) => order > 0,
  ">=": (order) => order >= 0,
};

/** The value of a condition, in each form that a field may need. */
interface Operand {
  /** JSON, or else the bare text. */
  value: unknown;
  /** An integer with all of its digits. */
  integer?: bigint;
  /** Unix milliseconds, for text in ISO 8601. */
  time?: number;
}

/** A field path, an operator and a value, as in `total > 500`. It is never run as code. */
export class Condition {
  readonly path: FieldPath;
  /** The value as the user wrote it. */
  readonly operandText: string;
  /** Whether a field's value passes. */
  readonly test: (field: unknown) => boolean;
  /** Whether a field's value is of a type that the operand can be compared with. */
  readonly compares: (field: unknown) => boolean;

  /** @throws {SyntaxError} If `text` is no condition. */
  constructor(text: string) {
    const unreadable = (why: string) =>
      new SyntaxError(`The condition ${JSON.stringify(text)} cannot be read: ${why}`);
    const path = FieldPath.atStartOf(text.trimStart());
    const [, operator, operandText] = OPERATOR.exec(text.trimStart().slice(path?.text.length)) ??
      [];
    if (!path || !operator) {
      throw unreadable("write a field, an operator and a value, as in 'total > 500'");
    }
    const comparison = COMPARISONS[operator];
    if (!comparison && operator !== "~") throw unreadable("the operators are = != < <= > >= and ~");
    const operand = parseOperand(operandText);
    if (typeof operand === "string") throw unreadable(operand);
    const hasOrder = typeof operand.value === "number" || typeof operand.value === "string";
    if (/[<>]/.test(operator) && !hasOrder) {
      throw unreadable(`${operator} compares numbers, text and dates`);
    }
    this.path = path;
    this.operandText = operandText;
    if (comparison) {
      this.test = (field) => comparison(orderOf(field, operand) ?? NaN);
      this.compares = (field) => operand.value === null || orderOf(field, operand) !== undefined;
    } else {
      this.test = containsTest(operand, operandText);
      this.compares = (field) => typeof field === "string" || isList(field);
    }
  }
}

/** Gives the reason if `text` is no value. */
function parseOperand(text: string): Operand | string {
  if (text === "") return 'it lacks a value. Empty text is ""';
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    // Taken for bare text, each of these would match nothing, or with != everything.
    if (SECOND_CONDITION.test(text)) return "give each condition by itself. All of them must hold";
    if (/^["'[{=<>~]/.test(text)) return "its value is not JSON. Put text between double quotes";
    value = text;
  }
  // A bigint is printed as 5n.
  const digits = /^(-?(?:0|[1-9]\d*))n?$/.exec(text)?.[1];
  return { value, integer: digits ? BigInt(digits) : undefined, time: parseTime(value) };
}

/** A time without a zone is in UTC, as dates are printed. */
function parseTime(value: unknown): number | undefined {
  const [, day, time = "00:00", zone = "Z"] = typeof value === "string" && ISO_TIME.exec(value) ||
    [];
  // Date.parse would take February 30 for a day in March.
  if (!day || !new Date(day).toJSON()?.startsWith(day)) return undefined;
  return Date.parse(`${day}T${time}${zone}`);
}

/** Below, at or above 0. It is NaN for unequal values without an order, and undefined across types. */
function orderOf(field: unknown, { value, integer, time }: Operand): number | undefined {
  const number = typeof value === "number" ? value : undefined;
  if (typeof field === "number") return compare(field, number ?? integer);
  if (typeof field === "string") {
    return typeof value === "string" ? compare(field, value) : undefined;
  }
  if (field instanceof Date) return compare(field.getTime(), time);
  const big = bigintOf(field);
  if (big !== undefined) return compare(big, integer ?? number);
  if (typeof field !== typeof value) return undefined;
  return equalsJson(field, value) ? 0 : NaN;
}

function compare<Value extends number | bigint | string>(a: Value, b?: Value): number | undefined {
  if (b === undefined) return undefined;
  return a < b ? -1 : a > b ? 1 : a <= b ? 0 : NaN;
}

/** A KvU64 inside another value is stored as a plain `{ value }`, so its shape is what counts. */
function bigintOf(field: unknown): bigint | undefined {
  const isBoxed = isObject(field) && "value" in field && Object.keys(field).length <= 1;
  const inner = isBoxed ? field.value : field;
  return typeof inner === "bigint" ? inner : undefined;
}

function equalsJson(field: unknown, json: unknown): boolean {
  if (!isObject(json) || !isObject(field)) return field === json;
  const members = Object.entries(json);
  return Object.getPrototypeOf(field) === Object.getPrototypeOf(json) &&
    Object.keys(field).length === members.length &&
    members.every(([name, value]) =>
      Object.hasOwn(field, name) &&
      orderOf(Reflect.get(field, name), { value, time: parseTime(value) }) === 0
    );
}

/** Text contains its parts, and an array or a Set its elements. Letter case does not count. */
function containsTest(operand: Operand, spelt: string): (field: unknown) => boolean {
  const text = typeof operand.value === "string" ? operand.value : spelt;
  const [isIn, folded] = [containing(text), foldCase(text)];
  const isOperand = (element: unknown) =>
    typeof element === "string" ? foldCase(element) === folded : orderOf(element, operand) === 0;
  return (field) => {
    if (typeof field === "string") return isIn(field);
    return isList(field) && (Array.isArray(field) ? field : [...field]).some(isOperand);
  };
}

function isList(value: unknown): value is unknown[] | Set<unknown> {
  return Array.isArray(value) || value instanceof Set;
}
