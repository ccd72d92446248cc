// What becomes of reads and commits when the connection, or the server, fails under them.
import assert from "node:assert/strict";
import type { Buffer } from "node:buffer";
import { connect } from "node:net";
import { once } from "node:events";
import { Valkey } from "@scope/kvkit";
import { startUpstash, startValkey, startValkeyCluster } from "@scope/kvkit/fixtures";
import { copy, countAll, multiSet, openKv, updateEach, wipe } from "@scope/kvkit/kv";
import { drop, onlyOnce, pass, startFaultProxy } from "../../../support/fault_proxy.ts";
import { listed, numbered } from "../../../support/kv.ts";
import { until } from "../../../support/valkey.ts";
import { behindProxy, open } from "./clients.ts";
import { startArgumentLimited } from "../../../support/argument_limit.ts";

const counter = async (kv: Deno.Kv) => (await kv.get<Deno.KvU64>(["n"])).value?.value;
const increment = (kv: Deno.Kv) => kv.atomic().sum(["n"], 1n).commit();

for (const kind of ["Valkey", "Upstash"] as const) {
  Deno.test(`${kind}: a lost reply is asked for again, and nothing applies twice`, async () => {
    await using stores = await behindProxy(kind);
    const { kv, direct, proxy } = stores;
    for (const direction of ["replies", "requests"] as const) {
      proxy[direction] = onlyOnce(drop);
      const [first, second] = await Promise.all([
        kv.atomic().check({ key: [direction], versionstamp: null }).set([direction], 1).commit(),
        kv.atomic().check({ key: [direction], versionstamp: null }).set([direction], 2).commit(),
        increment(kv),
      ]);
      const { versionstamp, value } = await direct.get([direction]);
      assert.deepEqual([first, second, value], [{ ok: true, versionstamp }, { ok: false }, 1]);
      proxy[direction] = onlyOnce(drop);
      assert.equal((await kv.get([direction])).value, 1);
    }
    assert.equal(await counter(direct), 2n);
  });

  Deno.test(`${kind}: an outage rejects, and says whether the commit may have applied`, async () => {
    await using stores = await behindProxy(kind);
    const { kv, direct, proxy } = stores;
    await increment(kv);
    proxy.replies = () => void proxy.stop();
    await assert.rejects(increment(kv), { name: "KvStoreError", outcomeUnknown: true });
    await assert.rejects(increment(kv), { outcomeUnknown: false });
    await assert.rejects(kv.get(["n"]), { outcomeUnknown: false });
    proxy.replies = pass;
    await proxy.start();
    await increment(kv);
    assert.equal(await counter(direct), 3n);
  });
}

Deno.test("a commit that arrives long after it was asked about again is turned away", async () => {
  await using server = await startValkey();
  await using proxy = await startFaultProxy(server.port);
  await using client = new Valkey(proxy.port);
  await using kv = await open(client);
  let late: Buffer;
  proxy.requests = onlyOnce((chunk, link) => (late = chunk, link.drop()));
  await increment(kv);
  await increment(kv);
  const socket = connect(server.port, "127.0.0.1");
  socket.write(late!);
  assert.match(`${await once(socket, "data")}`, /^\*3/);
  await once(socket.destroy(), "close");
  assert.equal(await counter(kv), 2n);
});

Deno.test("receipts of clients that have gone do not pile up", async () => {
  await using server = await startValkey();
  const { client } = server;
  await using _made = await open(client);
  for (let i = 0; i < 20; i++) await client.hset("kvkit:{default}:meta", `receipt:${i}`, "1 1 ");
  await until(async () => {
    await using kv = await open(client);
    await increment(kv);
    return !(await client.hkeys("kvkit:{default}:meta")).some((name) => /^receipt:\d+$/.test(name));
  });
});

Deno.test("a server that is full refuses a commit whole, and still reads, drains and deletes", async () => {
  await using server = await startValkey();
  await using kv = await open(server.client);
  await multiSet(numbered(3), { kv });
  await kv.enqueue("job");
  await server.client.config("SET", "maxmemory", "1");
  await assert.rejects(kv.atomic().delete(["n", 0]).set(["a"], 1).enqueue(1).commit(), /OOM/);
  await assert.rejects(multiSet(numbered(9), { kv }), { applied: 0, unknown: 0 });
  assert.deepEqual(await listed(kv), numbered(3));
  const jobs: unknown[] = [];
  kv.listenQueue((job) => void jobs.push(job));
  await until(async () => await server.client.zcard("kvkit:{default}:queue") === 1);
  assert.deepEqual([jobs, await wipe({ kv })], [["job"], { ok: true, count: 3 }]);
});

