// QUEUE scores each message by when it is due. A claim moves that time to the end of its lease, so
// the message of a worker that died simply falls due again. MESSAGES holds a message's record under
// its id, and once it has been claimed, its status under its id and a colon: see message.ts.
//
// All but RECEIVE run on a Valkey server that is full, so that workers can free memory by emptying
// the queue.
import { Script } from "../../../../redis/script.ts";
import { SUSPECT_CRASHES } from "../../../database/queue.ts";
import { FAILED, RECEIVED, UNWRITTEN } from "../queue/message.ts";
import { STATUS } from "./in_sync.ts";
import { writeScript } from "./receipts.ts";
import { CHANGING } from "./save_messages.ts";
import { BASICS, FIXED_KEYS, NEVER } from "./shared.ts";

/** The most messages in one call of any script here. */
export const MOST_PER_SCRIPT = 500;
/** A reply takes no more records once it has this much. With 32 more, it still fits on Upstash. */
const ENOUGH_BYTES = 2_000_000;

const HELPERS = `
-- The failures, claim, crashes and error.
local function parse(status)
  if not status then return "0", "", 0, "" end
  local _, last, failures, claim, crashes = string.find(status, "^(%d+) (%S*) ?(%d*) ?")
  return failures, claim, tonumber(crashes) or 0, status:sub(last + 1)
end

local function statusesOf(ids)
  local fields = {}
  for i, id in ipairs(ids) do fields[i] = id .. ":" end
  return ids[1] and call("HMGET", MESSAGES, unpack(fields)) or {}
end

-- The records of as many of the first ids as fit in a reply, or nil if one is gone.
local function recordsOf(ids)
  local records, bytes = {}, 0
  while #records < #ids and bytes < ${ENOUGH_BYTES} do
    local some = call("HMGET", MESSAGES, unpack(ids, #records + 1, math.min(#records + 32, #ids)))
    for _, record in ipairs(some) do
      if not record then return nil end
      records[#records + 1], bytes = record, bytes + #record
    end
  end
  return records
end

local function stateOf(score, status)
  if tonumber(score) >= ${UNWRITTEN} then return "failed" end
  if tonumber(score) <= now() then return "waiting" end
  return select(2, parse(status)) == "" and "delayed" or "running"
end

local function push(list, a, b) list[#list + 1], list[#list + 2] = a, b end
`;

/** A script that has these takes one more word, the last before any ticket: see CHANGING. */
const WRITE_HELPERS = `${HELPERS}${CHANGING}
local function remove(ids)
  if not ids[1] then return end
  local fields = {}
  for _, id in ipairs(ids) do push(fields, id, id .. ":") end
  changing(ids, function()
    call("ZREM", QUEUE, unpack(ids))
    call("HDEL", MESSAGES, unpack(fields))
  end)
end

-- Changes the messages that get a score. The hash goes first, as the likelier to be refused.
local function write(fields, scores)
  if not scores[1] then return end
  local ids = {}
  for i = 2, #scores, 2 do ids[i / 2] = scores[i] end
  changing(ids, function()
    if fields[1] then call("HSET", MESSAGES, unpack(fields)) end
    call("ZADD", QUEUE, unpack(scores))
  end)
end
`;

const PRELUDE = BASICS + FIXED_KEYS + HELPERS;
const CHANGE_PRELUDE = BASICS + FIXED_KEYS + WRITE_HELPERS;

/**
 * Claims the first messages that are due, or one suspect alone.
 *
 * KEYS: the fixed ones. ARGV: a new claim, the most messages, the lease in milliseconds, "skip" to
 * pass over suspects, "again" if this claim's reply may have been lost, a scope or "", and a
 * number of scores. Replies with that many of the queue's first scores as one text, the time, the id,
 * status and record of each message claimed, and the server's status for that scope.
 */
