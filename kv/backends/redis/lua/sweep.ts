import { Script } from "../../../../redis/script.ts";
import { MAX_MUTATIONS } from "../../../database/limits.ts";
import { BASICS, FIXED_KEYS, RECORDS, SHARD_OF } from "./shared.ts";

/**
 * KEYS: all. Removes as many expired entries as one commit can write. Replies with the milliseconds
 * until the next expires, or "".
 */
export const SWEEP: Script = new Script(
  `${BASICS}${FIXED_KEYS}${RECORDS}${SHARD_OF}
if not isWhole() then return nil end
local keys = call("ZRANGE", EXPIRY, "-inf", digits(now()), "BYSCORE", "LIMIT", 0, ${MAX_MUTATIONS})
if #keys > 0 then
  local keysByShard = {}
  for _, key in ipairs(keys) do addTo(keysByShard, shardOf(key), key) end
  call("ZREM", INDEX, unpack(keys))
  for shard, group in pairs(keysByShard) do call("HDEL", shard, unpack(group)) end
  call("ZREM", EXPIRY, unpack(keys))
end

local first = call("ZRANGE", EXPIRY, 0, 0, "WITHSCORES")
if first[1] == MARK then
  call("HDEL", META, "nextExpiry")
  return ""
end
call("HSET", META, "nextExpiry", digits(tonumber(first[2])))
return digits(first[2] - now())
`,
  ["primary-only"],
);
