import { Script } from "../../../../redis/script.ts";
import { Encoding } from "../../../database/codec/stored.ts";
import { FORMAT, STAMP_LENGTH } from "../layout.ts";
import { DELETES_KEPT_MS, LIST_DELETES } from "./in_sync.ts";
import { RECEIPTS, TICKET } from "./receipts.ts";
import { BASICS, FIXED_KEYS, RECORDS, SHARD_OF } from "./shared.ts";
import { SNAPSHOT_TOOLS } from "./save_records.ts";

/** The letter of each kind of step in the plan. */
export const STEP_LETTERS = {
  "check": "c",
  "set": "s",
  "insert": "i",
  "set-stamped": "v",
  "delete": "d",
  "sum": "+",
  "min": "<",
  "max": ">",
  "enqueue": "q",
  "end": ".",
} as const;
/** The character of the plan that stands for place 0 in KEYS. */
export const PLACE_ZERO = 48;

const HEADER = [
  "lastVersion",
  "salt",
  "channelStem",
  "notice",
  "declaredSnapshots",
  "turnRequest",
  "plan",
] as const;

/** The words that come before the steps. See {@linkcode COMMIT}. */
export type CommitHeader = Record<typeof HEADER[number], string>;

export function headerWords(header: CommitHeader): string[] {
  return HEADER.map((name) => header[name]);
}

const ARGUMENTS = `
local ${HEADER.join(", ")} = unpack(ARGV, 1, ${HEADER.length})
local KINDS = { ${
  Object.entries(STEP_LETTERS).map(([kind, letter]) => `[${letter.charCodeAt(0)}] = "${kind}"`)
} }

-- Steps have two words each, so a lone word after the header is all of them, packed.
if #ARGV == ${HEADER.length + 1} then
  local packed, from, at = ARGV[${HEADER.length + 1}], 1, ${HEADER.length + 1}
  while from <= #packed do
    local colon = packed:find(":", from, true)
    from = colon + 1 + tonumber(packed:sub(from, colon - 1))
    ARGV[at], at = packed:sub(colon + 1, from - 1), at + 1
  end
end

-- The keys of snapshots come last, and may have expired.
local ownKeys = #KEYS
if declaredSnapshots ~= "*" then
  for _ in declaredSnapshots:gmatch("%x+") do ownKeys = ownKeys - 2 end
end
`;