Deno.test("a server that is full gets back the space of entries that expire", async () => {
  await using server = await startValkey();
  await using kv = await open(server.client);
  {
    await using other = await open(server.client);
    await other.set(["a"], 1, { expireIn: 500 });
  }
  await server.client.config("SET", "maxmemory", "1");
  await assert.rejects(increment(kv), /OOM/);
  await until(async () => await server.client.zcard("kvkit:{default}:index") === 1);
});

Deno.test("expiry is kept by a process whose clock is hours off the server's", async () => {
  await using server = await startValkey();
  const { now } = Date;
  for (const offset of [7_200_000, -7_200_000]) {
    await using kv = await open(server.client, `${offset}`);
    await using target = await open(server.client, `copy${offset}`);
    await kv.set(["a"], 1, { expireIn: 600_000 });
    try {
      Date.now = () => now() + offset;
      await updateEach({ prefix: [] }, () => ({ value: 2 }), { kv });
      await copy(kv, target);
    } finally {
      Date.now = now;
    }
    assert.deepEqual(await listed(target), [[["a"], 2]]);
    const [, expiresAt] = await server.client
      .zrange(`kvkit:{copy${offset}}:expiry`, 0, 0, "WITHSCORES");
    assert(Math.abs(Number(expiresAt) - now() - 600_000) < 300_000);
  }
});

Deno.test("a commit that is refused halfway is taken back", async () => {
  await using server = await startValkey({ config: ["user app on >pw ~* &* +@all"] });
  await using client = new Valkey({ port: server.port, username: "app", password: "pw" });
  await using kv = await open(client);
  await multiSet(numbered(40), { kv });
  const before = await kv.get(["n", 0]);
  await server.client.acl("SETUSER", "app", "-zadd");
  const atomic = kv.atomic().delete(["n", 1]).enqueue("job");
  for (const [key] of numbered(200).slice(2)) atomic.set(key, "new");
  await assert.rejects(atomic.set(["n", 0], "new", { expireIn: 1 }).commit(), /zadd/i);
  assert.deepEqual([await listed(kv), await kv.get(["n", 0])], [numbered(40), before]);
  assert.equal((await kv.get(["n", 100])).value, null);
  assert.equal(await server.client.hlen("kvkit:{default}:messages"), 1);
});

Deno.test("a primary that takes no writes is still read", async () => {
  await using server = await startValkey();
  await using kv = await open(server.client);
  await multiSet(numbered(3), { kv });
  await server.client.config("SET", "min-replicas-to-write", "1");
  await assert.rejects(increment(kv), /NOREPLICAS/);
  await using again = await open(server.client);
  assert.deepEqual([await listed(again), await countAll({ kv })], [numbered(3), 3]);
});

Deno.test("a server that may evict is refused, and what it evicted is never read as missing", async () => {
  await using server = await startValkey({ config: ["maxmemory-policy volatile-lru"] });
  await using cluster = await startValkeyCluster({ config: ["maxmemory-policy allkeys-lfu"] });
  await using upstash = await startUpstash({ config: ["maxmemory-policy allkeys-random"] });
  await assert.rejects(open(cluster.client), /allkeys-lfu.*Set maxmemory-policy to noeviction/);
  await assert.rejects(open(upstash.client), /Turn eviction off/);
  assert.equal(await cluster.client.countAll(), 0);

  await using kv = await open(server.client);
  await increment(kv);
  await server.client.config("SET", "maxmemory-policy", "allkeys-lru", "maxmemory", "1");
  await until(async () => await server.client.dbsize() === 0);
  await assert.rejects(counter(kv), { code: "EVICTING_SERVER" });
  await assert.rejects(listed(kv), { code: "EVICTING_SERVER" });
});

Deno.test("after a flush a cache is empty, and its versionstamps still grow", async () => {
  await using server = await startValkey();
  using kv = await openKv(server.client, { durability: "none" });
  const before = await kv.set(["a"], 1);
  await server.client.flushall();
  assert.deepEqual(await Promise.all([listed(kv), counter(kv)]), [[], undefined]);
  assert((await kv.set(["a"], 1)).versionstamp > before.versionstamp);
});

Deno.test("a replica serves no read, and once promoted reuses no versionstamp", async () => {
  await using primary = await startValkey();
  await using replica = await startValkey({ config: [`replicaof 127.0.0.1 ${primary.port}`] });
  using kv = await openKv(primary.client, { durability: "none" });
  await until(async () => await replica.client.dbsize() === 37);
  await assert.rejects(open(replica.client), /READONLY/);

  await replica.client.replicaof("NO", "ONE");
  const lost = await Promise.all(numbered(500).map(([key]) => kv.set(key, 1)));
  await using promoted = await open(replica.client);
  assert.equal(await countAll({ kv: promoted }), 0);
  assert((await promoted.set(["a"], 1)).versionstamp > lost.at(-1)!.versionstamp);

  await primary.client.replicaof("127.0.0.1", replica.port);
  await assert.rejects(kv.get(["a"]), /READONLY/);
  await assert.rejects(listed(kv), /READONLY/);
});

