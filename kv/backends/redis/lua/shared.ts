// The Lua that several scripts share. It uses only the base, string, table and math libraries,
// which is all that Upstash is known to have.
//
// Every key of a database always exists, kept alive by a member called MARK. So a missing key is
// never mistaken for an empty one: a script that meets one replies nil, and writes nothing.
import { HASH_MODULUS, MARK, SHARDS, STAMP_LENGTH } from "../layout.ts";

/** The score of MARK in the sorted sets of times. */
export const NEVER: number = Number.MAX_SAFE_INTEGER;

export const BASICS: string = `
local call, byte, MARK = redis.call, string.byte, "${MARK}"

local clock
local function microseconds()
  if not clock then
    local time = call("TIME")
    clock = time[1] * 1000000 + time[2]
  end
  return clock
end

local function now() return math.floor(microseconds() / 1000) end

local function isWhole() return call("EXISTS", unpack(KEYS)) == #KEYS end
`;

export const FIXED_KEYS: string = `
local META, INDEX, EXPIRY, QUEUE, MESSAGES = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]

-- Lua's own conversion keeps only 14 digits.
local function digits(number) return string.format("%.0f", number) end
`;

export const RECORDS: string = `
-- When a record expires, or nil.
local function expiryOf(record)
  if byte(record, ${STAMP_LENGTH + 1}) == 58 then return nil end -- a colon
  return tonumber(string.match(record, "%d+", ${STAMP_LENGTH + 1}))
end

local function isLive(record)
  local expiresAt = expiryOf(record)
  return not expiresAt or expiresAt > now()
end

local function addTo(groups, name, item)
  local group = groups[name]
  if group then group[#group + 1] = item else groups[name] = { item } end
end

-- The record of each key, or false, with one command for each shard.
local function fetch(keysByShard)
  local records = {}
  for shard, keys in pairs(keysByShard) do
    local found = call("HMGET", shard, unpack(keys))
    for i = 1, #keys do records[keys[i]] = found[i] end
  end
  return records
end
`;

export const SHARD_OF: string = `
-- The hash that holds a key's record. KEYS must have every shard, in order.
local function shardOf(key)
  local hash = 0
  for i = 1, #key, 4 do
    local a, b, c, d = byte(key, i, i + 3)
    hash = ((((hash * 257 + a) * 257 + (b or 0)) * 257 + (c or 0)) * 257 + (d or 0)) % ${HASH_MODULUS}
  end
  return KEYS[6 + hash % ${SHARDS}]
end
`;
