import { Script } from "../../../../redis/script.ts";
import { BASICS, FIXED_KEYS } from "./shared.ts";

/** Enough for a fair estimate of a key with values of mixed sizes, at a fixed cost. */
const MEMORY_SAMPLES = 100;

/**
 * KEYS: the fixed ones, then any others of the database. Replies with its format, its entries, its
 * messages and the bytes of KEYS, or -1 if the server does not tell those. A key that is missing or
 * of the wrong type counts as empty.
 */
export const DESCRIBE: Script = new Script(
  `${BASICS}${FIXED_KEYS}
local function count(...)
  local reply = redis.pcall(...)
  return type(reply) == "number" and reply or 0
end

local bytes = 0
for i = 1, #KEYS do
  local usage = redis.pcall("MEMORY", "USAGE", KEYS[i], "SAMPLES", "${MEMORY_SAMPLES}")
  if type(usage) == "table" then
    bytes = -1
    break
  end
  bytes = bytes + (usage or 0)
end

local format = redis.pcall("HGET", META, "format")
local entries = count("ZLEXCOUNT", INDEX, "-", "(" .. MARK) - count("ZCOUNT", EXPIRY, "-inf", digits(now()))
local messages = math.max(0, count("ZCARD", QUEUE) - 1)
return { type(format) == "string" and format or "", digits(math.max(0, entries)), digits(messages), digits(bytes) }
`,
  ["no-writes"],
);

/** KEYS: all. Removes the database if it has no entry and no message, which leaves only each MARK. */
export const DROP_IF_EMPTY: Script = new Script(
  `${BASICS}${FIXED_KEYS}
if call("ZCARD", INDEX) > 1 or call("ZCARD", QUEUE) > 1 then return 0 end
return call("DEL", unpack(KEYS))
`,
  ["primary-only"],
);
