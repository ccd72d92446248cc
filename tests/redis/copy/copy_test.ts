import assert from "node:assert/strict";
import { copy, type RedisBulk, Valkey } from "@scope/kvkit";
import { startUpstash, startValkey, startValkeyCluster, tempKv } from "@scope/kvkit/fixtures";
import { bulkError } from "../../support/bulk_error.ts";
import { startFaultProxy } from "../../support/fault_proxy.ts";
import { assertSameData, BYTES, fillWithEveryType } from "../../support/redis_data.ts";
import { callsOf, fillWithPendingEntries, items, pendingOf } from "../helpers.ts";

Deno.test("every type goes Valkey → Upstash → cluster → Valkey, and a rerun skips", async () => {
  await using first = await startValkey();
  await using upstash = await startUpstash();
  await using cluster = await startValkeyCluster();
  await using last = await startValkey();
  const count = await fillWithEveryType(first.client);
  const changes = async () => /changes_since_last_save:\d+/.exec(await first.client.info())![0];
  const before = await changes();
  const chain = [first.client, upstash.client, cluster.client, last.client];
  for (let i = 1; i < chain.length; i++) {
    assert.deepEqual(await copy(chain[i - 1], chain[i]), { ok: true, count, skipped: 0 });
    assert.deepEqual(await copy(chain[i - 1], chain[i]), { ok: true, count: 0, skipped: count });
  }
  await assertSameData(last.client, first.client);
  assert.equal(await changes(), before);
});

Deno.test("between Valkeys, any bytes and a stream's counters arrive", async () => {
  await using from = await startValkey();
  await using to = await startValkey();
  await fillWithEveryType(from.client);
  await from.client.hset(BYTES, BYTES, BYTES);
  assert((await copy(from.client, to.client)).ok);
  await assertSameData(to.client, from.client);
  const counters = async ({ client }: typeof to) => [
    (await client.xinfo("STREAM", "stream") as unknown[]).slice(6, 12),
    (await client.xinfo("GROUPS", "stream") as unknown[][]).map((group) => group.slice(6)),
  ];
  assert.deepEqual(await counters(to), await counters(from));
});

Deno.test("overwrite replaces a key whole: its type, members and expiry", async () => {
  await using from = await startValkey();
  await using to = await startValkey();
  await from.client.multi().sadd("a:set", "new").set("a:text", "new").set("b", "left out").exec();
  await to.client.multi().sadd("a:set", "old").rpush("a:text", "old").expire("a:set", 900).exec();
  const selector = { prefix: "a:" };
  assert.equal((await copy(from.client, to.client, { selector })).skipped, 2);
  assert.equal((await copy(from.client, to.client, { selector, overwrite: true })).count, 2);
  await from.client.del("b");
  await assertSameData(to.client, from.client);
});

Deno.test("bytes anywhere, and pending entries, go to Upstash and back", async () => {
  await using from = await startValkey();
  await using upstash = await startUpstash();
  await using to = await startValkey();
  const { client } = from;
  await client.hset("binary field", "a", "é", BYTES, "2");
  await client.hset("large binary field", BYTES, "2", ...items(6000));
  await fillWithPendingEntries(client);
  assert.deepEqual(await copy(client, upstash.client), { ok: true, count: 3, skipped: 0 });
  assert.deepEqual(await copy(upstash.client, to.client), { ok: true, count: 3, skipped: 0 });
  await assertSameData(to.client, client);
  assert.deepEqual(await pendingOf(to.client), await pendingOf(client));
});

Deno.test("between Valkeys a key goes as its payload, with its consumers", async () => {
  await using from = await startValkey();
  await using to = await startValkey();
  await fillWithPendingEntries(from.client);
  await from.client.xgroup("CREATECONSUMER", "jobs", "workers", "idle");
  await from.client.rpush("large", ...items(50, 100_000));
  assert.equal((await copy(from.client, to.client)).count, 2);
  assert.deepEqual(await pendingOf(to.client), await pendingOf(from.client));
  assert.equal((await to.client.xinfo("CONSUMERS", "jobs", "workers") as unknown[]).length, 3);
  assert.deepEqual(await callsOf(to.client, "restore", "xadd", "rpush"), [2, 0, 0]);
});

Deno.test("an element beyond Upstash's limit fails its key, and leaves nothing", async () => {
  await using from = await startValkey();
  await using upstash = await startUpstash();
  await from.client.set("fine", "1");
  await from.client.rpush("huge element", "a", "x".repeat(11_000_000));
  const { count, failedKeys, errors } = await copy(from.client, upstash.client);
  assert.deepEqual([count, failedKeys, await upstash.client.countAll()], [1, ["huge element"], 1]);
  assert.match(errors![0].message, /request size|too large/);
});

