// QUEUE scores each message by when it is due. A claim moves that time to the end of its lease, so
// the message of a worker that died simply falls due again. MESSAGES holds a message's record under
// its id, and once it has been claimed, "failures claim" under its id and a colon.
// Both scripts run on a server that is full, which only a draining queue may cure.
import { Script } from "../../../../core/redis/script.ts";
import { BASICS, FIXED_KEYS } from "./shared.ts";

const STATES = `
local function stateOf(state)
  local failures, claim = string.match(state or "0 ", "^(%d+) (.*)")
  return failures, claim
end

local function statesOf(ids)
  local fields = {}
  for i, id in ipairs(ids) do fields[i] = id .. ":" end
  return ids[1] and call("HMGET", MESSAGES, unpack(fields)) or {}
end
`;

/**
 * KEYS: the fixed ones. ARGV: a new claim, the most messages, the lease in milliseconds, and "again"
 * if this claim's reply may have been lost. Replies with when the first message left is due,
 * the time, and then the id, failures and record of each message claimed.
 */
export const CLAIM: Script = new Script(
  `${BASICS}${FIXED_KEYS}${STATES}
if not isWhole() then return nil end
local claim, leaseEnd = ARGV[1], digits(now() + ARGV[3])
local ids = {}
if ARGV[4] == "again" then
  local leased = call("ZRANGE", QUEUE, leaseEnd, digits(now()), "BYSCORE", "REV", "LIMIT", 0, 1000)
  for i, state in ipairs(statesOf(leased)) do
    if select(2, stateOf(state)) == claim then table.insert(ids, 1, leased[i]) end
  end
end
if not ids[1] then
  ids = call("ZRANGE", QUEUE, "-inf", digits(now()), "BYSCORE", "LIMIT", 0, ARGV[2])
end

local reply = { "", digits(now()) }
if ids[1] then
  local records, states = call("HMGET", MESSAGES, unpack(ids)), statesOf(ids)
  local leases, claims = {}, {}
  for i, id in ipairs(ids) do
    if not records[i] then return nil end
    local failures = stateOf(states[i])
    leases[2 * i - 1], leases[2 * i] = leaseEnd, id
    claims[2 * i - 1], claims[2 * i] = id .. ":", failures .. " " .. claim
    reply[3 * i], reply[3 * i + 1], reply[3 * i + 2] = id, failures, records[i]
  end
  call("HSET", MESSAGES, unpack(claims))
  call("ZADD", QUEUE, unpack(leases))
end
reply[1] = call("ZRANGE", QUEUE, 0, 0, "WITHSCORES")[2]
return reply
`,
  ["primary-only"],
);

/**
 * KEYS: the fixed ones. ARGV: for each message "remove", "renew" or "retry", its id, the claim that
 * it is held under, and the milliseconds until it is due. It can safely run twice.
 */
export const SETTLE: Script = new Script(
  `${BASICS}${FIXED_KEYS}${STATES}
if not isWhole() then return nil end
local ids = {}
for i = 2, #ARGV, 4 do ids[#ids + 1] = ARGV[i] end

local removed, fields, dueTimes = {}, {}, {}
for n, state in ipairs(statesOf(ids)) do
  local action, id, claim, delay = unpack(ARGV, 4 * n - 3, 4 * n)
  local failures, holder = stateOf(state)
  if action == "remove" then
    removed[#removed + 1], fields[#fields + 1], fields[#fields + 2] = id, id, id .. ":"
  elseif holder == claim then
    dueTimes[#dueTimes + 1], dueTimes[#dueTimes + 2] = digits(now() + delay), id
    if action == "retry" then call("HSET", MESSAGES, id .. ":", (failures + 1) .. " ") end
  end
end
if dueTimes[1] then call("ZADD", QUEUE, unpack(dueTimes)) end
if removed[1] then
  call("ZREM", QUEUE, unpack(removed))
  call("HDEL", MESSAGES, unpack(fields))
end
return 1
`,
  ["primary-only"],
);
