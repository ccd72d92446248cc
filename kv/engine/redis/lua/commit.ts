import { Script } from "../../../../core/redis/script.ts";
import { Encoding } from "../../../codec/stored.ts";
import { FORMAT, STAMP_LENGTH } from "../layout.ts";
import { BASICS, FIXED_KEYS, RECORDS, SHARD_OF } from "./shared.ts";

/** Far longer than a client goes on asking about a commit. */
export const RECEIPT_LIFETIME_MS = 3_600_000;
/** The words of ARGV before the first step. */
export const HEADER_WORDS = 6;

const RECEIPTS = `
-- A client sends one batch at a time on each of its lanes, and numbers them. The lane's receipt
-- answers a repeat of its latest batch, and turns away an earlier one that arrives late.
local lane, number = "receipt:" .. ARGV[1], tonumber(ARGV[2])
local meta = call("HMGET", META, "format", "version", "nextExpiry", lane)
if meta[1] ~= "${FORMAT}" or not isWhole() then return nil end
if meta[4] then
  local latest, outcomes = string.match(meta[4], "^%d+ (%d+) (.*)")
  if tonumber(latest) >= number then return " " .. outcomes end
end

-- Each new lane clears away a few old ones, so they do not pile up.
local function removeOldReceipts()
  local sample = call("HRANDFIELD", META, 8, "WITHVALUES")
  for i = 1, #sample, 2 do
    local writtenAt = string.match(sample[i + 1], "^(%d+) ")
    if writtenAt and now() - writtenAt > ${RECEIPT_LIFETIME_MS} then call("HDEL", META, sample[i]) end
  end
end
`;

const ARITHMETIC = `
-- Lua's numbers hold 53 bits, so the 16 hex digits of a KvU64 are worked on in two halves.
local function calculate(kind, a, b)
  local HALF = 4294967296
  local aHigh, aLow = tonumber(a:sub(1, 8), 16), tonumber(a:sub(9), 16)
  local bHigh, bLow = tonumber(b:sub(1, 8), 16), tonumber(b:sub(9), 16)
  if kind == "sum" then
    local low = aLow + bLow
    return string.format("%08x%08x", (aHigh + bHigh + math.floor(low / HALF)) % HALF, low % HALF)
  end
  local aIsLower = aHigh < bHigh or (aHigh == bHigh and aLow < bLow)
  return aIsLower == (kind == "min") and a or b
end
`;

const DECIDE = `
-- Nothing is written until every commit of the batch is decided. A record of false is no entry.
local keysByShard, shards = {}, {}
for i = ${HEADER_WORDS + 1}, #ARGV, 4 do
  local kind, key = ARGV[i], ARGV[i + 1]
  if kind ~= "commit" and kind ~= "enqueue" and kind ~= "set-stamped" then
    local shard = KEYS[tonumber(ARGV[i + 2])]
    shards[key] = shard
    if kind ~= "delete" then addTo(keysByShard, shard, key) end
  end
end
local before, after, messages = fetch(keysByShard), {}, {}

local function current(key, staged)
  local record = staged[key]
  if record == nil then record = after[key] end
  if record == nil then record = before[key] end
  return record and isLive(record) and record
end

-- A body for set comes as "expireIn:encoding and data", which lacks only the stamp and the clock.
local function toRecord(stamp, body)
  if byte(body) == 58 then return stamp .. body end
  local colon = body:find(":", 1, true)
  return stamp .. digits(now() + body:sub(1, colon - 1)) .. body:sub(colon)
end

-- Runs the steps from first to last, checks before all others, and gives the commit's outcome.
local function decide(first, last, stamp)
  local staged, failed = {}, nil
  for i = first, last, 4 do
    local kind, key, word = ARGV[i], ARGV[i + 1], ARGV[i + 3]
    if kind == "check" then
      local record = current(key, staged)
      if (record and record:sub(1, ${STAMP_LENGTH}) or "") ~= word then
        failed = (failed or "check") .. "-" .. (i - first) / 4
      end
    elseif failed then
      break
    elseif kind == "set" then
      staged[key] = toRecord(stamp, word)
    elseif kind == "delete" then
      staged[key] = false
    elseif kind == "set-stamped" then
      key = key .. "\\2" .. stamp .. "\\0"
      shards[key], staged[key] = shardOf(key), toRecord(stamp, word)
    elseif kind ~= "enqueue" then
      local record, value = current(key, staged), word:sub(2)
      if record then
        local old = record:match("^%x+:${Encoding.u64}(%x+)$")
        if not old then return kind end
        value = calculate(kind, old, value)
      end
      staged[key] = stamp .. ":${Encoding.u64}" .. value
    end
  end
  if failed then return failed end
  for key, record in pairs(staged) do after[key] = record end
  for i = first, last, 4 do
    if ARGV[i] == "enqueue" then
      local id = stamp .. string.format("%04d", (i - first) / 4)
      messages[#messages + 1] = { id = id, dueAt = digits(now() + ARGV[i + 1]), record = ARGV[i + 3] }
    end
  end
  return stamp
end

-- A version is at least the time, so a replica that missed the last commits gives out none of their
-- stamps again. Against a slow clock there are the client's last version and its random digits.
local version = math.max(tonumber(meta[2] or 0), tonumber(ARGV[3]), microseconds())
local outcomes, first = {}, ${HEADER_WORDS + 1}
while first <= #ARGV do
  local last = first + 4 * ARGV[first + 1]
  version = version + 1
  outcomes[#outcomes + 1] = decide(first + 4, last, string.format("%016.0f", version) .. ARGV[4])
  first = last + 4
end
outcomes = table.concat(outcomes, ",")
`;

