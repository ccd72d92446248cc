// Scripts that write many small keys, each at one instant. For each key they give WRITTEN, EXISTS,
// or the text of the error that left it unwritten.
import { toBase64 } from "../../core/base64.ts";
import { FROM_BASE64, toBytes } from "../bytes.ts";
import type { KeyType, Row } from "../key.ts";
import { Script } from "../script.ts";
import type { RawArgument, RedisStore } from "../store.ts";

export const [EXISTS, WRITTEN] = [0, 1];

/** ARGV: what DUMP_PAGE packed, the difference between the two clocks, and REPLACE or nothing. */
export const RESTORE_PAGE: Script = new Script(
  `local found, shift, out = cmsgpack.unpack(ARGV[1]), tonumber(ARGV[2]), {}
local flags = { 'ABSTTL', ARGV[3] }
for i = 1, #KEYS do
  local at = found[2 * i - 1]
  at = at < 0 and '0' or string.format('%d', at + shift)
  local problem = redis.pcall('RESTORE', KEYS[i], at, found[2 * i], unpack(flags)).err
  out[i] = not problem and ${WRITTEN} or problem:find('^BUSYKEY') and ${EXISTS} or problem
end
return out`,
);

/**
 * ARGV[1] says whether to "keep", "replace" or "extend" keys that exist. Then, for each key, come
 * its time of expiry or nothing, and what {@linkcode scriptWords} gives. Each command is billed on
 * Upstash, so all keys share one EXISTS, UNLINK and MSET. A lone argument is all of them as JSON.
 */
export const WRITE_PAGE: Script = new Script(
  `local args = #ARGV == 1 and cjson.decode(ARGV[1]) or ARGV
local mode, out, jobs, old, strings, next = args[1], {}, {}, {}, {}, 2

${FROM_BASE64}
-- It takes a reply and not a command, since passing arguments on would double them on the stack.
local function errorIn(reply) return type(reply) == 'table' and reply.err or nil end

for i, key in ipairs(KEYS) do
  local job = { at = args[next], name = args[next + 1], from = next + 4 }
  job.to = next + 3 + tonumber(args[next + 3])
  if args[next + 2] ~= '' then
    for j = job.from, job.to do args[j] = fromBase64(args[j]) end
  end
  if mode == 'replace' and job.name ~= 'SET' then old[#old + 1] = key end
  jobs[i], next = job, job.to + 1
end
local existing = mode == 'keep' and redis.call('EXISTS', unpack(KEYS)) or 0
if #old > 0 then redis.call('UNLINK', unpack(old)) end

for i, key in ipairs(KEYS) do
  local job = jobs[i]
  if existing == #KEYS or existing > 0 and redis.call('EXISTS', key) == 1 then
    out[i] = ${EXISTS}
  elseif job.name ~= 'SET' then
    local problem = errorIn(redis.pcall(job.name, key, unpack(args, job.from, job.to)))
    if not problem and job.at ~= '' then
      problem = errorIn(redis.pcall('PEXPIREAT', key, job.at))
      if problem then redis.pcall('UNLINK', key) end
    end
    out[i] = problem or ${WRITTEN}
  elseif job.at ~= '' then
    out[i] = errorIn(redis.pcall('SET', key, args[job.from], 'PXAT', job.at)) or ${WRITTEN}
  else
    strings[#strings + 1] = key
    strings[#strings + 1] = args[job.from]
  end
end
local outcome = #strings > 0 and errorIn(redis.pcall('MSET', unpack(strings))) or ${WRITTEN}
for i = 1, #KEYS do out[i] = out[i] or outcome end
return out`,
);

/** Adds one command, without its key, to the arguments of WRITE_PAGE. */
export function scriptWords(
  words: RawArgument[],
  store: RedisStore,
  name: string,
  items: RawArgument[],
): void {
  const encodes = store.isRest && items.some((item) => typeof item !== "string");
  words.push(name, encodes ? "base64" : "", `${items.length}`);
  for (const item of items) words.push(encodes ? toBase64(toBytes(item)) : item);
}

/** The command that adds rows to a key of each type. */
export const ADD_COMMANDS: Record<KeyType, string> = {
  string: "APPEND",
  hash: "HSET",
  list: "RPUSH",
  set: "SADD",
  zset: "ZADD",
  stream: "XADD",
};

/** What follows the key in that command. XADD takes one row at a time, as it is. */
export function itemsOf(type: KeyType, rows: Row[]): RawArgument[] {
  const items: RawArgument[] = [];
  for (const row of rows) {
    if (type === "zset") items.push(row[1], row[0]);
    else if (type === "hash") items.push(row[0], row[1]);
    else items.push(row[0]);
  }
  return items;
}