Deno.test("what passes Upstash's cap on a request or a reply goes in parts", async () => {
  await using from = await startValkey();
  await using upstash = await startUpstash();
  await using to = await startValkey();
  const long = "é東".repeat(2_400_000);
  await from.client.set("string", long, "PX", 900_000);
  await from.client.rpush("list", ...items(100, 120_000));
  const many = items(2000, 12_000);
  await from.client.multiSet(many.map((value, i) => [`many:${i}`, value]));
  const all = { ok: true, count: 2002, skipped: 0 };
  assert.deepEqual(await copy(from.client, upstash.client), all);
  assert.deepEqual(await copy(upstash.client, to.client), all);
  await assertSameData(to.client, from.client);
  const read = await upstash.client.multiGet(["string", ...many.map((_, i) => `many:${i}`)]);
  assert(read.join() === [long, ...many].join());
});

Deno.test("Upstash bills a copy few commands a key", async () => {
  await using valkey = await startValkey();
  await using upstash = await startUpstash();
  const cases = [
    ["set", ["v"], { into: 0, from: 1 }],
    ["psetex", [900_000, "v"], { into: 1, from: 1 }],
    ["hset", ["f", "v"], { into: 1, from: 3 }],
  ] as const;
  for (const [command, words, perKey] of cases) {
    await Promise.all(items(1000).map((i) => valkey.client.call(command, i, ...words)));
    const billed = async (from: RedisBulk, to: RedisBulk) => {
      await to.wipe();
      const before = await upstash.billedCommands();
      assert.equal((await copy(from, to)).count, 1000);
      return Math.ceil((await upstash.billedCommands() - before) / 1000 - 0.1) || 0;
    };
    const into = await billed(valkey.client, upstash.client);
    assert.deepEqual({ into, from: await billed(upstash.client, valkey.client) }, perKey);
    await valkey.client.wipe();
  }
});

Deno.test("several selectors, exclude and a dry run", async () => {
  await using from = await startValkey();
  await using to = await startValkey();
  await from.client.multiSet(["a:1", "a:2", "a:old", "ab", "b*:1", "bb:1"].map((key) => [key, 1]));
  await to.client.set("a:2", "kept");
  const options = {
    selector: [{ prefix: "a:" }, { prefix: "b*" }, { match: "a:[12]" }],
    exclude: { match: "*old" },
  };
  const expected = { ok: true, count: 2, skipped: 1 };
  assert.deepEqual(await copy(from.client, to.client, { ...options, dryRun: true }), expected);
  await copy(from.client, to.client, { ...options, dryRun: true, overwrite: true });
  assert.deepEqual(await callsOf(to.client, "psetex", "restore"), [0, 0]);
  assert.deepEqual(await copy(from.client, to.client, options), expected);
  assert.deepEqual((await to.client.keys("*")).sort(), ["a:1", "a:2", "b*:1"]);
  await assert.rejects(copy(from.client, to.client, { selector: [] }), TypeError);
});

Deno.test("the source is not changed when both ends are one database", async () => {
  await using valkey = await startValkey();
  await using witness = await startValkey();
  const { client } = valkey;
  const skipped = await fillWithEveryType(client);
  await copy(client, witness.client);
  await using proxy = await startFaultProxy(valkey.port);
  await using alias = new Valkey(proxy.port);
  await using inside = client.duplicate({ keyPrefix: "backup:" });
  for (const to of [client, alias]) {
    assert.deepEqual(await copy(client, to, { overwrite: true }), { ok: true, count: 0, skipped });
  }
  await bulkError(copy(client, inside), /one database/);
  await assertSameData(client, witness.client);
});

Deno.test("each end's keyPrefix holds, on a cluster too", async () => {
  await using cluster = await startValkeyCluster();
  await using from = cluster.client.duplicate([], { keyPrefix: "é*:" });
  await using to = cluster.client.duplicate([], { keyPrefix: "new:" });
  await Promise.all([from.rpush("list", "a"), from.set("text", "b"), cluster.client.set("éx:", 1)]);
  assert.equal((await copy(from, to)).count, 2);
  assert.deepEqual(await cluster.client.lrange("new:list", 0, -1), ["a"]);
  assert.deepEqual([await to.countAll(), await cluster.client.countAll()], [2, 5]);
});

Deno.test("a pair of stores that copy cannot serve is refused", async () => {
  await using kv = await tempKv();
  await using client = new Valkey({ lazyConnect: true });
  await assert.rejects(copy(kv as never, client), /openKv\(client\)/);
  await assert.rejects(
    copy(client, client, { selector: { prefix: undefined as never } }),
    TypeError,
  );
});
