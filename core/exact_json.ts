// JSON.parse rounds a number that a double cannot hold. These functions refuse such a number, or
// keep it as it was written.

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
