// Replies are joined by MARK, since one long string costs both sides less than many short ones.
import { Script } from "../../../../redis/script.ts";
import { MAX_READ_RANGES, MAX_VALUE_BYTES } from "../../../database/limits.ts";
import { DELETES } from "./in_sync.ts";
import { BASICS, FIXED_KEYS, RECORDS, SHARD_OF } from "./shared.ts";

/** How many expired entries one page steps over, at most, so that the server is never held up. */
const MOST_PASSED = 2000;
const MOST_PASSED_BYTES = 4_000_000;
/**
 * Twice a shard's share of the largest page. It limits what a script loads before it knows the
 * sizes.
 */
const MOST_PER_COMMAND = 64;
/** Up to about this size, a record costs less in Lua than in a command of its own. */
export const SMALL_RECORD_BYTES = 1024;
/** Lua copies this much in about the time of one more round trip. */
export const ROUND_TRIP_BYTES = 8000;

const FETCH_IN_ORDER = `
-- The bytes of records that may still be loaded, and whether to leave large ones to the client.
local room, leavesLarge = tonumber(ARGV[1]), ARGV[2] ~= ""

-- The record of each key, or false, and how many of the first were fetched: at least "fewest", and
-- all that fit. Small records take one command for each shard.
local function fetchInOrder(keys, shards, fewest)
  local keysByShard, records, bytes, count = {}, {}, 0, 0
  for i = 1, #keys do addTo(keysByShard, shards[i], keys[i]) end
  for i = 1, #keys do
    while records[keys[i]] == nil do
      if bytes > room and i > fewest then return records, i - 1 end
      local fields = keysByShard[shards[i]]
      local done = fields.done or 0
      -- As large a share of the shard's keys as is likely to fit, by the records so far.
      local share = bytes > 0 and (room - bytes) * count / bytes / (#keys - count) or 1
      local n = #fields - done
      if share < 1 then n = math.max(1, math.ceil(n * share)) end
      if n > ${MOST_PER_COMMAND} then n = ${MOST_PER_COMMAND} end
      local found = call("HMGET", shards[i], unpack(fields, done + 1, done + n))
      for j = 1, n do
        local record = found[j]
        records[fields[done + j]] = record
        if record then bytes = bytes + #record end
      end
      count = count + n
      if done + n < #fields then fields.done = done + n end
    end
  end
  return records, #keys
end

local function isLarge(size, count)
  return (size - ${SMALL_RECORD_BYTES}) * count > ${ROUND_TRIP_BYTES}
end

-- Judges by one record, without loading it.
local function looksLarge(shard, key, count)
  return leavesLarge and isLarge(call("HSTRLEN", shard, key), count)
end
`;

/**
 * KEYS: META if the deletes are wanted, and the shards needed. ARGV: the bytes that the reply should
 * stay under, "leave-large" or "", "deletes" or "", then for each key its shard's place in KEYS and
 * the key. Replies with the time if a record has an
 * expiry, then with the first records that fit, "" for a missing one. With "leave-large" it answers
 * for every key, and gives "#" and the size for each record that it leaves. With "deletes", and
 * if a key has no entry, the reply is a list of that and the latest deletes.
 */
export const GET: Script = new Script(
  `${BASICS}${RECORDS}${DELETES}${FETCH_IN_ORDER}
local keys, shards = {}, {}
for i = 1, (#ARGV - 3) / 2 do shards[i], keys[i] = KEYS[tonumber(ARGV[2 * i + 2])], ARGV[2 * i + 3] end
local records, fetched = {}, 0
if not (leavesLarge and #keys == 1 or looksLarge(shards[1], keys[1], #keys)) then
  records, fetched = fetchInOrder(keys, shards, leavesLarge and 0 or ${MAX_READ_RANGES})
end

local reply, missed, isAbsent = { "" }, false, false
for i = 1, leavesLarge and #keys or fetched do
  local record, item = records[keys[i]], ""
  if record == nil then
    -- A lone record is little work, and asking its size would slow every small one.
    local size = #keys > 1 and call("HSTRLEN", shards[i], keys[i]) or 0
    if isLarge(size, #keys) then item = "#" .. size else record = call("HGET", shards[i], keys[i]) end
  end
  if record == false then missed = true elseif record and isLive(record) then item = record end
  room, isAbsent = room - #item, isAbsent or item == ""
  if room < 0 and i > ${MAX_READ_RANGES} and not leavesLarge then break end
  reply[i + 1] = item
end
if missed and not isWhole() then return nil end
if clock then reply[1] = string.format("%.0f", now()) end
reply = table.concat(reply, MARK)
return isAbsent and ARGV[3] ~= "" and { reply, deletes(KEYS[1]) } or reply
`,
  ["no-writes", "primary-only"],
);

const KEYS_IN_RANGE = `
-- Up to count keys between two of ZRANGE's bounds, the first of which is the higher in reverse.
local function keysInRange(from, to, count, reverse)
  if reverse then return call("ZRANGE", INDEX, from, to, "BYLEX", "REV", "LIMIT", 0, count) end
  return call("ZRANGE", INDEX, from, to, "BYLEX", "LIMIT", 0, count)
end
`;