export const CLAIM: Script = new Script(
  `${CHANGE_PRELUDE}${STATUS}
if not isWhole() then return nil end
local claim, most, leaseEnd = ARGV[1], tonumber(ARGV[2]), digits(now() + ARGV[3])
local ids, statuses = {}, {}

local function findClaimed()
  local leased = call("ZRANGE", QUEUE, leaseEnd, digits(now()), "BYSCORE", "REV", "LIMIT", 0, 1000)
  for i, status in ipairs(statusesOf(leased)) do
    if select(2, parse(status)) == claim then
      table.insert(ids, 1, leased[i])
      table.insert(statuses, 1, status)
    end
  end
end

local function findDue(skipsSuspects)
  local due = call("ZRANGE", QUEUE, "-inf", digits(now()), "BYSCORE", "LIMIT", 0,
    skipsSuspects and 1000 or most)
  for i, status in ipairs(statusesOf(due)) do
    local failures, holder, crashes, error = parse(status)
    -- A message that is due and still has a claim was with a worker that died.
    if holder ~= "" then crashes = crashes + 1 end
    local isSuspect = crashes >= ${SUSPECT_CRASHES}
    if not isSuspect or not (skipsSuspects or ids[1]) then
      ids[#ids + 1] = due[i]
      statuses[#ids] = failures .. " " .. claim .. " " .. crashes .. " " .. error
    end
    if #ids == most or (isSuspect and not skipsSuspects) then return end
  end
end

if ARGV[5] == "again" then findClaimed() end
if not ids[1] then findDue(ARGV[4] == "skip") end
local records = recordsOf(ids)
if not records then return nil end

local reply, fields, scores = { "", digits(now()) }, {}, {}
for i, record in ipairs(records) do
  push(fields, ids[i] .. ":", statuses[i])
  push(scores, leaseEnd, ids[i])
  reply[3 * i], reply[3 * i + 1], reply[3 * i + 2] = ids[i], statuses[i], record
end
write(fields, scores)
local first, firstScores = call("ZRANGE", QUEUE, 0, digits(ARGV[7] - 1), "WITHSCORES"), {}
for i = 2, #first, 2 do firstScores[i / 2] = first[i] end
reply[1] = table.concat(firstScores, " ")
reply[#reply + 1] = records[1] and ARGV[6] ~= "" and status(ARGV[6], true) or ""
return reply
`,
  ["primary-only"],
);

/** KEYS: the fixed ones. ARGV: ids. It only deletes, so Upstash runs it when it is full. */
export const REMOVE: Script = new Script(`${CHANGE_PRELUDE}remove(ARGV) return 1`, [
  "primary-only",
]);

/**
 * Changes each message whose status is still the one expected. It can safely run twice.
 *
 * KEYS: the fixed ones. ARGV: for each message its id, the status expected, the new status, and
 * what to add to the time for its score. Replies for each with 1 if it now has the new status.
 */
export const UPDATE: Script = new Script(
  `${CHANGE_PRELUDE}
if not isWhole() then return nil end
local ids, reply, fields, scores = {}, {}, {}, {}
for i = 1, #ARGV, 4 do ids[#ids + 1] = ARGV[i] end
for n, status in ipairs(statusesOf(ids)) do
  local id, expected, new, offset = unpack(ARGV, 4 * n - 3, 4 * n)
  if status == expected or (not status and expected == "" and call("ZSCORE", QUEUE, id)) then
    if new ~= status then push(fields, id .. ":", new) end
    push(scores, digits(now() + offset), id)
    status = new
  end
  reply[n] = status == new and 1 or 0
end
write(fields, scores)
return reply
`,
  ["primary-only"],
);

/**
 * Removes some of the failed messages that are too old or too many.
 *
 * KEYS: the fixed ones. ARGV: the greatest age in milliseconds, and the greatest number. Replies
 * with how many it removed.
 */
export const TRIM: Script = new Script(
  `${CHANGE_PRELUDE}
local old = call("ZCOUNT", QUEUE, "${FAILED}", digits(${FAILED} + now() - ARGV[1]))
local extra = math.max(old, call("ZCOUNT", QUEUE, "${FAILED}", "(${NEVER}") - ARGV[2])
if extra == 0 then return 0 end
extra = math.min(extra, ${MOST_PER_SCRIPT})
remove(call("ZRANGE", QUEUE, "${FAILED}", "(${NEVER}", "BYSCORE", "LIMIT", 0, extra))
return extra
`,
  ["primary-only"],
);

/**
 * KEYS: the fixed ones. ARGV: "retry" or "delete", the state that a message must be in or "", and
 * then distinct ids. Replies with how many messages it changed.
 */
export const RETRY_OR_DELETE: Script = writeScript(
  `${WRITE_HELPERS}
local ids, chosen, fields, scores = { unpack(ARGV, 3) }, {}, {}, {}
local statuses = statusesOf(ids)
for i, score in ipairs(call("ZMSCORE", QUEUE, unpack(ids))) do
  local state = score and ids[i] ~= MARK and stateOf(score, statuses[i])
  if state and (ARGV[2] == "" or ARGV[2] == state) then
    chosen[#chosen + 1] = ids[i]
    if state == "failed" then push(fields, ids[i] .. ":", "0  0 " .. select(4, parse(statuses[i]))) end
    if state == "failed" or state == "delayed" then push(scores, digits(now()), ids[i]) end
  end
end
if ARGV[1] == "delete" then
  remove(chosen)
  return digits(#chosen)
end
write(fields, scores)
return digits(#scores / 2)
`,
  ["primary-only"],
);

/**
 * A page of the queue, in the order of its scores.
 *
 * KEYS: the fixed ones. ARGV: the score to start at or "now", the id to start after if it still has
 * that score, the highest score or "+" and what to add to the time for it, and "records" to get
 * those. Replies with the time, and then the id, score, state, status and record of each message.
 */
