// How a write is applied once, and how a client finds out that the server has lost one.
//
// A client sends one write at a time on each of its lanes, and numbers them. The lane's receipt in
// META answers a repeat of its latest write, and turns away an earlier one that arrives late.
import { Script } from "../../../../redis/script.ts";
import { FORMAT } from "../layout.ts";
import { type Scope, STATUS } from "./in_sync.ts";
import { BASICS, FIXED_KEYS } from "./shared.ts";

/** Far longer than a client goes on asking about a write. */
export const RECEIPT_LIFETIME_MS = 3_600_000;
/** META lists the last few periods of at least this length in which nothing was written. */
export const SHORTEST_GAP_MS = RECEIPT_LIFETIME_MS / 2;
const MOST_GAP_CHARACTERS = 16 * 28;

/** Sent with each write. It identifies the write, and says what the server has confirmed before. */
export interface Ticket {
  lane: string;
  number: number;
  /** The client's latest write that was acknowledged. */
  acknowledged?: { lane: string; number: number; writtenAt: number };
  /** Tells the database from one made later. "" for one that has none, and undefined if any will do. */
  databaseId?: string;
  /** With a scope, the reply has the status for it. With "", the script may not even run INFO. */
  wants: Scope | "role" | "";
}

/** The last of a script's arguments. */
export function ticketWord({ lane, number, acknowledged, databaseId, wants }: Ticket): string {
  const last = acknowledged ?? { lane: "", number: 0, writtenAt: 0 };
  return `${lane} ${number} ${last.lane} ${last.number} ${last.writtenAt} ${
    databaseId ?? "*"
  } ${wants}`;
}

/** Takes the ticket off ARGV, and reads META. */
export const TICKET: string = `
local lane, number, ackedLane, ackedNumber, ackedAt, knownId, wants =
  table.remove(ARGV):match("^(%S*) (%d+) (%S*) (%d+) (%d+) (%S*) (%S*)")
local receiptField = "receipt:" .. lane
local format, lastReceipt, ackedReceipt, databaseId, lastWriteAt, gaps

-- Gives the values of the fields named, which it reads along with its own.
local function readMeta(...)
  local meta = call("HMGET", META, "format", receiptField, "receipt:" .. ackedLane, "id", "lastWriteAt", "gaps", ...)
  format, lastReceipt, ackedReceipt = meta[1], meta[2], meta[3]
  databaseId, lastWriteAt, gaps = meta[4] or "", tonumber(meta[5] or 0), meta[6] or ""
  return unpack(meta, 7)
end

local function hasRolledBack()
  if knownId ~= "*" and knownId ~= databaseId then return true end
  if ackedLane == "" then return false end
  if ackedReceipt then
    return tonumber(ackedReceipt:sub(1, 40):match("^%d+ (%d+)")) < tonumber(ackedNumber)
  end
  -- An old receipt may have been cleared. Its write is lost if the server knows of none at its time.
  local at = tonumber(ackedAt)
  if now() - at <= ${RECEIPT_LIFETIME_MS} or at > lastWriteAt then return true end
  for from, to in gaps:gmatch("(%d+)-(%d+)") do
    if at > tonumber(from) and at < tonumber(to) then return true end
  end
  return false
end
`;

/** For a script that writes, after {@linkcode TICKET}. It replies with what these functions give. */
export const RECEIPTS: string = `${STATUS}
-- writtenAt is "" if a server that is full had no room for the receipt.
local function answer(result, writtenAt)
  return { writtenAt, result, wants ~= "" and wants ~= "role" and status(wants, true) or "" }
end

-- A replica runs a script for as long as it only reads. But it may be behind its primary, or have
-- a write that it is about to lose, so its receipts prove nothing.
local function refusalOfReplica()
  local info = wants ~= "" and redis.pcall("INFO", "replication")
  if type(info) ~= "string" or not info:find("role:slave", 1, true) then return nil end
  return redis.error_reply("READONLY You can't write against a read only replica.")
end

-- The reply for a write that must not run. toResult makes a result of what its receipt kept.
local function answerWithoutRunning(toResult)
  if hasRolledBack() then return refusalOfReplica() or { "lost", databaseId } end
  if not lastReceipt then return nil end
  local _, headEnd, writtenAt, latest = lastReceipt:sub(1, 40):find("^(%d+) (%d+) ")
  if tonumber(latest) < tonumber(number) then return nil end
  return refusalOfReplica() or answer(toResult(lastReceipt:sub(headEnd + 1)), writtenAt)
end

-- The command that writes the receipt. More fields of META may be added to it.
local function receiptCommand(kept)
  local time = digits(now())
  local command = { "HSET", META, receiptField, time .. " " .. number .. " " .. kept }
  if now() > lastWriteAt then command[5], command[6] = "lastWriteAt", time end
  if now() - lastWriteAt >= ${SHORTEST_GAP_MS} then
    local newestFirst = digits(lastWriteAt) .. "-" .. time .. "," .. gaps
    command[7], command[8] = "gaps", newestFirst:sub(1, ${MOST_GAP_CHARACTERS}):match("^.*,")
  end
  return command
end

-- Each new lane clears away a few old receipts, so they do not pile up.
local function removeOldReceipts()
  if lastReceipt then return end
  local sample = call("HRANDFIELD", META, 8, "WITHVALUES")
  for i = 1, #sample, 2 do
    local writtenAt = string.match(sample[i + 1]:sub(1, 20), "^(%d+) ")
    if writtenAt and now() - writtenAt > ${RECEIPT_LIFETIME_MS} then call("HDEL", META, sample[i]) end
  end
end
`;

/**
 * A script for `Database.write`, which applies once however often it is sent. KEYS start with the
 * fixed ones, and ARGV ends with the ticket, which `body` does not see. `body` runs only on a
 * database that is whole. It returns a short string, or an error or nil before it has written.
 */
export function writeScript(body: string, flags?: ConstructorParameters<typeof Script>[1]): Script {
  return new Script(
    `${BASICS}${FIXED_KEYS}${TICKET}${RECEIPTS}
readMeta()
if format ~= "${FORMAT}" or call("EXISTS", unpack(KEYS, 1, 5)) < 5 then return nil end
local repeated = answerWithoutRunning(tostring)
if repeated then return repeated end

local result = (function()
${body}
end)()
if type(result) ~= "string" then return result end
local hasReceipt = type(redis.pcall(unpack(receiptCommand(result)))) == "number"
pcall(removeOldReceipts)
return answer(result, hasReceipt and digits(now()) or "")
`,
    flags,
  );
}
