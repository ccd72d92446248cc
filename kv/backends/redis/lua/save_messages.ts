// The queue's part of a snapshot. It lies in the snapshot's own two keys, under MARK and a message's
// id: the messages that have changed, and what those were that existed.
//
// kvkit 0.3 saves records for a snapshot, but no messages. So the snapshot also keeps a summary of
// the queue, which every writer that saves messages brings up to date. While it matches, they all have.
import { FAILED, UNWRITTEN } from "../queue/message.ts";

/** The field of the summary, in the hash of saved records. */
export const SUMMARY = "MARK .. MARK";

export const UNDECLARED = "undeclared";

export const SNAPSHOT_KEYS: string = `
local function snapshotKeys(id)
  local stem = META:sub(1, -#"meta" - 1) .. "snapshot:" .. id
  return stem .. ":changed", stem .. ":records"
end
`;

/** Needs BASICS and FIXED_KEYS. */
export const SAVE_MESSAGES: string = `
-- An enqueue changes the version, a removal the size, a last failure a count, and a retry the wakes.
local function summariseQueue()
  local meta = call("HMGET", META, "version", "wakes")
  return table.concat({
    meta[1] or "0", call("ZCARD", QUEUE), meta[2] or "0",
    call("ZCOUNT", QUEUE, "${UNWRITTEN}", "+inf"), call("ZCOUNT", QUEUE, "${FAILED}", "+inf"),
  }, " ")
end

-- A message as one string: its score, the length of its status, its status and its record.
local function packMessage(id)
  local score = call("ZSCORE", QUEUE, id)
  local fields = score and call("HMGET", MESSAGES, id, id .. ":")
  return fields and fields[1] and score .. " " .. #(fields[2] or "") .. " " .. (fields[2] or "") .. fields[1]
end

-- Saves the messages that have not changed before. Gives their bytes, or nil if it was refused.
local function saveMessages(CHANGED, SAVED, ids)
  if not ids[1] then return 0 end
  local members = {}
  for i, id in ipairs(ids) do members[i] = MARK .. id end
  local known, bytes = call("ZMSCORE", CHANGED, unpack(members)), 0
  local changed, saved = { "ZADD", CHANGED }, { "HSET", SAVED }
  for i, member in ipairs(members) do
    local packed = not known[i] and packMessage(ids[i])
    if not known[i] then changed[#changed + 1], changed[#changed + 2] = "0", member end
    if packed then saved[#saved + 1], saved[#saved + 2], bytes = member, packed, bytes + #packed end
  end
  for _, command in ipairs({ saved, changed }) do
    if command[3] and type(redis.pcall(unpack(command))) == "table" then return nil end
  end
  return bytes
end
`;

/**
 * The part of a script that changes messages, each time through `changing(ids, work)`. It takes the
 * last of ARGV: the ids of the snapshots whose keys follow the fixed KEYS, or "*" if undeclared keys
 * may be used. If one is missing, nothing runs, and the reply is UNDECLARED and their ids.
 */
export const CHANGING: string = `
local declared = table.remove(ARGV)
local openSnapshots = (call("HGET", META, "snapshots") or ":"):match(":(.*)")
while KEYS[6] do table.remove(KEYS) end
if declared ~= "*" then
  for id in openSnapshots:gmatch("%x+") do
    if not declared:find(id, 1, true) then return { "${UNDECLARED}", openSnapshots } end
  end
end

local function changing(ids, work)
  if openSnapshots == "" then return work() end
${SNAPSHOT_KEYS}${SAVE_MESSAGES}
  local summary, inStep = nil, {}
  for id in openSnapshots:gmatch("%x+") do
    local CHANGED, SAVED = snapshotKeys(id)
    local known = call("HGET", SAVED, ${SUMMARY})
    summary = summary or known and summariseQueue()
    if known and known == summary and saveMessages(CHANGED, SAVED, ids) then
      inStep[#inStep + 1] = SAVED
    elseif known then
      call("HDEL", SAVED, ${SUMMARY})
    end
  end
  work()
  summary = inStep[1] and summariseQueue()
  for _, SAVED in ipairs(inStep) do redis.pcall("HSET", SAVED, ${SUMMARY}, summary) end
end
`;

/** The commit script's part. It needs `metaVersion`, and `version` is the one that it will write. */
export const NOTE_ENQUEUES: string = `
local function noteEnqueues(id, messages, version)
  local CHANGED, SAVED = snapshotKeys(id)
  local known, size, rest = (call("HGET", SAVED, ${SUMMARY}) or ""):match("^(%d+) (%d+) (.*)")
  if known ~= (metaVersion or "0") then return end
  local changed = { "ZADD", CHANGED }
  for _, message in ipairs(messages) do changed[#changed + 1], changed[#changed + 2] = "0", MARK .. message.id end
  local reply = messages[1] and redis.pcall(unpack(changed))
  if isError(reply) then return reply end
  reply = redis.pcall("HSET", SAVED, ${SUMMARY}, digits(version) .. " " .. (size + #messages) .. " " .. rest)
  return isError(reply) and reply
end
`;
