// The reader's side of a snapshot. save_records.ts has the writers' side, and the layout.
//
// Every script here takes the fixed KEYS first, and has the snapshot's id in ARGV[1].
import { Script } from "../../../../redis/script.ts";
import { RECEIVED, UNWRITTEN } from "../queue/message.ts";
import { MOST_PER_SCRIPT } from "./queue.ts";
import { SAVE_MESSAGES, SUMMARY } from "./save_messages.ts";
import { SNAPSHOTS } from "./save_records.ts";
import { BASICS, FIXED_KEYS, RECORDS, SHARD_OF } from "./shared.ts";

/** How much of the queue is copied as a snapshot opens, for workers that save no messages. */
const COPIED = { messages: 2000, bytes: 8_000_000, dueWithinMs: 3_600_000 };
/** The most messages among which the running ones are looked for then. */
const MOST_LEASED = 20_000;
const ENOUGH_BYTES = 2_000_000;

const COMMON = `${BASICS}${FIXED_KEYS}${SNAPSHOTS}
local id = ARGV[1]
local CHANGED, SAVED = snapshotKeys(id)
if call("EXISTS", META, INDEX, EXPIRY) < 3 then return nil end
local version, field = unpack(call("HMGET", META, "version", "snapshots"), 1, 2)
local open, allSaved = {}, true
if field then open, allSaved = parseSnapshots(field, version) end

local function isKept()
  return allSaved and field and field:find(id, 1, true) and call("EXISTS", CHANGED, SAVED) == 2
end

local function close()
  local others = {}
  for _, other in ipairs(open) do
    if other ~= id then others[#others + 1] = other end
  end
  dropSnapshots({ id })
  listSnapshots(allSaved and others or {}, version)
  noteFreeing()
end

-- Deletes on a full Upstash cannot raise the version, so the entries are counted too. Those that
-- expire before horizon are left out, since a sweep is no change.
local function fingerprint(horizon)
  return (version or "0") .. ":" .. digits(call("ZCARD", INDEX) - call("ZCOUNT", EXPIRY, "-inf", horizon))
end
`;

/**
 * Workers take messages in the order of their scores. So once the running ones and the first that
 * are due have been saved, no other can be finished until the first that was not saved is taken.
 */
const COPY_FRONT = `
-- Gives that message's id and score, "*" if there is none, and "" if too little could be saved.
local function copyFront(lease)
  local leased = call("ZRANGE", QUEUE, "(" .. digits(now()), digits(now() + lease), "BYSCORE", "LIMIT", 0, ${MOST_LEASED})
  if #leased == ${MOST_LEASED} then return "", "" end
  for _, leasedId in ipairs(leased) do
    local isRunning = (call("HGET", MESSAGES, leasedId .. ":") or ""):find("^%d+ %S")
    if isRunning and not saveMessages(CHANGED, SAVED, { leasedId }) then return "", "" end
  end
  local front = call("ZRANGE", QUEUE, "-inf", "(${UNWRITTEN}", "BYSCORE", "LIMIT", 0, ${
  COPIED.messages + 1
}, "WITHSCORES")
  local room = ${COPIED.bytes}
  for i = 1, #front, 2 do
    local isFar = tonumber(front[i + 1]) > now() + ${COPIED.dueWithinMs}
    if room < 0 or i > ${2 * COPIED.messages} or isFar then return front[i], front[i + 1] end
    local bytes = saveMessages(CHANGED, SAVED, { front[i] })
    if not bytes then return "", "" end
    room = room - bytes
  end
  return "*", ""
end
`;

const REPORT = `
local horizon = digits(now() + ARGV[3])
local origin = call("HMGET", META, "id", "followedAt")
local report = { horizon, fingerprint(horizon), origin[1] or "", origin[2] or "0" }
if ARGV[4] ~= "" then
  report[5], report[6], report[7], report[8], report[9] = digits(now()), "whole", summariseQueue(), "", ""
end
`;

/**
 * KEYS: the fixed ones, the snapshot's, and those of the one before. ARGV[2]: its lease in ms.
 * ARGV[3]: the ms until the horizon. ARGV[4]: "" without the queue, "all" for its messages, or the
 * id of the snapshot before for their changes. ARGV[5]: the lease of a message. ARGV[6]:
 * "followed" to set META's `followedAt`.
 *
 * Replies with the horizon, the fingerprint, the database's id and the old `followedAt`.
 * For the queue it adds the time,
 * "whole" if the changes are not known, the queue's summary, and what `copyFront` gives.
 */
export const OPEN_SNAPSHOT: Script = new Script(`${COMMON}${SAVE_MESSAGES}${COPY_FRONT}
call("ZADD", CHANGED, "0", MARK)
call("PEXPIRE", CHANGED, ARGV[2])
call("HSET", SAVED, MARK, "")
call("PEXPIRE", SAVED, ARGV[2])
-- The keys of snapshots that are no longer right go with their readers or their leases.
if not allSaved then open = {} end
open[#open + 1] = id
local listed = listSnapshots(open, version)
if isError(listed) then return listed end
${REPORT}
if ARGV[6] ~= "" and origin[2] ~= version then call("HSET", META, "followedAt", version or "0") end
if ARGV[4] == "" then return report end
call("HSET", SAVED, ${SUMMARY}, report[7])
local isListed = allSaved and field and field:find(ARGV[4], 1, true)
if isListed and call("HGET", select(2, snapshotKeys(ARGV[4])), ${SUMMARY}) == report[7] then
  report[6] = ""
else
  report[8], report[9] = copyFront(ARGV[5])
end
return report
`);

