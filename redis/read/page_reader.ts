// Reads many small keys by script, each at one instant. A script stops once it has read ARGV[1] bytes.
import { allOnceSettled } from "../../core/promises.ts";
import type { Limiter } from "../../core/limiter.ts";
import type { Endpoint } from "../endpoint.ts";
import {
  type DumpedKey,
  LATEST_EXPIRY,
  PART_BYTES,
  PART_ITEMS,
  type RedisKey,
  toRows,
} from "../key.ts";
import { Script } from "../script.ts";
import type { RawArgument, RawReply } from "../store.ts";
import { expiresAtOf } from "./expiry.ts";

export const SMALL_KEY_BYTES = 64 * 1024;
/** A small key has fewer elements than this, so MEMORY USAGE samples them all and is exact. */
export const SMALL_KEY_SAMPLES = 4096;
/** Finding that a key is not small takes about as long as reading this many bytes. */
const SAMPLING_BYTES = 16_384;
/** What the scripts say of a key. Numbers from FIRST_TYPE on stand for SMALL_TYPES. */
const [GONE, NOT_SMALL, FIRST_TYPE] = [0, 1, 2];
const SMALL_TYPES = ["string", "hash", "set", "list", "zset"] as const;

const MEMORY_USAGE = `redis.call('MEMORY', 'USAGE', key, 'SAMPLES', '${SMALL_KEY_SAMPLES}')`;
const EXPIRY = `math.min(redis.call('PEXPIRETIME', key), ${LATEST_EXPIRY})`;

/**
 * Gives a digit for each key that it reached, and the expiry and payload of each one that is small.
 * With ARGV[2], those are packed in one string, which costs the client nothing for each key.
 */
const DUMP_PAGE: Script = new Script(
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
const READ_PAGE: Script = new Script(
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

const DIGIT_ZERO = 48;
/** A SCAN page of 1,000 is often a little longer. */
const PAGE_KEYS = 1500;

/** The expiry, by the source's clock, and the payload of each of `names`, as Lua packed them. */
export interface PackedKeys {
  names: RawArgument[];
  packed: Uint8Array;
}

/** Reads the small keys of a page with few scripts. Each method gives the names of the other keys. */
export class PageReader {
  readonly #from: Endpoint;
  readonly #budget: Limiter;

  constructor(from: Endpoint, budget: Limiter) {
    this.#from = from;
    this.#budget = budget;
  }

  read(names: RawArgument[], use: (keys: RedisKey[]) => Promise<void>): Promise<RawArgument[]> {
    const flags = this.#from.store.isUpstash ? ["billed"] : [];
    return this.#run(READ_PAGE, flags, names, async (reply, asked, left) => {
      const keys: RedisKey[] = [];
      for (let i = 0; i < reply.length; i += 3) {
        const [name, verdict] = [asked[i / 3], Number(reply[i])];
        if (verdict === NOT_SMALL) left.push(name);
        if (verdict < FIRST_TYPE) continue;
        const type = SMALL_TYPES[verdict - FIRST_TYPE];
        const expiresAt = expiresAtOf(this.#from, reply[i + 1]);
        keys.push({ name, type, expiresAt, rows: toRows(type, reply[i + 2] as Uint8Array[]) });
      }
      if (keys.length > 0) await use(keys);
      return reply.length / 3;
    });
  }

  dump(names: RawArgument[], use: (keys: DumpedKey[]) => Promise<void>): Promise<RawArgument[]> {
    return this.#dump([], names, (names, found) =>
      use(names.map((name, i) => ({
        name,
        expiresAt: expiresAtOf(this.#from, (found as RawReply[])[2 * i]),
        payload: (found as Uint8Array[])[2 * i + 1],
      }))));
  }

  dumpPacked(names: RawArgument[], use: (keys: PackedKeys) => Promise<void>) {
    return this.#dump(
      ["pack"],
      names,
      (names, found) => use({ names, packed: found as Uint8Array }),
    );
  }

  #dump(
    flags: string[],
    names: RawArgument[],
    use: (names: RawArgument[], found: RawReply) => Promise<void>,
  ): Promise<RawArgument[]> {
    return this.#run(DUMP_PAGE, flags, names, async (reply, asked, left) => {
      const verdicts = reply[0] as Uint8Array;
      const dumped: RawArgument[] = [];
      verdicts.forEach((digit, i) => {
        if (digit === DIGIT_ZERO + FIRST_TYPE) dumped.push(asked[i]);
        else if (digit === DIGIT_ZERO + NOT_SMALL) left.push(asked[i]);
      });
      if (dumped.length > 0) await use(dumped, reply[1]);
      return verdicts.length;
    });
  }

  /** `take` deals with one reply, and says how many of the names the script reached. */
  async #run(
    script: Script,
    flags: string[],
    names: RawArgument[],
    take: (reply: RawReply[], asked: RawArgument[], left: RawArgument[]) => Promise<number>,
  ): Promise<RawArgument[]> {
    const from = this.#from;
    const left = names.filter((name) => !from.canScript(name));
    const runOnce = (asked: RawArgument[], room: number) =>
      this.#budget.holding(room + SMALL_KEY_BYTES, async () => {
        const keys = asked.map((name) => from.keyOf(name));
        const reply = await from.tryBatch(
          script,
          () => from.operation.request(() => script.run(from.store, keys, [`${room}`, ...flags])),
        );
        if (reply) return await take(reply as RawReply[], asked, left);
        left.push(...asked);
        return asked.length;
      });
    const groups = from.bySlot(names.filter((name) => from.canScript(name)), (name) => name);
    await allOnceSettled(groups.map(async (group) => {
      // A cluster's page has many slots, which share the room.
      const room = Math.ceil(PART_BYTES * group.length / names.length);
      for (let done = 0, count = PAGE_KEYS; done < group.length;) {
        const taken = await runOnce(group.slice(done, done + count), Math.max(room, 16_384));
        [done, count] = [done + taken, Math.min(2 * taken, PAGE_KEYS)];
      }
    }));
    return left;
  }
}
