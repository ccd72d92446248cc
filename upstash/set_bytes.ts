import type { Batcher } from "./batcher.ts";
import { run, undecodable, unencodable } from "./commands/method.ts";
import { ok, orNull } from "./commands/replies.ts";
import { type SetOptions, setOptions } from "./commands/strings.ts";
import { bytesRequest, fitsInPath } from "./direct_requests.ts";
import type { Transport } from "./transport.ts";
import type { Argument } from "./types.ts";
import { invalidRequest } from "./upstash_redis_error.ts";

const SET_FROM_HEX = `#!lua flags=allow-key-locking
local value = string.gsub(ARGV[1], "..", function(hex) return string.char(tonumber(hex, 16)) end)
return redis.call("SET", KEYS[1], value, unpack(ARGV, 2))`;

const okOrNull = orNull(ok);

/**
 * Stores bytes as the body of a path-style SET. That form has no documented way to carry an empty
 * value, an option without a value or some keys, so those go as hex to a script.
 */
export async function setBytes(
  batcher: Batcher,
  transport: Transport,
  key: string,
  value: Uint8Array,
  options?: SetOptions,
): Promise<"OK" | null> {
  if (!(value instanceof Uint8Array)) throw invalidRequest("setBytes needs a Uint8Array");
  let words: unknown[];
  try {
    words = setOptions(options);
  } catch (error) {
    throw unencodable("SET", error);
  }
  if (value.length === 0) return await run(batcher, ["SET", key, "", ...words], false, okOrNull);
  if (!fitsInPath(key) || options?.nx || options?.xx || options?.keepTtl) {
    // The runtime has this method, but Deno 2.5's types lack it.
    const hex = (value as unknown as { toHex(): string }).toHex();
    return await run(batcher, ["EVAL", SET_FROM_HEX, 1, key, hex, ...words], false, okOrNull);
  }
  const lifetime = words.length > 0 ? [words as [string, Argument]] : [];
  const request = bytesRequest(["set", key], value, lifetime);
  const [{ result }] = await batcher.inTurn(() => transport.send(request));
  try {
    return ok(result);
  } catch (error) {
    throw undecodable("SET", false, error);
  }
}