const WRITE = `
local nextExpiry = tonumber(meta[3] or nil)

local function append(commands, name, key, a, b)
  local command = commands[key]
  if not command then
    command = { name, key }
    commands[key] = command
  end
  command[#command + 1] = a
  command[#command + 1] = b
end

-- The commands that turn the records "from" into "to", for the keys that the batch changes: those
-- that take room, and those that free it. A deleted record was not read, and may have had an expiry.
local function plan(from, to)
  local growth, removals = {}, {}
  for key in pairs(after) do
    local old, new = from[key], to[key]
    local expiresAt = new and expiryOf(new)
    if new then
      append(growth, "HSET", shards[key], key, new)
      if not old then append(growth, "ZADD", INDEX, "0", key) end
    else
      append(removals, "HDEL", shards[key], key)
      append(removals, "ZREM", INDEX, key)
    end
    if expiresAt then
      append(growth, "ZADD", EXPIRY, digits(expiresAt), key)
      nextExpiry = math.min(nextExpiry or expiresAt, expiresAt)
    elseif nextExpiry and (not new or (old and expiryOf(old))) then
      append(removals, "ZREM", EXPIRY, key)
    end
  end
  return growth, removals
end

-- Redis rolls nothing back. Valkey refuses a script for lack of memory only at its first write, but
-- Upstash can refuse any command that takes room, and so can an ACL.
local function undoGrowth()
  for key, record in pairs(after) do after[key] = record or nil end
  for _, commands in ipairs({ plan(after, before) }) do
    for _, command in pairs(commands) do redis.pcall(unpack(command)) end
  end
  for _, message in ipairs(messages) do
    redis.pcall("ZREM", QUEUE, message.id)
    redis.pcall("HDEL", MESSAGES, message.id)
  end
end

local growth, removals = plan(before, after)
for _, message in ipairs(messages) do
  append(growth, "HSET", MESSAGES, message.id, message.record)
  append(growth, "ZADD", QUEUE, message.dueAt, message.id)
end
local receipt = { "HSET", META, "version", digits(version), lane, digits(now()) .. " " .. ARGV[2] .. " " .. outcomes }
if nextExpiry then receipt[7], receipt[8] = "nextExpiry", digits(nextExpiry) end

-- Deletes alone go ahead of their receipt, so that they work on a server that is full.
local onlyRemoves = next(removals) and not next(growth)
if not onlyRemoves then
  local wrote = false
  local function grow(command)
    local reply = redis.pcall(unpack(command))
    if type(reply) ~= "table" then wrote = true return nil end
    if wrote then undoGrowth() end
    return reply
  end
  for _, command in pairs(growth) do
    local refusal = grow(command)
    if refusal then return refusal end
  end
  local refusal = grow(receipt)
  if refusal then return refusal end
end
for _, command in pairs(removals) do call(unpack(command)) end
if onlyRemoves then redis.pcall(unpack(receipt)) end
if not meta[4] then pcall(removeOldReceipts) end

-- A user who may not publish leaves the watchers to their polling.
if ARGV[5] ~= "" then
  if next(after) then redis.pcall("PUBLISH", ARGV[5] .. "changed", ARGV[6]) end
  if messages[1] then redis.pcall("PUBLISH", ARGV[5] .. "enqueued", "") end
end
return (nextExpiry and digits(nextExpiry - now()) or "") .. " " .. outcomes
`;

/**
 * Applies a batch of commits in order, each in full or not at all, and at most once.
 *
 * KEYS: the fixed ones, then the shards needed.
 *
 * ARGV: the lane, the batch's number, the client's last version, four random hex digits, the stem
 * of the channels to notify or "", and the notice. Then steps of four words:
 *
 *     commit       number of steps that follow
 *     check        key    place of its shard    versionstamp, or ""
 *     set          key    place of its shard    expireIn, ":" and body
 *     set-stamped  key                          expireIn, ":" and body
 *     delete       key    place of its shard
 *     sum|min|max  key    place of its shard    body
 *     enqueue      delay                        the message's record
 *
 * Replies with the milliseconds until an entry may expire, a space, and for each commit its
 * versionstamp, "check" with the places of those that failed, or the arithmetic that met a value
 * of another type.
 */
export const COMMIT: Script = new Script(
  BASICS + FIXED_KEYS + RECORDS + SHARD_OF + RECEIPTS + ARITHMETIC + DECIDE + WRITE,
);