const BEGIN = `
local metaVersion, nextExpiry, snapshotsField, freedAt, turn, deletes, safeVoted, safeSeen =
  readMeta("version", "nextExpiry", "snapshots", "snapshotsFreedAt", "turn", "deletes", "safe:voted", "safe:seen")
if format ~= "${FORMAT}" or call("EXISTS", unpack(KEYS, 1, ownKeys)) < ownKeys then return nil end
nextExpiry = nextExpiry and tonumber(nextExpiry)

local snapshots, snapshotsAreRight = {}, true
${SNAPSHOT_TOOLS}
local tools = snapshotsField and snapshotTools()
if tools then snapshots, snapshotsAreRight = tools.parse(snapshotsField, metaVersion) end

local function toResult(outcomes)
  local expiresIn = nextExpiry and digits(nextExpiry - now()) or ""
  local ids = snapshots[1] and table.concat(snapshots, ",") or ""
  local request = turn and tonumber(turn:match("^%d+")) > now() and turn:match(":(.*)") or ""
  return expiresIn .. " " .. ids .. " " .. request .. " " .. outcomes
end

local repeated = answerWithoutRunning(toResult)
if repeated then return repeated end
for _, id in ipairs(snapshots) do
  if declaredSnapshots ~= "*" and not declaredSnapshots:find(id, 1, true) then
    return table.concat(snapshots, ",")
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
local kinds, ends, keysByShard, shards = {}, {}, {}, {}
local at = ${HEADER.length + 1}
for i = 1, #plan, 2 do
  local letter, place = byte(plan, i, i + 1)
  local kind, shard = KINDS[letter], KEYS[place - ${PLACE_ZERO}]
  if kind == "end" then
    ends[#ends + 1] = at
  else
    kinds[at] = kind
    if shard then
      shards[ARGV[at]] = shard
      if kind ~= "delete" or snapshots[1] then addTo(keysByShard, shard, ARGV[at]) end
    end
    at = at + 2
  end
end
local before, after, messages = fetch(keysByShard), {}, {}

local function current(key, staged)
  local record = staged and staged[key]
  if record == nil then record = after[key] end
  if record == nil then record = before[key] end
  return record and isLive(record) and record
end

-- A body for set comes as "expireIn:encoding and data", which lacks only the stamp and the clock.
local function toRecord(stamp, body)
  if byte(body, 1, 1) == 58 then return stamp .. body end
  local colon = body:find(":", 1, true)
  return stamp .. digits(now() + body:sub(1, colon - 1)) .. body:sub(colon)
end

-- Runs the steps from first to last, checks before all others, and gives the commit's outcome.
local function decide(first, last, stamp)
  local staged, failed = {}, nil
  for i = first, last, 2 do
    local kind, key, word = kinds[i], ARGV[i], ARGV[i + 1]
    if kind == "check" or kind == "insert" then
      local record = current(key)
      if (record and record:sub(1, ${STAMP_LENGTH}) or "") ~= (kind == "check" and word or "") then
        failed = (failed or "check") .. "-" .. (i - first) / 2
      end
      if kind == "insert" then staged[key] = toRecord(stamp, word) end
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
        local old = #record < 100 and record:match("^%x+:${Encoding.u64}(%x+)$")
        if not old then return kind end
        value = calculate(kind, old, value)
      end
      staged[key] = stamp .. ":${Encoding.u64}" .. value
    end
  end
  if failed then return failed end
  if next(after) == nil then
    after = staged
  else
    for key, record in pairs(staged) do after[key] = record end
  end
  for i = first, last, 2 do
    if kinds[i] == "enqueue" then
      local id = stamp .. string.format("%04d", (i - first) / 2)
      messages[#messages + 1] = { id = id, dueAt = digits(now() + ARGV[i]), record = ARGV[i + 1] }
    end
  end
  return stamp
end

-- A version is at least the time, so a replica that missed the last commits gives out none of their
-- stamps again. Against a slow clock there are the client's last version and its random digits.
local version = math.max(tonumber(metaVersion or 0), tonumber(lastVersion), microseconds())
local outcomes, first = {}, ${HEADER.length + 1}
for i, nextFirst in ipairs(ends) do
  version = version + 1
  outcomes[i] = decide(first, nextFirst - 2, string.format("%016.0f", version) .. salt)
  first = nextFirst
end
outcomes = table.concat(outcomes, ",")
`;

