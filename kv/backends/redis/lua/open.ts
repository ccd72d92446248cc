import { Script } from "../../../../redis/script.ts";
import { FORMAT } from "../layout.ts";
import { TICKET } from "./receipts.ts";
import { BASICS, FIXED_KEYS, NEVER } from "./shared.ts";

const COUNT_KEYS = `${BASICS}${FIXED_KEYS}${TICKET}
local found = call("EXISTS", unpack(KEYS))
`;

const REPORT = `
local nextExpiry = readMeta("nextExpiry")
local expiresIn = nextExpiry and digits(nextExpiry - now()) or ""
return { found, format or "", expiresIn, databaseId, hasRolledBack() and "lost" or "" }
`;

/**
 * KEYS: META, and as many of the others as are to be looked for. ARGV: a ticket. Replies with the
 * number of KEYS that exist, the format, the milliseconds until an entry may expire, the database's
 * id, and "lost" if it lacks what the ticket knows of.
 */
export const INSPECT: Script = new Script(COUNT_KEYS + REPORT, ["no-writes", "primary-only"]);

/**
 * KEYS: all. ARGV: a new id and a ticket. Makes the database if it has no key at all, and replies
 * as INSPECT does.
 */
export const CREATE: Script = new Script(
  `${COUNT_KEYS}
if found == 0 then
  local made, refusal = pcall(function()
    call("HSET", META, "format", "${FORMAT}", "id", ARGV[1])
    call("ZADD", INDEX, "0", MARK)
    call("ZADD", EXPIRY, "${NEVER}", MARK)
    call("ZADD", QUEUE, "${NEVER}", MARK)
    for i = 5, #KEYS do call("HSET", KEYS[i], MARK, "") end
  end)
  -- Upstash can fill up halfway, and half a database would be a damaged one.
  if not made then
    redis.pcall("DEL", unpack(KEYS))
    error(refusal, 0)
  end
  found = #KEYS
end
${REPORT}`,
  ["primary-only"],
);

/** INFO from the node of a cluster that holds KEYS. */
export const NODE_INFO: Script = new Script(
  `local info = redis.pcall("INFO", "memory", "persistence", "replication")
return type(info) == "string" and info or ""
`,
);
