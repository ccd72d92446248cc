import assert from "node:assert/strict";
import { copy, Valkey } from "@scope/kvkit";
import { startUpstash, startValkey, startValkeyCluster, tempKv } from "@scope/kvkit/fixtures";
import { bulkError } from "../support/bulk_error.ts";
import { drop, onlyOnce, pass, startFaultProxy } from "../support/fault_proxy.ts";
import { assertSameData, BYTES, fillWithEveryType } from "../support/redis_data.ts";

const items = (length: number, size = 1) => Array.from({ length }, (_, i) => `${i}`.padEnd(size));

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

Deno.test("a key that cannot be carried exactly fails with the reason, and leaves nothing", async () => {
  await using from = await startValkey();
  await using upstash = await startUpstash();
  const { client } = from;
  await client.set("fine", "1");
  await client.hset("binary field", "a", "1", BYTES, "2");
  await client.rpush("huge element", "a", "x".repeat(11_000_000));
  for (let i = 0; i < 20; i++) {
    await client.xadd("binary entry", "*", i === 10 ? BYTES : "a", BYTES);
  }
  await client.xadd("pending", "*", "a", "1");
  await client.xgroup("CREATE", "pending", "group", "0");
  await client.xreadgroup("GROUP", "group", "worker", "STREAMS", "pending", ">");
  const { count, failedKeys, errors } = await copy(client, upstash.client);
  const reason = (key: string) => errors![failedKeys!.indexOf(key)].message;
  assert.match(reason("binary field"), /not UTF-8/);
  assert.match(reason("binary entry"), /not UTF-8/);
  assert.match(reason("huge element"), /request size|too large/);
  assert.match(reason("pending"), /pending entries/);
  assert.deepEqual([count, await upstash.client.countAll()], [1, 1]);
});

// Valkey 8 has neither, so the proxy puts a newer server's reply in the place of the real one.
Deno.test("a module type, or a hash field that expires, is a failed key", async () => {
  await using from = await startValkey();
  await using to = await startValkey();
  await using proxy = await startFaultProxy(from.port);
  await using viaProxy = new Valkey(proxy.port);
  await viaProxy.hset("key", "field", "value");
  const cases = [
    [/\+hash/, "+ReJSON-RL", /type ReJSON-RL/],
    [/-ERR unknown command 'hpttl'[^\r]*|\*1\r\n:-1/i, "*1\r\n:5000", /expiry of their own/],
  ] as const;
  for (const [real, newer, reason] of cases) {
    proxy.replies = (chunk, link) => link.forward(`${chunk}`.replace(real, newer));
    assert.match((await copy(viaProxy, to.client)).errors![0].message, reason);
  }
  assert.equal(await to.client.dbsize(), 0);
});

Deno.test("a collection larger than one request goes in parts", async () => {
  await using from = await startValkey();
  await using upstash = await startUpstash();
  const list = items(120, 100_000);
  await from.client.rpush("list", ...list);
  assert.equal((await copy(from.client, upstash.client)).count, 1);
  assert.deepEqual(await upstash.client.lrange("list", 0, -1), list);
});

Deno.test("a copy that is cut leaves no half-written key, and keeps the old one", async () => {
  await using from = await startValkey();
  await using to = await startValkey();
  await using proxy = await startFaultProxy(to.port);
  await using viaProxy = new Valkey(proxy.port);
  await from.client.rpush("list", ...items(20_000));
  await to.client.rpush("list", "old");
  let parts = 0;
  proxy.requests = onlyOnce(drop, (chunk) => /rpush/i.test(`${chunk}`) && ++parts === 3);
  const error = await bulkError(copy(from.client, viaProxy, { overwrite: true }));
  assert.deepEqual([error.applied, error.unknown], [0, 0]);
  assert.deepEqual([await to.client.keys("*"), await to.client.llen("list")], [["list"], 1]);
  assert((await copy(from.client, viaProxy, { overwrite: true })).ok);
  await assertSameData(to.client, from.client);
});

Deno.test("a list that shifts while it is read in parts is a failed key", async () => {
  await using from = await startValkey();
  await using to = await startValkey();
  await using proxy = await startFaultProxy(to.port);
  await using viaProxy = new Valkey(proxy.port);
  await from.client.rpush("queue", ...items(500));
  proxy.requests = onlyOnce(async (chunk, link) => {
    await from.client.lmove("queue", "queue", "LEFT", "RIGHT");
    pass(chunk, link);
  }, (chunk) => /rpush/i.test(`${chunk}`));
  const { errors } = await copy(from.client, viaProxy);
  assert.match(errors![0].message, /changed while/);
  assert.equal(await to.client.dbsize(), 0);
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
  await assert.rejects(copy(kv as never, client), /Deno KV to Deno KV, or between/);
  await assert.rejects(
    copy(client, client, { selector: { prefix: undefined as never } }),
    TypeError,
  );
});