export const LIST: Script = new Script(
  `${PRELUDE}
if not isWhole() then return nil end
local start, lastId, highest = ARGV[1], ARGV[2], ARGV[3]
if start == "now" then start = digits(now() + 1) end
if highest:sub(1, 1) == "+" then highest = digits(now() + highest:sub(2)) end
local lastScore = call("ZSCORE", QUEUE, lastId)
local first = lastScore and tonumber(lastScore) == tonumber(start) and call("ZRANK", QUEUE, lastId) + 1
  or call("ZCOUNT", QUEUE, "-inf", "(" .. start)
local last = math.min(call("ZCOUNT", QUEUE, "-inf", highest), first + ${MOST_PER_SCRIPT}) - 1
local page, ids = last >= first and call("ZRANGE", QUEUE, first, last, "WITHSCORES") or {}, {}
for i = 1, #page, 2 do ids[#ids + 1] = page[i] end
local records = ids
if ARGV[4] == "records" then records = recordsOf(ids) end
if not records then return nil end

local reply, statuses = { digits(now()) }, statusesOf(ids)
for i, record in ipairs(records) do
  push(reply, ids[i], page[2 * i])
  push(reply, stateOf(page[2 * i], statuses[i]), statuses[i] or "")
  reply[#reply + 1] = record
end
return reply
`,
  ["no-writes", "primary-only"],
);

/**
 * KEYS: the fixed ones. ARGV: the lease in milliseconds. Replies with the numbers of messages that
 * are waiting, failed, delayed or running, and running. That last is -1 if too many fall due within
 * a lease to look at them here.
 */
export const COUNT: Script = new Script(
  `${PRELUDE}
if not isWhole() then return nil end
local later, running = "(" .. digits(now()), -1
local soon = call("ZRANGE", QUEUE, later, digits(now() + ARGV[1]), "BYSCORE", "LIMIT", 0, 1000)
if #soon < 1000 then
  running = 0
  for _, status in ipairs(statusesOf(soon)) do
    if select(2, parse(status)) ~= "" then running = running + 1 end
  end
end
return {
  call("ZCOUNT", QUEUE, "-inf", digits(now())),
  call("ZCOUNT", QUEUE, "${UNWRITTEN}", "(${NEVER}"),
  call("ZCOUNT", QUEUE, later, "(${UNWRITTEN}"),
  running,
}
`,
  ["no-writes", "primary-only"],
);

/**
 * Adds the messages of another store that are not here, and were not received before.
 *
 * KEYS: the fixed ones. ARGV: "replace" to also replace those that are here and not running, and
 * then the id, score, status and record of each. Replies with how many it added.
 */
export const RECEIVE: Script = writeScript(
  `${WRITE_HELPERS}
local ids, marks = {}, {}
for i = 2, #ARGV, 4 do ids[#ids + 1], marks[#marks + 1] = ARGV[i], "${RECEIVED}" .. ARGV[i] end
local queued, marked = call("ZMSCORE", QUEUE, unpack(ids)), call("HMGET", MESSAGES, unpack(marks))
local oldStatuses = ARGV[1] == "replace" and statusesOf(ids)
local fields, scores, newMarks, added = {}, {}, {}, 0
for n, id in ipairs(ids) do
  local score, status, record = unpack(ARGV, 4 * n - 1, 4 * n + 1)
  local isNew = not marked[n] and not queued[n]
  local replaces = oldStatuses and queued[n] and stateOf(queued[n], oldStatuses[n]) ~= "running"
  if isNew or replaces then
    push(scores, score, id)
    push(fields, id, record)
    if status == "" and replaces and oldStatuses[n] then status = "0  0 " end
    if status ~= "" then push(fields, id .. ":", status) end
  end
  if isNew then added = added + 1 end
  if not marked[n] then push(newMarks, marks[n], "") end
end
-- Upstash can refuse any of these. In this order, a second run completes the first.
write(fields, scores)
if newMarks[1] then call("HSET", MESSAGES, unpack(newMarks)) end
return digits(added)
`,
);

/** KEYS: the fixed ones. ARGV: ids. Removes these messages, and the marks that they were received. */
export const FORGET: Script = writeScript(
  `${WRITE_HELPERS}
local marks = {}
for i, id in ipairs(ARGV) do marks[i] = "${RECEIVED}" .. id end
call("HDEL", MESSAGES, unpack(marks))
remove(ARGV)
return "0"
`,
  ["primary-only"],
);

/** KEYS: the fixed ones. Changes the field that listeners poll, unless the database is gone. */
export const WAKE: Script = new Script(
  `${BASICS}${FIXED_KEYS}${CHANGING}
if call("EXISTS", META) == 1 then changing({}, function() call("HINCRBY", META, "wakes", 1) end) end
return 1
`,
  ["primary-only"],
);

/** KEYS: the fixed ones. ARGV: ids. Replies with the score of each, or nil if it is not queued. */
export const SCORES: Script = new Script(
  `${BASICS}${FIXED_KEYS}
if not isWhole() then return nil end
return call("ZMSCORE", QUEUE, unpack(ARGV))
`,
  ["no-writes", "primary-only"],
);