const WRITE = `
local function append(commands, name, key, a, b)
  local command = commands[key]
  if command then
    local length = #command
    command[length + 1] = a
    command[length + 2] = b
  else
    commands[key] = { name, key, a, b }
  end
end

-- The commands that turn the records "from" into "to", for the keys that the batch changes: those
-- that take room, and those that free it. A deleted record was not read, and may have had an expiry.
local function commandsFor(from, to)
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

if snapshots[1] then tools.save(after, before, snapshotsAreRight, messages, version) end

local growth, removals = commandsFor(before, after)
for _, message in ipairs(messages) do
  append(growth, "HSET", MESSAGES, message.id, message.record)
  append(growth, "ZADD", QUEUE, message.dueAt, message.id)
end
local receipt = receiptCommand(outcomes)
local function setInMeta(field, value) receipt[#receipt + 1], receipt[#receipt + 2] = field, value end
setInMeta("version", digits(version))
if nextExpiry then setInMeta("nextExpiry", digits(nextExpiry)) end
if snapshots[1] then setInMeta("snapshots", digits(version) .. ":" .. table.concat(snapshots, ",")) end
if safeVoted or safeSeen then${LIST_DELETES}
  -- An entry that is replaced by one that expires may also go missing before that commit is safe.
  local keys = {}
  for key, record in pairs(after) do
    if not record or (before[key] and expiryOf(record)) then keys[#keys + 1] = key end
  end
  local safe = math.max(tonumber(safeVoted or 0), tonumber(safeSeen or 0), version - ${
  DELETES_KEPT_MS * 1000
})
  setInMeta("deletes", listDeletes(deletes, metaVersion or "0", digits(version), safe, keys))
end
if turnRequest ~= "" then
  setInMeta("turn", digits(now() + turnRequest:match("^%d+")) .. ":" .. turnRequest)
end

-- Gives the error if the command is refused. Each of them replies with a number otherwise.
local function try(command)
  local reply = redis.pcall(unpack(command))
  return type(reply) == "table" and reply
end

-- Deletes alone go ahead of their receipt, so that they work on a server that is full.
local onlyRemoves = next(removals) and not next(growth)
local refusal, wrote = false, false
for _, command in pairs(growth) do
  refusal = try(command)
  if refusal then break end
  wrote = true
end
refusal = refusal or not onlyRemoves and try(receipt)

-- Redis rolls nothing back. Valkey refuses a script for lack of memory only at its first write, but
-- Upstash can refuse any command that takes room, and so can an ACL.
if refusal and wrote then
  for key, record in pairs(after) do after[key] = record or nil end
  for _, commands in ipairs({ commandsFor(after, before) }) do
    for _, command in pairs(commands) do try(command) end
  end
  for _, message in ipairs(messages) do
    redis.pcall("ZREM", QUEUE, message.id)
    redis.pcall("HDEL", MESSAGES, message.id)
  end
end
if refusal then return snapshotTools().refuseOrDelay(refusal) end

for _, command in pairs(removals) do call(unpack(command)) end
local hasReceipt = not onlyRemoves or not try(receipt)
pcall(removeOldReceipts)

-- A user who may not publish leaves the watchers to their polling.
if channelStem ~= "" then
  if next(after) then redis.pcall("PUBLISH", channelStem .. "changed", notice) end
  if messages[1] then redis.pcall("PUBLISH", channelStem .. "enqueued", "") end
end
return answer(toResult(outcomes), hasReceipt and digits(now()) or "")
`;

/**
 * Applies a batch of commits in order, each in full or not at all, and at most once.
 *
 * KEYS: the fixed ones, the shards needed, and the two keys of each declared snapshot.
 *
 * ARGV starts with the header:
 *
 *     lastVersion, salt   the client's last version, and four random hex digits
 *     channelStem         of the channels to notify, or ""
 *     notice              what to publish about the changed keys
 *     declaredSnapshots   the ids whose keys are in KEYS, or "*" if undeclared keys may be used
 *     turnRequest         see turns.ts, or ""
 *     plan                two characters a step: its letter, and the place of its shard in KEYS
 *
 * The step "end" closes a commit. Every other step has two words. Where that would pass the 3,999
 * arguments that ElastiCache Serverless allows, they are joined, each after its length and a colon.
 *
 *     check             key      versionstamp, or ""
 *     set, set-stamped  key      expireIn, ":" and body
 *     insert            key      as for set. It is also a check that the key has no entry
 *     delete            key      ""
 *     sum, min, max     key      body
 *     enqueue           delay    the message's record
 *
 * The last word is the ticket. The result has four parts between spaces: the milliseconds until an entry may expire, the open
 * snapshots, a client's request for a turn, and the outcomes. A commit's outcome is its
 * versionstamp, "check" with the places of those that failed, or the arithmetic that met a value of
 * another type. If a snapshot was not declared, nothing runs, and the reply is only their ids.
 */
export const COMMIT: Script = new Script(
  BASICS + FIXED_KEYS + RECORDS + SHARD_OF + TICKET + RECEIPTS + ARGUMENTS + BEGIN +
    ARITHMETIC +
    DECIDE + WRITE,
);