/** Like OPEN_SNAPSHOT, where nothing may be written. */
export const FINGERPRINT: Script = new Script(
  `${COMMON}${SAVE_MESSAGES}${REPORT}return report`,
  ["no-writes", "primary-only"],
);

/**
 * KEYS: the fixed ones, then the snapshot's. ARGV[2]: its lease. On a full server it gives the
 * memory back.
 */
export const RENEW_SNAPSHOT: Script = new Script(`${COMMON}
if not isKept() then return 0 end
if isFull(redis.pcall("HSET", SAVED, MARK, "")) then
  close()
  return 0
end
call("PEXPIRE", CHANGED, ARGV[2])
return call("PEXPIRE", SAVED, ARGV[2])
`);

/** KEYS: the fixed ones, then the snapshot's. */
export const CLOSE_SNAPSHOT: Script = new Script(`${COMMON}close() return 1`, ["primary-only"]);

/**
 * The scripts that read have the horizon and the fingerprint in ARGV[2] and ARGV[3]. A snapshot
 * that is not kept is still right while the fingerprint is the same. Otherwise they reply with a
 * number: 1 if a writer did not save records, and 0 for any other cause.
 */
const WHILE_RIGHT = `${COMMON}
local kept = isKept()
if not kept and fingerprint(ARGV[2]) ~= ARGV[3] then return allSaved and 0 or 1 end
`;

function reading(body: string): Script {
  return new Script(WHILE_RIGHT + body, ["no-writes", "primary-only"]);
}

export const VERIFY_SNAPSHOT: Script = reading("return {}");

/**
 * ARGV[4] on: a range's two bounds, its limit, and "reverse" or "". Replies with one item: the
 * range's first changed keys, joined by MARK.
 */
export const CHANGED_KEYS: Script = reading(`
local command = { "ZRANGE", CHANGED, ARGV[4], ARGV[5], "BYLEX", "LIMIT", 0, ARGV[6] }
if ARGV[7] == "reverse" then command[#command + 1] = "REV" end
return { table.concat(kept and call(unpack(command)) or {}, MARK) }
`);

/**
 * KEYS: all, and the snapshot's. ARGV[4]: the bytes that the reply should stay under. Then KV keys.
 * Replies with one item: the snapshot's records of the first keys, joined by MARK, "" for none.
 */
export const SNAPSHOT_RECORDS: Script = reading(`${RECORDS}${SHARD_OF}
local changed = kept and call("ZMSCORE", CHANGED, unpack(ARGV, 5)) or {}
local indexed = call("ZMSCORE", INDEX, unpack(ARGV, 5))
local records, room = {}, tonumber(ARGV[4])
for i = 1, #ARGV - 4 do
  local key, record = ARGV[i + 4], false
  if changed[i] then
    record = call("HGET", SAVED, key)
  elseif indexed[i] then
    record = call("HGET", shardOf(key), key)
    if not record then return nil end
  end
  records[i] = record and isLive(record) and record or ""
  room = room - #records[i]
  if room < 0 then break end
end
return { table.concat(records, MARK) }
`);

/**
 * ARGV[4]: the id to start after. ARGV[5]: "all" if a snapshot that is not kept will not do.
 * Replies with the next ids of the messages that have changed.
 */
export const CHANGED_MESSAGES: Script = reading(`
if not kept then return ARGV[5] == "all" and 0 or {} end
local ids = call("ZRANGE", CHANGED, "(" .. MARK .. ARGV[4], "+", "BYLEX", "LIMIT", 0, ${MOST_PER_SCRIPT})
for i = 1, #ids do ids[i] = ids[i]:sub(#MARK + 1) end
return ids
`);

/**
 * ARGV[4] to ARGV[6]: the last three of OPEN_SNAPSHOT's reply. Then ids. Replies with the time, and
 * the score, status and record that the first of them had, all "" for one that did not exist. It
 * replies 2 if a message may have left unsaved.
 */
export const SNAPSHOT_MESSAGES: Script = reading(`${SAVE_MESSAGES}
local isInStep = (kept and call("HGET", SAVED, ${SUMMARY}) or ARGV[4]) == summariseQueue()
if not isInStep then
  if not kept then return 0 end
  if ARGV[5] ~= "*" and (ARGV[5] == "" or call("ZSCORE", QUEUE, ARGV[5]) ~= ARGV[6]) then return 2 end
end

-- An id begins with the version of its commit, unless the message came from another store.
local function isNewer(message)
  local stamp = message:match("^" .. ("%d"):rep(16))
  return stamp and tonumber(stamp) > tonumber(ARGV[3]:match("^%d+")) and
    call("HEXISTS", MESSAGES, "${RECEIVED}" .. message) == 0
end

local members = {}
for i = 7, #ARGV do members[i - 6] = MARK .. ARGV[i] end
local changed = kept and members[1] and call("ZMSCORE", CHANGED, unpack(members)) or {}
local reply, room = { digits(now()) }, ${ENOUGH_BYTES}
for i, member in ipairs(members) do
  local packed
  if changed[i] then
    packed = call("HGET", SAVED, member)
  elseif isInStep or not isNewer(ARGV[i + 6]) then
    packed = packMessage(ARGV[i + 6])
  end
  local _, headEnd, score, length = (packed or " 0 "):find("^(%S*) (%d+) ")
  packed = packed or ""
  reply[3 * i - 1], reply[3 * i], reply[3 * i + 1] =
    score, packed:sub(headEnd + 1, headEnd + length), packed:sub(headEnd + length + 1)
  room = room - #packed
  if room < 0 then break end
end
return reply
`);
