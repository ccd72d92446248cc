// Scripts that read many small keys, each at one instant. Each stops once it has read ARGV[1] bytes.
import { LATEST_EXPIRY, PART_BYTES, PART_ITEMS } from "../key/key.ts";
import { Script } from "../script.ts";

export const SMALL_KEY_BYTES = 64 * 1024;
/** A small key has fewer elements than this, so MEMORY USAGE samples them all and is exact. */
export const SMALL_KEY_SAMPLES = 4096;
/** Finding that a key is not small takes about as long as reading this many bytes. */
const SAMPLING_BYTES = 16_384;
/** What the scripts say of a key. Numbers from FIRST_TYPE on stand for SMALL_TYPES. */
export const [GONE, NOT_SMALL, FIRST_TYPE] = [0, 1, 2];
export const SMALL_TYPES = ["string", "hash", "set", "list", "zset"] as const;

const MEMORY_USAGE = `redis.call('MEMORY', 'USAGE', key, 'SAMPLES', '${SMALL_KEY_SAMPLES}')`;
const EXPIRY = `math.min(redis.call('PEXPIRETIME', key), ${LATEST_EXPIRY})`;

/**
 * Gives a digit for each key that it reached, and the expiry and payload of each one that is small.
 * With ARGV[2], those are packed in one string, which costs the client nothing for each key.
 */
export const DUMP_PAGE: Script = new Script(
  `local room, verdicts, found, n = tonumber(ARGV[1]), {}, {}, 0
for i = 1, #KEYS do
  local key = KEYS[i]
  local size = ${MEMORY_USAGE}
  local payload = size and size <= ${SMALL_KEY_BYTES} and redis.call('DUMP', key)
  if payload then
    verdicts[i], found[n + 1], found[n + 2] = '${FIRST_TYPE}', ${EXPIRY}, payload
    n, room = n + 2, room - size
  else
    verdicts[i], room = size and '${NOT_SMALL}' or '${GONE}', room - ${SAMPLING_BYTES}
  end
  if room < 0 then break end
end
return { table.concat(verdicts), ARGV[2] and cmsgpack.pack(found) or found }`,
  ["no-writes"],
);

/**
 * Gives a verdict, an expiry and the items for each key that it reached. ARGV[2] says that commands
 * are billed: then one MGET finds many strings, and a key's size shows only once it is read.
 */
export const READ_PAGE: Script = new Script(
  `local room, billed, out = tonumber(ARGV[1]), ARGV[2], {}
local verdicts = { ${SMALL_TYPES.map((type, i) => `${type} = ${FIRST_TYPE + i}`).join(", ")} }
local strings, first, hasFieldExpiry = {}, 1, true

local function fieldsExpire(key, items)
  local fields = {}
  for i = 1, #items, 2 do fields[#fields + 1] = items[i] end
  local ttls = redis.pcall('HPTTL', key, 'FIELDS', #fields, unpack(fields))
  hasFieldExpiry = not ttls.err
  for _, ttl in ipairs(ttls) do if ttl ~= -1 then return true end end
end

local function read(i, key)
  if billed then
    if i >= first + #strings then
      local last = math.min(#KEYS, i + math.min(2 * #strings, 99))
      strings, first = redis.call('MGET', unpack(KEYS, i, last)), i
    end
    if strings[i - first + 1] then return 'string', { strings[i - first + 1] } end
  elseif (${MEMORY_USAGE} or 0) > ${SMALL_KEY_BYTES} then
    return
  end
  local kind = redis.call('TYPE', key)
  if type(kind) == 'table' then kind = kind.ok end
  if kind == 'string' then return kind, { redis.call('GET', key) } end
  if kind == 'hash' or kind == 'set' then
    local page = redis.call(kind == 'hash' and 'HSCAN' or 'SSCAN', key, '0', 'COUNT', '1000')
    if tostring(page[1]) ~= '0' or #page[2] > ${PART_ITEMS} then return end
    if kind == 'hash' and hasFieldExpiry and fieldsExpire(key, page[2]) then return end
    return kind, page[2]
  end
  if kind == 'list' then
    local items = redis.call('LRANGE', key, '0', '1000')
    return kind, #items <= 1000 and items
  end
  if kind == 'zset' then
    local items = redis.call('ZRANGE', key, '0', '1000', 'WITHSCORES')
    return kind, #items <= 2000 and items
  end
  return kind
end

for i, key in ipairs(KEYS) do
  local kind, items = read(i, key)
  local size = items and 0 or ${SAMPLING_BYTES}
  if items then for j = 1, #items do size = size + #items[j] + 32 end end
  if items and size <= ${PART_BYTES} then
    out[3 * i - 2], out[3 * i - 1], out[3 * i] = verdicts[kind], ${EXPIRY}, items
  else
    out[3 * i - 2], out[3 * i - 1], out[3 * i] = kind == 'none' and ${GONE} or ${NOT_SMALL}, 0, 0
  end
  room = room - size
  if room < 0 then break end
end
return out`,
  ["no-writes"],
);
