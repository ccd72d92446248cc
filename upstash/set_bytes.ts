import { type SetOptions, setWords } from "../core/set_options.ts";
import { ok, orNull } from "./commands/declare/decoders.ts";
import { sendCommand, undecodable, unencodable } from "./commands/declare/method.ts";
import type { Batcher } from "./http/batcher.ts";
import { bytesRequest, fitsInPath } from "./http/rest_request.ts";
import type { Argument } from "./types.ts";
import { invalidRequest } from "./upstash_redis_error.ts";

// It decodes in blocks, because gsub with a call for each byte can take quadratic time on Upstash.
const SET_FROM_HEX = `#!lua flags=allow-key-locking
local hex, blocks = ARGV[1], {}
for start = 1, #hex, 1024 do
  local digits, bytes = { string.byte(hex, start, math.min(start + 1023, #hex)) }, {}
  for index = 1, #digits / 2 do
    local high, low = digits[2 * index - 1], digits[2 * index]
    bytes[index] = (high - (high > 57 and 87 or 48)) * 16 + low - (low > 57 and 87 or 48)
  end
  blocks[#blocks + 1] = string.char(unpack(bytes))
end
return redis.call("SET", KEYS[1], table.concat(blocks), unpack(ARGV, 2))`;

const okOrNull = orNull(ok);

/**
 * Stores bytes as the body of a path-style SET. That form has no documented way to carry an empty
 * value, an option without a value or some keys, so those go as hex to a script.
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
    // The runtime has this method, but Deno 2.5's types lack it.
    const hex = (value as unknown as { toHex(): string }).toHex();
    return await sendCommand(batcher, ["EVAL", SET_FROM_HEX, 1, key, hex, ...words], okOrNull);
  }
  const lifetime = words.length > 0 ? [words as [string, Argument]] : [];
  const request = bytesRequest(["set", key], value, lifetime);
  const [{ result }] = await batcher.inTurn((transport) => transport.send(request));
  try {
    return ok(result);
  } catch (error) {
    throw undecodable("SET", false, error);
  }
}
