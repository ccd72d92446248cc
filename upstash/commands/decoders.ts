// Decoders: each checks the shape of a reply and gives a method's result, or throws.
import type { Reply } from "../types.ts";
import { UpstashRedisError } from "../upstash_redis_error.ts";

export type Decoder<Result> = (reply: unknown) => Result;

export function unexpected(expected: string): never {
  throw new TypeError(`the reply is not ${expected}`);
}

/** Any reply. The caller names its type. */
export function raw<Result = Reply>(reply: unknown): Result {
  return reply as Result;
}

export function text(reply: unknown): string {
  return typeof reply === "string" ? reply : unexpected("a string");
}

export function ok(reply: unknown): "OK" {
  return reply === "OK" ? reply : unexpected("OK");
}

export function integer(reply: unknown): number {
  if (typeof reply === "bigint") throw unsafeInteger(reply);
  return Number.isInteger(reply) ? reply as number : unexpected("an integer");
}

/** A double, which Redis sends as text. */
export function float(reply: unknown): number {
  if (typeof reply === "number") return reply;
  const digits = text(reply);
  const value = Number(digits.replace(/^([+-]?)inf$/i, "$1Infinity"));
  return Number.isNaN(value) || digits === "" ? unexpected("a number") : value;
}

/** The result of INCRBYFLOAT, which is more precise than a double and can hold a larger integer. */
export function decimal(reply: unknown): number {
  const value = float(reply);
  if (typeof reply === "string" && /^-?\d+$/.test(reply)) {
    const exact = BigInt(reply);
    if (!Number.isFinite(value) || BigInt(value) !== exact) throw unsafeInteger(exact);
  }
  return value;
}

export function orNull<Result>(decode: Decoder<Result>): Decoder<Result | null> {
  return (reply) => reply === null ? null : decode(reply);
}

export function array(reply: unknown): unknown[] {
  return Array.isArray(reply) ? reply : unexpected("an array");
}

export function arrayOf<Item>(decode: Decoder<Item>): Decoder<Item[]> {
  return (reply) => array(reply).map((item) => decode(item));
}

/** A flat array of names and values, as one item for each pair. */
export function pairsOf<Item>(decode: (name: string, value: unknown) => Item): Decoder<Item[]> {
  return (reply) => {
    const flat = array(reply);
    if (flat.length % 2 !== 0) unexpected("an array of pairs");
    const items: Item[] = [];
    for (let index = 0; index < flat.length; index += 2) {
      items.push(decode(text(flat[index]), flat[index + 1]));
    }
    return items;
  };
}

/** A flat array of names and values, as an object. `__proto__` is a name like any other. */
export function recordOf<Value>(decode: Decoder<Value>): Decoder<Record<string, Value>> {
  const entries = pairsOf((name, value) => [name, decode(value)] as const);
  return (reply) => Object.fromEntries(entries(reply));
}

/** For a command that gives one item or, when given a count, an array. Overloads say which. */
export function oneOrArrayOf<Item>(decode: Decoder<Item>): Decoder<never> {
  const many = arrayOf(decode);
  return (reply) => (Array.isArray(reply) ? many(reply) : orNull(decode)(reply)) as never;
}

export const textOrNull: Decoder<string | null> = orNull(text);
export const texts: Decoder<string[]> = arrayOf(text);
export const textsOrNulls: Decoder<(string | null)[]> = arrayOf(textOrNull);
export const integers: Decoder<number[]> = arrayOf(integer);

function unsafeInteger(value: bigint): UpstashRedisError {
  return new UpstashRedisError(
    "UNSAFE_INTEGER",
    `The command ran, but a number cannot hold its result, ${value}. See this error's value.`,
    { value },
  );
}
