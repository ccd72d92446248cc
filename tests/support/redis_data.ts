import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import type { Cluster, Valkey } from "@scope/kvkit/valkey";

type Client = Valkey | Cluster;
export const BYTES = Buffer.from([0xff, 0, 0xfe]);
const many = (length: number) => Array.from({ length }, (_, i) => `item ${i}`);

/** Keys of every type, small and large, that each of the stores can take. Gives their number. */
export async function fillWithEveryType(client: Client): Promise<number> {
  const commands: [string, ...unknown[]][] = [
    ["set", "string", "\ufeffé東", "PX", 900_000],
    ["set", "string:ok", "OK"],
    ["set", "string:empty", ""],
    ["set", "string:bytes", BYTES, "PX", 900_000],
    ["set", "string:large", Buffer.alloc(2_500_000, "é\xff", "latin1")],
    ["set", Buffer.concat([Buffer.from("string:"), BYTES]), BYTES],
    ["set", "..", BYTES],
    ["pfadd", "hyperloglog", ...many(50)],
    ["hset", "hash", "__proto__", "1", "bytes", BYTES, "", ""],
    ["hset", "hash}{}", ...many(3000)],
    ["rpush", "list", "a", BYTES, "a", "", BYTES],
    ["rpush", "{tag}list", ...many(3000)],
    ["rpush", "list:hundred", ...many(100)],
    ["sadd", "set", "a", BYTES],
    ["sadd", "set:large", ...many(3000)],
    ["zadd", "zset", "0.1", "a", "-inf", "b", "1e-300", BYTES, "9007199254740993", "c"],
    ["zadd", "zset:large", ...many(1500).flatMap((member, i) => [i / 7, member])],
    ...many(250).map((
      item,
      i,
    ): [string, ...unknown[]] => ["xadd", "stream", `${i + 1}-5`, "f", item, "f", i]),
    ["xadd", "stream", "300-0", "bytes", BYTES],
    ["xadd", "stream", "400-0", "deleted", "1"],
    ["xdel", "stream", "400-0", "7-5"],
    ["xgroup", "CREATE", "stream", "behind", "0"],
    ["xgroup", "CREATE", "stream", "ahead", "$"],
    ["xreadgroup", "GROUP", "behind", "worker", "COUNT", 3, "NOACK", "STREAMS", "stream", ">"],
    ["xgroup", "CREATE", "stream:empty", "waiting", "$", "MKSTREAM"],
    ...["hash", "{tag}list", "set", "zset", "stream"]
      .map((key): [string, ...unknown[]] => ["pexpire", key, 900_000]),
  ];
  for (const [name, ...args] of commands) await client.call(name, ...args as string[]);
  return 19;
}

/** Every key's content and time of expiry, read without kvkit's copy. */
async function dump(client: Client) {
  const nodes = client.isCluster ? (client as Cluster).nodes("master") : [client];
  const keys = (await Promise.all(nodes.map((node) => node.keysBuffer("*")))).flat();
  const bytes = (reply: unknown): unknown =>
    Array.isArray(reply)
      ? reply.map(bytes)
      : Buffer.isBuffer(reply)
      ? reply.toString("hex")
      : reply;
  const read = async (name: string, ...args: (string | Buffer)[]) =>
    bytes(await client.callBuffer(name, ...args)) as string[];
  const READERS: Record<string, (key: Buffer) => Promise<unknown>> = {
    string: (key) => read("get", key),
    list: (key) => read("lrange", key, "0", "-1"),
    set: async (key) => (await read("smembers", key)).sort(),
    zset: (key) => read("zrange", key, "0", "-1", "WITHSCORES"),
    async hash(key) {
      const [fields, values] = [await read("hkeys", key), await read("hvals", key)];
      return fields.map((field, i) => `${field}=${values[i]}`).sort();
    },
    stream: async (key) => ({
      entries: await read("xrange", key, "-", "+"),
      lastId: (await read("xinfo", "STREAM", key))[7],
      groups: (await read("xinfo", "GROUPS", key)).map((group) => [group[1], group[7]]),
    }),
  };
  return await Promise.all(
    keys.sort(Buffer.compare).map(async (key) => ({
      key: key.toString("latin1"),
      value: await READERS[await client.type(key)](key),
      expiresAt: await client.pexpiretime(key),
    })),
  );
}

export async function assertSameData(
  actual: Client,
  expected: Client,
  expiryDrift = 0,
): Promise<void> {
  await Promise.all([actual.ping(), expected.ping()]);
  const [ours, theirs] = [await dump(actual), await dump(expected)];
  assert.deepEqual(ours.map(({ key }) => key), theirs.map(({ key }) => key));
  for (const [i, { key, value, expiresAt }] of theirs.entries()) {
    assert.deepEqual(ours[i].value, value, key);
    const drift = Math.abs(ours[i].expiresAt - expiresAt);
    assert(drift <= expiryDrift, `The expiry of ${key} is off by ${drift} ms`);
  }
}
