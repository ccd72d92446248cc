// The reader's side of a snapshot. save_records.ts has the writers' side, and the layout.
//
// Every script here takes the fixed KEYS first, and has the snapshot's id in ARGV[1].
import { Script } from "../../../../redis/script.ts";
import { SNAPSHOTS } from "./save_records.ts";
import { BASICS, FIXED_KEYS, RECORDS, SHARD_OF } from "./shared.ts";

const COMMON = `${BASICS}${FIXED_KEYS}${SNAPSHOTS}
local id = ARGV[1]
local CHANGED, SAVED = snapshotKeys(id)
if call("EXISTS", META, INDEX, EXPIRY) < 3 then return nil end
local version, field, nextExpiry = unpack(call("HMGET", META, "version", "snapshots", "nextExpiry"), 1, 3)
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
 * KEYS: the fixed ones, then the snapshot's. ARGV[2]: its lease in ms. Replies as FINGERPRINT does.
 */
export const OPEN_SNAPSHOT: Script = new Script(`${COMMON}
call("ZADD", CHANGED, "0", MARK)
call("PEXPIRE", CHANGED, ARGV[2])
call("HSET", SAVED, MARK, "")
call("PEXPIRE", SAVED, ARGV[2])
-- The keys of snapshots that are no longer right go with their readers or their leases.
if not allSaved then open = {} end
open[#open + 1] = id
local listed = listSnapshots(open, version)
if isError(listed) then return listed end
local horizon = digits(now() + ARGV[3])
return { horizon, fingerprint(horizon) }
`);

/** ARGV[3]: the ms until the horizon. Replies with the horizon and the fingerprint. */
export const FINGERPRINT: Script = new Script(
  `${COMMON}
local horizon = digits(now() + ARGV[3])
return { horizon, fingerprint(horizon) }
`,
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
 * ARGV[4] on: a range's two bounds, its limit, "reverse" or "", and "changed" to leave out the
 * index. Replies with three lists joined by MARK: the range's first keys in the index, its first
 * changed keys, and those of the first list that have expired.
 */
export const SNAPSHOT_KEYS: Script = reading(`
local function keysIn(set)
  if ARGV[7] == "reverse" then return call("ZRANGE", set, ARGV[4], ARGV[5], "BYLEX", "REV", "LIMIT", 0, ARGV[6]) end
  return call("ZRANGE", set, ARGV[4], ARGV[5], "BYLEX", "LIMIT", 0, ARGV[6])
end
local live, expired = ARGV[8] == "changed" and {} or keysIn(INDEX), {}
if live[1] and nextExpiry and tonumber(nextExpiry) <= now() then
  local times = call("ZMSCORE", EXPIRY, unpack(live))
  for i = 1, #live do
    if times[i] and tonumber(times[i]) <= now() then expired[#expired + 1] = live[i] end
  end
end
return { table.concat(live, MARK), table.concat(kept and keysIn(CHANGED) or {}, MARK), table.concat(expired, MARK) }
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
