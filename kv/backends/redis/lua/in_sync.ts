// The database's side of the rule in durability/in_sync.ts.
//
// Clients with voters to ask keep the fields "inSync:voted" and "safe:voted" of META. Those behind
// one address keep "inSync:seen" and "safe:seen", so that their guesses mislead nobody else.
import { MARK } from "../layout.ts";

export type Scope = "voted" | "seen";

/** What `status` gives for a server that has no replica, and has written everything to its log. */
export const ALONE = "alone";
/** The list of deletes is cut short at this size, since each commit writes all of it. */
const MOST_DELETES_BYTES = 4000;

/** Needs META. durability/real_servers.ts reads what `status` gives. */
export const STATUS: string = `
local function status(scope, mayBeBrief)
  local info = scope == "voted" and redis.pcall("INFO", "persistence", "replication", "stats")
    or redis.pcall("INFO", "persistence", "replication")
  if type(info) ~= "string" then info = "" end
  local meta = redis.call("HMGET", META, "version", "safe:" .. scope, "inSync:" .. scope)
  local isAlone = scope == "seen" and not meta[3] and not info:find("repl_backlog_active:1", 1, true)
  if mayBeBrief and isAlone and not info:find("aof_pending_bio_fsync:[1-9]") then return "${ALONE}" end
  return (meta[1] or "0") .. " " .. (meta[2] or "-1") .. " " .. redis.call("TIME")[1] .. "\\n" ..
    (meta[3] or "") .. "\\n" .. info, info, meta
end
`;

// These are sent whole and never by their hash, since a retry after NOSCRIPT would change their
// place among the commands around them.

/** KEYS: META. ARGV: the scope. */
export const LOOK = `#!lua flags=no-writes
local META = KEYS[1]${STATUS}return (status(ARGV[1]))`;

/**
 * KEYS: META. ARGV: the scope, a history, a version that is safe in it, and receipts as "LANE
 * NUMBER". It always writes, so that a WAIT after it covers all before it. Replies with the status,
 * and a 1 or 0 for each receipt.
 */
export const PROBE = `#!lua flags=allow-oom
local META = KEYS[1]${STATUS}
local text, info, meta = status(ARGV[1])
local found = ""
for i = 4, #ARGV do
  local lane, number = ARGV[i]:match("(%S+) (%d+)")
  local receipt = redis.call("HGET", META, "receipt:" .. lane) or "0 0"
  found = found .. (tonumber(receipt:match("^%d+ (%d+)")) >= tonumber(number) and "1" or "0")
end
local safe = meta[2] or "-1"
if tonumber(ARGV[3]) > tonumber(safe) and info:find("master_replid:" .. ARGV[2], 1, true) then safe = ARGV[3] end
if redis.call("HEXISTS", META, "format") == 1 then redis.call("HSET", META, "safe:" .. ARGV[1], safe) end
return { text, found }`;

/** KEYS: META. ARGV: the scope, a history, the set that is expected, and the new one. */
export const STORE_SET = `#!lua flags=allow-oom
local META = KEYS[1]${STATUS}
local _, info, meta = status(ARGV[1])
if redis.call("HEXISTS", META, "format") == 0 then return redis.error_reply("ERR The database is gone") end
if (meta[3] or "") ~= ARGV[3] or not info:find("master_replid:" .. ARGV[2], 1, true) then return "stale" end
redis.call("HSET", META, "inSync:" .. ARGV[1], ARGV[4], "safe:" .. ARGV[1], meta[2] or "-1")
return "stored"`;

/**
 * For the commit script. A key that is missing has no versionstamp, so the field "deletes" of META
 * lists the latest: "FLOOR:VERSION", and then for each a MARK, its version and its key. It has all
 * after FLOOR. If VERSION is not the database's, a kvkit that lists none has committed since.
 */
export const LIST_DELETES: string = `
local function listDeletes(old, oldVersion, version, safe, keys)
  local floor, listedUpTo, list = (old or ""):match("^(%d+):(%d+)(.*)$")
  if listedUpTo ~= oldVersion then floor, list = oldVersion, "" end
  local from = 1
  while from <= #list and tonumber(list:sub(from + 2, from + 17)) <= safe do
    floor, from = list:sub(from + 2, from + 17), list:find(MARK, from + 2, true) or #list + 1
  end
  list = list:sub(from)
  for _, key in ipairs(keys) do
    list = list .. MARK .. version .. key
    if #list > ${MOST_DELETES_BYTES} then return version .. ":" .. version end
  end
  return floor .. ":" .. version .. list
end
`;

/** For the scripts that read. durability/last_change.ts reads what it gives. */
export const DELETES: string = `
local function deletes(meta)
  local found = call("HMGET", meta, "version", "deletes")
  return (found[1] or "0") .. "${MARK}" .. (found[2] or "")
end
`;
