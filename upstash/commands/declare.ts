// What a command is declared with: `method`, and the encoders of its parameters.
import { flag, type Option, plainObject } from "../../core/option_words.ts";
import type { Batcher } from "../http/batcher.ts";
import { encodeCommand } from "../http/rest_request.ts";
import { isReadOnly } from "../read_commands.ts";
import type { Fields, OneOrMany } from "../types.ts";
import { invalidRequest, UpstashRedisError } from "../upstash_redis_error.ts";
import type { Decoder } from "./decoders.ts";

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
  // Worked out at the first call, since a program uses few of the commands that it imports.
  let known: { readOnly: boolean } | undefined;
  // UpstashRedis calls each method with its batcher as `this`.
  return function (this: Batcher, ...parameters: Parameters): Promise<Result> {
    known ??= { readOnly: isReadOnly(words) };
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