/**
 * KEYS: all. ARGV: the bytes that the reply should stay under, "leave-large" or "", "deletes" or "",
 * then for each range its two bounds, its limit, and "reverse" or "". Replies for each with the key at which it
 * stopped short, or "", followed by every key and its record.
 *
 * With "leave-large" no page is cut for its size. If the records do not fit, it replies with their
 * size in all, and then with the keys of each range. "leave-unmeasured" saves a command for each
 * record, and gives the largest size that they could have. With "deletes" the latest deletes follow.
 */
export const LIST: Script = new Script(
  `${BASICS}${FIXED_KEYS}${RECORDS}${SHARD_OF}${KEYS_IN_RANGE}${DELETES}${FETCH_IN_ORDER}
-- Gives nil if a record is gone, and false if the records are left to the client.
local function readPage(keys, to, limit, reverse)
  if keys[1] and looksLarge(shardOf(keys[1]), keys[1], #keys) then return false end
  local page, size, passed, passedBytes, asked = { "" }, 1, 0, 0, limit
  while true do
    local shards = {}
    for i = 1, #keys do shards[i] = shardOf(keys[i]) end
    local records, fetched = fetchInOrder(keys, shards, 1)
    for i = 1, fetched do
      local key = keys[i]
      local record = records[key]
      if not record then return nil end
      room = room - #record
      if isLive(record) then
        page[size + 1], page[size + 2] = key, record
        size, limit = size + 2, limit - 1
        if not leavesLarge then room = room - #key end
        if limit == 0 then return page end
      else
        passed, passedBytes = passed + 1, passedBytes + #record
      end
      local isFull = room < 0 and (i < #keys or #keys == asked) or (i == fetched and i < #keys)
      if isFull and leavesLarge then return false end
      if isFull or passed >= ${MOST_PASSED} or passedBytes >= ${MOST_PASSED_BYTES} then
        page[1] = key
        return page
      end
    end
    if #keys < asked then return page end
    -- Where entries have expired, more are likely to have.
    asked = limit + passed
    keys = keysInRange("(" .. keys[#keys], to, asked, reverse)
  end
end

local function measure(keysOfRanges)
  local reply = { 0 }
  for n, keys in ipairs(keysOfRanges) do
    if ARGV[2] == "leave-unmeasured" then
      reply[1] = reply[1] + #keys * ${MAX_VALUE_BYTES}
    else
      for i = 1, #keys do reply[1] = reply[1] + call("HSTRLEN", shardOf(keys[i]), keys[i]) end
    end
    reply[n + 1] = table.concat(keys, MARK)
  end
  return reply
end

if not isWhole() then return nil end
local keysOfRanges, pages = {}, {}
for i = 4, #ARGV, 4 do
  keysOfRanges[#keysOfRanges + 1] = keysInRange(ARGV[i], ARGV[i + 1], ARGV[i + 2], ARGV[i + 3] == "reverse")
end
for n, keys in ipairs(keysOfRanges) do
  local page = readPage(keys, ARGV[4 * n + 1], tonumber(ARGV[4 * n + 2]), ARGV[4 * n + 3] == "reverse")
  if page == false then
    pages = measure(keysOfRanges)
    break
  end
  if not page then return nil end
  pages[n] = table.concat(page, MARK)
end
if ARGV[3] ~= "" then pages[#pages + 1] = deletes(META) end
return pages
`,
  ["no-writes", "primary-only"],
);

/**
 * Follows plain reads, to show that a primary with all their keys answered them. KEYS: `meta`, and
 * the keys that were read. Replies with the time, the last version, and with any ARGV the latest deletes.
 */
export const CONFIRM: Script = new Script(
  `${BASICS}${DELETES}
if not isWhole() then return nil end
return { now(), call("HGET", KEYS[1], "version"), ARGV[1] and deletes(KEYS[1]) }
`,
  ["no-writes", "primary-only"],
);

/**
 * KEYS: the fixed ones. ARGV: one range, as for LIST. Replies with the last key looked at if there
 * may be more, or "", followed by the keys that have not expired.
 */
export const LIST_KEYS: Script = new Script(
  `${BASICS}${FIXED_KEYS}${KEYS_IN_RANGE}
if not isWhole() then return nil end
local limit = tonumber(ARGV[3])
local keys = keysInRange(ARGV[1], ARGV[2], limit, ARGV[4] == "reverse")
local reply = { keys[limit] or "" }
if #keys > 0 then
  local expiries = call("ZMSCORE", EXPIRY, unpack(keys))
  for i = 1, #keys do
    if not expiries[i] or tonumber(expiries[i]) > now() then reply[#reply + 1] = keys[i] end
  end
end
return table.concat(reply, MARK)
`,
  ["no-writes", "primary-only"],
);

/**
 * KEYS: the fixed ones. ARGV: two bounds, and the most expired keys to name. Replies with the number
 * of keys in the range, followed by expired keys of the whole database, which the caller subtracts:
 * Lua compares strings by the server's locale.
 */
export const COUNT: Script = new Script(
  `${BASICS}${FIXED_KEYS}
if not isWhole() then return nil end
local reply = call("ZRANGE", EXPIRY, "-inf", digits(now()), "BYSCORE", "LIMIT", 0, ARGV[3])
table.insert(reply, 1, digits(call("ZLEXCOUNT", INDEX, ARGV[1], ARGV[2])))
return table.concat(reply, MARK)
`,
  ["no-writes", "primary-only"],
);

/** KEYS: the fixed ones. Replies with the time on the node that holds them. */
export const CLOCK: Script = new Script(`${BASICS}${FIXED_KEYS}return digits(now())`);
