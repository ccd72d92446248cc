import type { Batcher } from "../../http/batcher.ts";
import { encodeCommand } from "../../http/encode_command.ts";
import { isReadOnly } from "../../read_commands.ts";
import { invalidRequest, UpstashRedisError } from "../../upstash_redis_error.ts";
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
