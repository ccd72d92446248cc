// What a command is declared with: `method`, an encoder of its parameters and a decoder of its reply.
import { flag, type Option, plainObject } from "../../core/option_words.ts";
import type { Batcher } from "../http/batcher.ts";
import { encodeCommand } from "../http/rest_request.ts";
import { isReadOnly } from "../read_commands.ts";
import type { Fields, OneOrMany, Reply } from "../types.ts";
import { invalidRequest, UpstashRedisError } from "../upstash_redis_error.ts";

/** Turns a method's parameters into the command's arguments. It throws a TypeError to refuse them. */
export type Encoder<Parameters extends unknown[]> = (...parameters: Parameters) => unknown[];

/** Queues one command, and gives its decoded reply. */
export function sendCommand<Result>(
  batcher: Batcher,
  command: readonly unknown[],
  decode: Decoder<Result>,
  { readOnly, bytes = false }: { readOnly?: boolean; bytes?: boolean } = {},
): Promise<Result> {
  const result = new Promise<Result>((resolve, reject) => {
    const json = encodeCommand(command);
    const name = command[0] as string;
    const onlyReads = readOnly ?? isReadOnly(command);
    batcher.add({
      name,
      json,
      readOnly: onlyReads,
      bytes,
      reject,
      resolve(reply) {
        try {
          resolve(decode(reply));
        } catch (error) {
          reject(undecodable(name, onlyReads, error));
        }
      },
    });
  });
  return batcher.traced(command?.[0] as string, result);
}

/** The error for a reply that a decoder refused. */
export function undecodable(name: string, readOnly: boolean, error: unknown): UpstashRedisError {
  return error instanceof UpstashRedisError ? error : new UpstashRedisError(
    "INVALID_RESPONSE",
    `${name}: ${(error as Error).message}`,
    { outcomeUnknown: !readOnly },
  );
}

/** The error for parameters that an encoder refused. */
export function unencodable(name: string, error: unknown): UpstashRedisError {
  return invalidRequest(`${name}: ${(error as Error).message}`);
}

/** Declares the method for a command. Without `encode`, the parameters are the arguments. */
export function method<Parameters extends unknown[], Result>(
  command: string,
  decode: Decoder<Result>,
  encode: Encoder<Parameters> = (...parameters) => parameters,
): (...parameters: Parameters) => Promise<Result> {
  const words: unknown[] = command.split(" ");
  const known = { readOnly: isReadOnly(words) };
  // UpstashRedis calls each method with its batcher as `this`.
  return function (this: Batcher, ...parameters: Parameters): Promise<Result> {
    try {
      return sendCommand(this, words.concat(encode(...parameters)), decode, known);
    } catch (error) {
      return Promise.reject(unencodable(command, error));
    }
  };
}

// Encoders: each checks part of a method's parameters and gives arguments, or throws a TypeError.

/** Items given one by one, in arrays, or both. There must be at least one. */
export function items(...lists: OneOrMany<unknown>[]): unknown[] {
  return flatten(lists);
}

/** A key, then at least one item. */
export function keyAndItems(key: string, ...lists: OneOrMany<unknown>[]): unknown[] {
  return [key, ...flatten(lists)];
}

/** At least one item, after their number. */
export function counted(list: OneOrMany<unknown>): unknown[] {
  const all = flatten([list]);
  return [all.length, ...all];
}

/** A key, and a count if there is one. */
export function keyAndCount(key: string, count?: number): unknown[] {
  return count === undefined ? [key] : [key, count];
}

/** An object's names and values, in turn, without the undefined ones. One pair must be left. */
export function pairs(fields: Fields): unknown[] {
  const entries = Object.entries(plainObject(fields, "the names and values"));
  if (entries.length === 0) throw new TypeError("the object of names and values is empty");
  const defined = entries.filter(([, value]) => value !== undefined);
  // With none left, the first undefined is refused as any other would be, with its position.
  return (defined.length > 0 ? defined : entries).flat();
}

function flatten(lists: OneOrMany<unknown>[]): unknown[] {
  const all: unknown[] = [];
  // Array.flat would drop the holes of a sparse array, and shift what follows them.
  for (const list of lists) {
    if (Array.isArray(list)) { for (const item of list) all.push(item); }
    else all.push(list);
  }
  if (all.length === 0) throw new TypeError("the list is empty; give at least one item");
  return all;
}

export const GT_LT: Record<string, Option> = { gt: flag("GT"), lt: flag("LT") };

// Decoders: each checks the shape of a reply and gives a method's result, or throws.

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
