import * as kit from "@scope/kvkit";
import { startValkey, tempKv } from "@scope/kvkit/fixtures";
import type { LiveStore, Path } from "./live_store.ts";

const FIELDS = 3000;

const PUT_RECORD = `
redis.call('DEL', KEYS[1])
for field = 1, ${FIELDS} do redis.call('HSET', KEYS[1], field, ARGV[1] .. string.rep(' ', 400)) end
if ARGV[2] ~= '0' then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end`;

const READ_RECORD = `
local values = redis.call('HVALS', KEYS[1])
if #values == 0 then return false end
if #values ~= ${FIELDS} then return 'only ' .. #values .. ' fields' end
for _, value in ipairs(values) do
  if value ~= values[1] then return 'a mix of versions' end
end
return tonumber(values[1])`;

export type RedisClient = kit.Valkey | kit.Cluster | kit.UpstashRedis;

/** Runs a script on one key. */
export function evaluate(client: RedisClient, script: string, key: string, ...args: number[]) {
  return client instanceof kit.UpstashRedis
    ? client.eval(script, [key], args)
    : client.eval(script, 1, key, ...args);
}

export function redisFace(client: RedisClient): LiveStore {
  const key = (path: Path) => path.join(":") as never;
  const under = (prefix: Path) => ({ prefix: `${key(prefix)}:` }) as never;
  return {
    kind: "redis",
    handle: client as never,
    key,
    under,
    multiSet: (entries, options) =>
      client.multiSet(entries.map(([path, value]) => [key(path), value]), options),
    multiGet: (paths) => client.multiGet(paths.map(key)),
    multiDelete: (keysOrSelector) => client.multiDelete(keysOrSelector),
    count: (prefix) => client.count(under(prefix)),
    countAll: () => client.countAll(),
    wipe: () => client.wipe(),
    exportEntries: (prefix) => client.exportEntries(under(prefix)),
    importEntries: (backup) => client.importEntries(backup),
    scan: client instanceof kit.UpstashRedis
      ? undefined
      : (prefix) => Array.fromAsync(client.scanKeys({ match: `${key(prefix)}:*`, count: 200 })),
    async putRecord(path, version, expireIn = 0) {
      await evaluate(client, PUT_RECORD, key(path), version, expireIn);
    },
    readRecord: (path) => evaluate(client, READ_RECORD, key(path)) as Promise<number>,
    revealsExpiry: true,
    peer: async (own) => redisFace(own.use(await startValkey()).client),
  };
}

export function kvFace(kv: Deno.Kv, { revealsExpiry = true } = {}): LiveStore {
  return {
    kind: "kv",
    handle: kv as never,
    key: (path) => path as never,
    under: (prefix) => ({ prefix }) as never,
    multiSet: (entries, options) => kit.multiSet(entries, { ...options, kv }),
    multiGet: async (paths) => (await kit.multiGet(paths, { kv })).map(({ value }) => value),
    multiDelete: (keysOrSelector) => kit.multiDelete(keysOrSelector, { kv }),
    count: (prefix) => kit.count({ prefix }, { kv }),
    countAll: () => kit.countAll({ kv }),
    wipe: () => kit.wipe({ kv }),
    exportEntries: (prefix) => kit.exportEntries({ prefix }, { kv }),
    importEntries: (backup) => kit.importEntries(backup, { kv }),
    scan: (prefix) => Array.fromAsync(kit.scan({ prefix }, { kv }), ({ key }) => key),
    async putRecord(path, version, expireIn) {
      await kv.set(path, { version, padding: " ".repeat(50_000) }, { expireIn });
    },
    readRecord: async (path) => (await kv.get<{ version: number }>(path)).value?.version ?? null,
    revealsExpiry,
    peer: async (own) => kvFace(own.use(await tempKv())),
  };
}
