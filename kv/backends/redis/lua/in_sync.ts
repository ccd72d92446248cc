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
/** A delete leaves the list when it is safe, or after this long if no client says so. */
export const DELETES_KEPT_MS = 600_000;

/** Needs META. durability/real_servers.ts reads what `status` gives. */
export const STATUS: string = `
-- It keeps only the lines of INFO that are needed. It also gives the part on replication, and
-- the fields of META that it read.
local function status(scope, mayBeBrief)
  local info = scope == "voted" and redis.pcall("INFO", "persistence", "replication", "stats")
    or redis.pcall("INFO", "persistence", "replication")
  if type(info) ~= "string" then info = "" end
  local function line(name)
    local from = info:find(name, 1, true)
    return from and info:sub(from - 1, (info:find("\\r", from, true))) or ""
  end
  local syncing, replication = line("aof_pending_bio_fsync:"), info:sub(info:find("# Replication", 1, true) or 1)
  local meta = redis.call("HMGET", META, "version", "safe:" .. scope, "inSync:" .. scope, "format")
  local isAlone = mayBeBrief and scope == "seen" and not meta[3] and not replication:find("repl_backlog_active:1", 1, true)
  if isAlone and not syncing:find("[1-9]") then return "${ALONE}" end
  -- Without INFO, a client has only the word of the one that committed last, if that gives one.
  local vouches = info == "" and (redis.call("HGET", META, "deletes") or ""):match("^%d+:(%d+)") == meta[1]
  return (meta[1] or "0") .. " " .. (meta[2] or "-1") .. " " .. redis.call("TIME")[1] ..
    (vouches and " vouches\\n" or "\\n") .. (meta[3] or "") .. "\\n" ..
    syncing .. line("aof_buffer_length:") .. line("aof_current_size:") ..
    (scope == "voted" and line("sync_full:") .. line("sync_partial_ok:") or "") .. replication, replication, meta
end
`;

// These are no `Script`s, since its retry after NOSCRIPT would change their place among the commands
// around them.

/** KEYS: META. ARGV: the scope. */
export const LOOK = `#!lua flags=no-writes
local META = KEYS[1]${STATUS}return (status(ARGV[1]))`;

/**
 * KEYS: META. ARGV: the scope, a history, a version that is safe in it, and receipts as
 * "LANE NUMBER". It always writes, so that a WAIT after it covers all before it.
 * Replies with a 1 or 0 for each receipt, and the status.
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
if meta[4] then redis.call("HSET", META, "safe:" .. ARGV[1], safe) end
return { found, text }`;

/** KEYS: META. ARGV: the scope, a history, the set that is expected, and the new one. */
export const STORE_SET = `#!lua flags=allow-oom
local META = KEYS[1]${STATUS}
local _, info, meta = status(ARGV[1])
if not meta[4] then return redis.error_reply("ERR The database is gone") end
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

/** For the scripts that read. durability/answer_when_safe.ts reads what it gives. */
export const DELETES: string = `
local function deletes(meta)
  local found = call("HMGET", meta, "version", "deletes")
  return (found[1] or "0") .. "${MARK}" .. (found[2] or "")
end
`;
