import assert from "node:assert/strict";
import { copy, diff, type Difference } from "@scope/kvkit";
import { startUpstash, startValkey, startValkeyCluster, tempKv } from "@scope/kvkit/fixtures";
import { bulkError } from "../support/bulk_error.ts";
import { BYTES, fillWithEveryType } from "../support/redis_data.ts";
import { backupOf, items, startLimited } from "./helpers.ts";

async function listed(differences: AsyncIterable<Difference<string>>): Promise<string[]> {
  return (await Array.fromAsync(differences, ({ key, kind }) => `${kind} ${key}`)).sort();
}

Deno.test("diff finds each change to each type, against a store or a backup", async () => {
  await using valkey = await startValkey();
  await using cluster = await startValkeyCluster();
  await using upstash = await startUpstash();
  const { client } = valkey;
  await fillWithEveryType(client);
  await copy(client, cluster.client);
  await copy(client, upstash.client);
  const sides = [cluster.client, upstash.client, await backupOf(client)];
  for (const side of sides) assert.deepEqual(await listed(diff(side, client)), []);

  await client.multi()
    .del("string:ok").set("new", 1)
    .setrange("string:large", 2_000_000, "x")
    .del("string:empty").rpush("string:empty", "")
    .hset("hash}{}", "item 0", "item 3", "item 2", "item 1")
    .lmove("{tag}list", "{tag}list", "LEFT", "RIGHT")
    .srem("set", BYTES).sadd("set", BYTES.toString("latin1"))
    .zincrby("zset", 1e-16, "a")
    .xdel("stream", "8-5")
    .xgroup("CREATE", "stream:empty", "another", "$")
    .persist("string")
    .exec();
  const changed = [
    "hash}{}",
    "set",
    "stream",
    "stream:empty",
    "string:empty",
    "string:large",
    "zset",
    "{tag}list",
  ].map((key) => `changed ${key}`);
  for (const side of sides) {
    assert.deepEqual(await listed(diff(side, client)), [
      ...changed,
      "extra new",
      "missing string:ok",
    ]);
    assert.deepEqual(await listed(diff(client, side)), [
      ...changed,
      "extra string:ok",
      "missing new",
    ]);
    const options = {
      selector: [{ prefix: "string" }, { match: "new" }],
      exclude: { match: "*:[el]*" },
    };
    assert.deepEqual(await listed(diff(side, client, options)), ["extra new", "missing string:ok"]);
  }
});

Deno.test("diff goes by content, not by order, encoding or spelling", async () => {
  await using a = await startValkey();
  await using b = await startValkey({
    config: ["hash-max-listpack-entries 0", "set-max-intset-entries 0"],
  });
  const members = items(50);
  for (const { client } of [a, b]) {
    await client.sadd("set", ...members.reverse());
    await client.hset("hash", ...members.flatMap((member) => [member, "v"]));
  }
  assert.deepEqual(await listed(diff(a.client, b.client)), []);
  await a.client.multi().flushdb().zadd("zset", 0.1, "m").set("text", "ab").exec();
  const backup = [
    '{"key":"zset","type":"zset","value":[[{"base64":"bQ=="},"0.10000000000000001"]]}',
    '{"key":"text","type":"string","value":"a","part":1,"more":true}',
    '{"key":"text","type":"string","value":"b","part":2}',
    '{"key":"expired","type":"string","value":"","expiresAt":1}',
  ].join("\n");
  assert.deepEqual(await listed(diff(backup, a.client)), []);
});

Deno.test("diff rejects where it cannot know, and can be left early", async () => {
  await using a = await startLimited("resetkeys ~k:*");
  await using b = await startValkey();
  await a.admin.multiSet([["locked", 1], ...items(5000).map((i) => [`k:${i}`, i] as const)]);
  for await (const { kind } of diff(a.admin, b.client)) if (kind === "missing") break;
  await copy(a.admin, b.client);
  await bulkError(listed(diff(a.client, b.client)), /"locked": NOPERM/);
  const cut = (await backupOf(b.client)).split("\n", 100).join("\n");
  await bulkError(diff(cut, b.client).next(), /incomplete/);
});

Deno.test("the root diff serves Deno KV too, but no mixed pair", async () => {
  await using a = await tempKv([[["user", 1], "Ada"]]);
  await using b = await tempKv();
  await using valkey = await startValkey();
  assert.deepEqual(await Array.fromAsync(diff(a, b)), [{ key: ["user", 1], kind: "missing" }]);
  assert.throws(() => diff(a as never, valkey.client), /openKv\(client\)/);
});
