import { toBase64 } from "../core/base64.ts";
import { FROM_BASE64 } from "../redis/bytes.ts";
import { type SetOptions, setWords } from "../core/option_words.ts";
import { sendCommand, undecodable, unencodable } from "./commands/declare.ts";
import { ok, orNull } from "./commands/decoders.ts";
import type { Batcher } from "./http/batcher.ts";
import { bytesRequest, fitsInPath } from "./http/rest_request.ts";
import type { Argument } from "./types.ts";
import { invalidRequest } from "./upstash_redis_error.ts";

const SET_FROM_BASE64 = `#!lua flags=allow-key-locking
${FROM_BASE64}return redis.call("SET", KEYS[1], fromBase64(ARGV[1]), unpack(ARGV, 2))`;

const okOrNull = orNull(ok);

/**
 * Stores bytes as the body of a path-style SET. That form has no documented way to carry an empty
 * value, an option without a value or some keys, so those go as base64 to a script.
 */
export async function setBytes(
  batcher: Batcher,
  key: string,
  value: Uint8Array,
  options?: SetOptions,
): Promise<"OK" | null> {
  if (!(value instanceof Uint8Array)) throw invalidRequest("setBytes needs a Uint8Array");
  let words: unknown[];
  try {
    words = setWords(options);
  } catch (error) {
    throw unencodable("SET", error);
  }
  if (value.length === 0) return await sendCommand(batcher, ["SET", key, "", ...words], okOrNull);
  if (!fitsInPath(key) || options?.nx || options?.xx || options?.keepTtl) {
    const command = ["EVAL", SET_FROM_BASE64, 1, key, toBase64(value), ...words];
    return await sendCommand(batcher, command, okOrNull);
  }
  const lifetime = words.length > 0 ? [words as [string, Argument]] : [];
  const request = bytesRequest(["set", key], value, lifetime);
  const sent = batcher.inTurn((transport) => transport.send(request));
  const [{ result }] = await batcher.traced("SET", sent);
  try {
    return ok(result);
  } catch (error) {
    throw undecodable("SET", false, error);
  }
}