Deno.test("count and wipe read no value", async () => {
  await using server = await startValkey();
  await using kv = await open(server.client);
  await multiSet(numbered(2500), { kv });
  await using monitor = await server.client.monitor();
  const seen: string[] = [];
  monitor.on("monitor", (_time, [name, key]) => seen.push(`${name} ${key}`.toLowerCase()));
  assert.deepEqual([await countAll({ kv }), await wipe({ kv })], [2500, { ok: true, count: 2500 }]);
  await server.client.echo("end");
  await until(() => seen.includes("echo end"));
  assert.deepEqual(seen.filter((line) => /^h(m?get|scan|vals).*values/.test(line)), []);
});

Deno.test("on Upstash, the calls of one tick share one request, at the documented price", async () => {
  await using upstash = await startUpstash();
  await using kv = await open(upstash.client);
  await multiSet(numbered(1000), { kv });
  const requests = () => upstash.requests.read + upstash.requests.write;
  const cost = async (work: () => Promise<unknown>) => {
    const before = [requests(), await upstash.billedCommands()];
    await work();
    return [requests() - before[0], await upstash.billedCommands() - before[1]];
  };
  const page = () => kv.list({ prefix: [] }).next();
  assert.deepEqual({
    get: await cost(() => kv.get(["n", 1])),
    missing: await cost(() => kv.get(["none"])),
    insert: await cost(() => kv.set(["new"], 1)),
    replace: await cost(() => kv.set(["new"], 2)),
    delete: await cost(() => kv.delete(["new"])),
    enqueue: await cost(() => kv.enqueue("job")),
    count: await cost(() => countAll({ kv })),
    gets: await cost(() => Promise.all(numbered(1000).map(([key]) => kv.get(key)))),
    sets: await cost(() => Promise.all(numbered(1000).map(([key]) => kv.set(key, 1)))),
  }, {
    get: [1, 2],
    missing: [1, 3],
    insert: [1, 9],
    replace: [1, 8],
    delete: [1, 8],
    enqueue: [1, 8],
    count: [1, 5],
    gets: [1, 33],
    sets: [1, 70],
  });
  const [pageRequests, pageCommands] = await cost(page);
  assert(pageRequests === 1 && pageCommands <= 35, `${pageCommands} commands`);
  assert.equal((await cost(() => Promise.all([kv.get(["a"]), kv.set(["b"], 1), page()])))[0], 1);
});
Deno.test("a store stays under its client's prefix, and on the database where it was opened", async () => {
  await using server = await startValkey();
  await using client = server.client.duplicate({ keyPrefix: "app:", db: 2 });
  await using kv = await open(client);
  await client.select(3);
  await kv.set(["a"], 1);
  assert.equal(await client.dbsize(), 0);
  await client.select(2);
  assert.equal(await client.zcard("kvkit:{default}:index"), 2);
});

Deno.test("the largest commits fit in the arguments that ElastiCache Serverless takes", async () => {
  await using server = await startArgumentLimited();
  await using kv = await openKv(server.client);
  // A sum on a plain number also checks its key.
  for (const value of [1, 1, new Deno.KvU64(1n)]) {
    const key = (index: number) => [typeof value, "é:", index];
    const atomic = kv.atomic();
    for (let index = 0; index < 1000; index++) {
      atomic.mutate({ type: "sum", key: key(index), value: value as Deno.KvU64 });
      if (index < 100) atomic.check({ key: ["absent", index], versionstamp: null });
    }
    assert((await atomic.commit()).ok);
  }
  const sums = await Array.fromAsync(kv.list({ prefix: ["number"] }), ({ value }) => value);
  assert.deepEqual([sums, server.refused], [Array(1000).fill(2), []]);
});

Deno.test("a commit that fails is followed by no sweep, which would delay a script's exit", async () => {
  await using server = await startValkey();
  await using kv = await openKv(server.client);
  await kv.set(["a"], 1);
  await server.client.config("SET", "min-replicas-to-write", "1");
  await assert.rejects(kv.set(["a"], 2), /NOREPLICAS/);
  await server.client.config("RESETSTAT");
  await new Promise((resolve) => setTimeout(resolve, 50));
  assert.doesNotMatch(await server.client.info("commandstats"), /cmdstat_eval/);
});
