// While a snapshot is open, a commit saves each key's record before it changes that key for the
// first time. A snapshot has two keys, which expire unless its reader renews them: a sorted set of
// the KV keys that have changed, and a hash with the records that those had.
//
// The field "snapshots" of META is a version, a colon, and the ids of the open snapshots. Every
// commit that saves records puts its version there. If META has another version, then a writer
// that saves nothing, such as kvkit 0.2, has committed, and the snapshots are no longer right.
import { NOTE_ENQUEUES, SNAPSHOT_KEYS } from "./save_messages.ts";

/** How long a full server is given to free the memory of snapshots that were dropped. */
const FREEING_MS = 1000;

/** Needs BASICS and FIXED_KEYS. */
export const SNAPSHOTS: string = `${SNAPSHOT_KEYS}
-- The ids in the field "snapshots", and whether every commit up to version has saved for them.
local function parseSnapshots(field, version)
  local ids, colon = {}, field:find(":", 1, true)
  for id in field:sub(colon):gmatch("%x+") do ids[#ids + 1] = id end
  return ids, field:sub(1, colon - 1) == (version or "0")
end

local function dropSnapshots(ids)
  for _, id in ipairs(ids) do redis.pcall("UNLINK", snapshotKeys(id)) end
end

local function listSnapshots(ids, version)
  if not ids[1] then return redis.pcall("HDEL", META, "snapshots") end
  return redis.pcall("HSET", META, "snapshots", (version or "0") .. ":" .. table.concat(ids, ","))
end

local function noteFreeing() redis.pcall("HSET", META, "snapshotsFreedAt", digits(now())) end

local function isError(reply) return type(reply) == "table" and reply.err ~= nil end

local function isFull(reply)
  return isError(reply) and (reply.err:find("OOM", 1, true) or reply.err:find("exceeded", 1, true))
end
`;

/**
 * The commit script's part. It needs the variables `snapshots` and `freedAt`. Lua makes every
 * function anew at each call, so these are made only when `snapshotTools()` asks for them.
 */
export const SNAPSHOT_TOOLS: string = `
local function snapshotTools()
${SNAPSHOTS}${NOTE_ENQUEUES}
-- Gives nil if the snapshot is still right, and otherwise an error or true.
local function saveFor(id, keys, records)
  local CHANGED, SAVED = snapshotKeys(id)
  if redis.pcall("EXISTS", CHANGED, SAVED) ~= 2 then return true end
  local known = redis.pcall("ZMSCORE", CHANGED, unpack(keys))
  if isError(known) then return known end
  local changed, saved = { "ZADD", CHANGED }, { "HSET", SAVED }
  for i, key in ipairs(keys) do
    if not known[i] then
      changed[#changed + 1], changed[#changed + 2] = "0", key
      if records[key] then saved[#saved + 1], saved[#saved + 2] = key, records[key] end
    end
  end
  for _, command in ipairs({ saved, changed }) do
    local reply = command[3] and redis.pcall(unpack(command))
    if isError(reply) then return reply end
  end
end

-- The app's commits come before any snapshot.
local function freeSnapshots()
  dropSnapshots(snapshots)
  listSnapshots({})
  snapshots, freedAt = {}, now()
  noteFreeing()
end

local function save(changes, records, areRight, messages, version)
  local keys, kept, lost = {}, {}, {}
  for key in pairs(changes) do keys[#keys + 1] = key end
  for _, id in ipairs(snapshots) do
    local failure = not areRight or keys[1] and saveFor(id, keys, records) or noteEnqueues(id, messages, version)
    if isFull(failure) then return freeSnapshots() end
    table.insert(failure and lost or kept, id)
  end
  dropSnapshots(lost)
  if not kept[1] then listSnapshots({}) end
  snapshots = kept
end

-- A server frees a large key in the background, so it stays full for a moment.
local function refuseOrDelay(refusal)
  if not isFull(refusal) then return refusal end
  if snapshots[1] then freeSnapshots() end
  if not freedAt or now() - freedAt > ${FREEING_MS} then return refusal end
  return redis.error_reply("TRYAGAIN The server is freeing the memory of a snapshot")
end

return { parse = parseSnapshots, save = save, refuseOrDelay = refuseOrDelay }
end
`;
