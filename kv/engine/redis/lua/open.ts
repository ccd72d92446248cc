import { Script } from "../../../../core/redis/script.ts";
import { FORMAT } from "../layout.ts";
import { BASICS, FIXED_KEYS, NEVER } from "./shared.ts";

/**
 * KEYS: all. ARGV: "create" to make the database if it has no key at all.
 * Replies with the number of its keys that exist, its format, and the milliseconds until an entry
 * may expire.
 */
export const OPEN: Script = new Script(
  `${BASICS}${FIXED_KEYS}
local found = call("EXISTS", unpack(KEYS))
if found == 0 and ARGV[1] == "create" then
  call("HSET", META, "format", "${FORMAT}")
  call("ZADD", INDEX, "0", MARK)
  call("ZADD", EXPIRY, "${NEVER}", MARK)
  call("ZADD", QUEUE, "${NEVER}", MARK)
  for i = 5, #KEYS do call("HSET", KEYS[i], MARK, "") end
  found = #KEYS
end
local meta = call("HMGET", META, "format", "nextExpiry")
return { found, meta[1] or "", meta[2] and digits(meta[2] - now()) or "" }
`,
  ["primary-only"],
);

/** INFO from the node of a cluster that holds KEYS. */
export const MEMORY_INFO: Script = new Script(
  `local info = redis.pcall("INFO", "memory")
return type(info) == "string" and info or ""
`,
);
