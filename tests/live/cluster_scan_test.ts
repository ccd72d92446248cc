// Each case changes the cluster at a chosen point in a scan, in a way that a cursor alone would miss.
import assert from "node:assert/strict";
import { BulkError, type Cluster, Valkey } from "@scope/kvkit";
import { startValkeyCluster } from "@scope/kvkit/fixtures";
import { Resharder, slotOf } from "../support/resharding.ts";
import { until } from "../support/valkey.ts";

const KEYS = Array.from({ length: 3000 }, (_, index) => `key:${index}`);
/** A hash tag late among the slots of the first master, which SCAN walks in order. */
const TAG = "{tag:22}";
const TAGGED = Array.from({ length: 40 }, (_, index) => `${TAG}${index}`);
const ALL = [...KEYS, ...TAGGED];
const SLOT = slotOf(TAG);

type Change = () => Promise<unknown>;

/** Scans, and makes each change once that many keys have come. */
async function scanWhile(client: Cluster, changes: Record<number, Change>, options = {}) {
  const seen: string[] = [];
  for await (const key of client.scanKeys({ count: 10, ...options })) {
    await changes[seen.push(key)]?.();
  }
  assert.ok(Object.keys(changes).every((point) => Number(point) <= seen.length));
  return seen;
}

function assertSame(seen: string[], expected: string[]) {
  const [got, wanted] = [new Set(seen), new Set(expected)];
  assert.deepEqual(
    { missed: [...wanted.difference(got)], stray: [...got.difference(wanted)] },
    { missed: [], stray: [] },
  );
}

const fill = (client: Cluster, keys: string[]) => client.multiSet(keys.map((key) => [key, "v"]));

Deno.test("a scan of a cluster whose slots move", async ({ step }) => {
  await using cluster = await startValkeyCluster();
  await using resharder = await Resharder.of(cluster);
  const { client } = cluster;
  const [first, second, third] = resharder.masters;
  const late = resharder.slotsOf(first).filter((slot) => slot > SLOT - 200 && slot < SLOT + 200);
  assert.ok(SLOT > 3500 && SLOT < 5000, `${SLOT}`);
  await fill(client, ALL);

  await step("a still cluster is scanned once, with two looks at each master", async () => {
    await Promise.all(resharder.masters.map(({ admin }) => admin.config("RESETSTAT")));
    assert.deepEqual(
      (await Array.fromAsync(client.scanKeys({ count: 5000 }))).sort(),
      ALL.toSorted(),
    );
    const statistics = await first.admin.info("commandstats");
    assert.match(statistics, /cmdstat_scan:calls=1,/);
    assert.match(statistics, /cmdstat_cluster\|nodes:calls=2,/);
    assert.doesNotMatch(statistics, /keysinslot/);
    assert.equal(await client.countAll(), ALL.length);
    assert.doesNotMatch(await first.admin.info("commandstats"), /keysinslot/);
  });

  await step("sees slots that move behind a cursor", async () => {
    assertSame(await scanWhile(client, { 100: () => resharder.move(late, third) }), ALL);
    await resharder.move(late, first);
  });

  await step("sees slots that leave and come back", async () => {
    const changes = {
      100: () => resharder.move(late, third),
      2750: () => resharder.move(late, first),
    };
    assertSame(await scanWhile(client, changes), ALL);
  });

  await step("also for a user who may not run INFO", async () => {
    for (const { admin } of resharder.masters) {
      await admin.call("acl", "setuser", "plain", "on", ">secret", "~*", "+@all", "-@dangerous");
    }
    const redisOptions = { username: "plain", password: "secret" };
    await using plain = new Valkey.Cluster(cluster.nodes, { redisOptions });
    const changes = {
      100: () => resharder.move(late, third),
      2750: () => resharder.move(late, first),
    };
    assertSame(await scanWhile(plain, changes), ALL);
  });

  await step("sees keys whose migration is begun and undone", async () => {
    const undo = async () => {
      await first.admin.cluster("SETSLOT", SLOT, "STABLE");
      const keys = await third.admin.cluster("GETKEYSINSLOT", SLOT, 100);
      await third.admin.call(
        "migrate",
        "127.0.0.1",
        first.server.port,
        "",
        0,
        60_000,
        "KEYS",
        ...keys,
      );
      await third.admin.cluster("SETSLOT", SLOT, "STABLE");
    };
    const changes = { 100: () => resharder.halfMove(SLOT, third), 2900: undo };
    assertSame(await scanWhile(client, changes), ALL);
  });

  await step("sees a slot that is left half moved, and counts its keys once", async () => {
    let move: { finish(): Promise<void> };
    const changes = { 100: async () => move = await resharder.halfMove(SLOT, third) };
    assertSame(await scanWhile(client, changes), ALL);
    assert.equal(await client.countAll(), ALL.length);
    assert.equal(await client.count({ prefix: TAG }), TAGGED.length);
    assert.deepEqual(await client.multiDelete({ prefix: TAG }), { ok: true, count: TAGGED.length });
    await fill(client, TAGGED);
    await move!.finish();
    await resharder.move([SLOT], first);
  });

  await step("applies the glob, the type and keyPrefix to keys that moved", async () => {
    await using prefixed = client.duplicate([], { keyPrefix: "key:" });
    const lists = KEYS.filter((_, index) => index % 2).map((key) => `${key}:list`);
    await Promise.all(lists.map((key) => client.rpush(key, "v")));
    const changes = { 10: () => resharder.move(late, third) };
    assertSame(
      await scanWhile(prefixed, changes, { match: "[12]*", type: "LIST" }),
      lists.map((key) => key.slice(4)).filter((key) => /^[12]/.test(key)),
    );
    await client.multiDelete(lists);
    await resharder.move(late, first);
  });

  await step("scans a slot that is too crowded to list, split or whole", async () => {
    const fillSlot = "for i = 1, 201000 do redis.call('SET', KEYS[1] .. 'x' .. i, '') end";
    await first.admin.eval(fillSlot, 1, TAG);
    resharder.keysPerStep = 20_000;
    const move = await resharder.halfMove(SLOT, second);
    await Promise.all(resharder.masters.map(({ admin }) => admin.config("RESETSTAT")));
    const options = { match: `${TAG}?`, count: 20_000 };
    assertSame(await scanWhile(client, {}, options), TAGGED.slice(0, 10));
    assert.doesNotMatch(await second.admin.info("commandstats"), /getkeysinslot/);
    assertSame(await scanWhile(client, { 1: move.finish }, options), TAGGED.slice(0, 10));
    await second.admin.flushall();
    await resharder.move([SLOT], first);
    await fill(client, ALL);
  });

  await step("sees keys on a new master, before and after it owns a slot", async () => {
    const added = await resharder.addMaster();
    const move = await resharder.halfMove(SLOT, added);
    assertSame(await scanWhile(client, {}), ALL);
    assert.equal(await client.countAll(), ALL.length);
    const rebalance = () => move.finish().then(() => resharder.move(late, added));
    assertSame(await scanWhile(client, { 100: rebalance }), ALL);
  });

  await step("sees the keys of a master that is removed", async () => {
    const remove = () => resharder.removeMaster(resharder.masters[3], third);
    assertSame(await scanWhile(client, { 20: remove }), ALL);
    assert.equal(await client.countAll(), ALL.length);
  });

  await step("counts exactly while one full slot is passed round and round", async () => {
    resharder.keysPerStep = 5;
    await using mover = resharder.keepMoving({ slots: [SLOT] });
    while (mover.moved < 20) {
      assert.equal(await client.countAll(), ALL.length);
      assert.equal(await client.count({ prefix: TAG }), TAGGED.length);
    }
  });

  const configure = (...words: string[]) =>
    Promise.all(resharder.masters.map(({ admin }) => admin.call("config", "set", ...words)));

  await step("reaches the target of a move by name, where the cluster goes by names", async () => {
    await configure(
      "cluster-announce-hostname",
      "localhost",
      "cluster-preferred-endpoint-type",
      "hostname",
    );
    for (const { admin } of resharder.masters) {
      await until(async () => String(await admin.cluster("NODES")).split("localhost").length === 4);
    }
    const move = await resharder.halfMove(SLOT);
    const asked = new Set<string>();
    const natMap = (address: string) => {
      asked.add(address.split(":")[0]);
      return { host: "127.0.0.1", port: Number(address.split(":")[1]) };
    };
    await using named = new Valkey.Cluster(cluster.nodes, { natMap });
    await named.ping();
    asked.clear();
    assertSame(await scanWhile(named, {}), ALL);
    assert.deepEqual([...asked], ["localhost"]);
    await move.finish();
    await configure("cluster-preferred-endpoint-type", "ip");
  });

  await step("does not wait for a slot that the cluster has given to no one", async () => {
    const spare = resharder.slotsOf(first).find((slot) =>
      !ALL.some((key) => slotOf(key) === slot)
    )!;
    await configure("cluster-require-full-coverage", "no");
    await first.admin.cluster("DELSLOTS", spare);
    // Late gossip can give the slot back to its owner in the eyes of the others.
    await until(async () => {
      const others = [second, third].map(({ admin }) => admin.cluster("DELSLOTS", spare));
      return (await Promise.allSettled(others)).every(({ status }) => status === "rejected");
    });
    assertSame(await scanWhile(client, {}), ALL);
    assert.equal(await client.countAll(), ALL.length);
  });

  await step("rejects, and says so, while a master stays down", async () => {
    await second.server.stop();
    const options = { timeout: 3 };
    const calls = [client.count({ prefix: "" }, options), client.countAll(options)];
    await Promise.all(calls.map((call) =>
      assert.rejects(call, (error) => {
        assert.ok(error instanceof BulkError);
        assert.match(error.message, /did not settle in 3 s.* 546\d slots .*ECONNREFUSED/);
        return true;
      })
    ));
    const signal = AbortSignal.timeout(100);
    await assert.rejects(Array.fromAsync(client.scanKeys({ signal })), { name: "TimeoutError" });
  });
});

Deno.test("a scan of a cluster whose nodes come and go", async ({ step }) => {
  await using cluster = await startValkeyCluster({ replicas: 1 });
  const { client, servers } = cluster;
  await using stack = new AsyncDisposableStack();
  const admins = servers.map(({ url }) => stack.use(new Valkey(url)));
  await fill(client, ALL);
  for (const shard of [0, 1, 2]) {
    await until(async () => await admins[shard].dbsize() === await admins[shard + 3].dbsize());
  }
  const promoted = (index: number) =>
    until(async () => (await admins[index].info("replication")).includes("role:master"));

  await step("sees every key across a planned failover", async () => {
    const failOver = () => admins[3].cluster("FAILOVER").then(() => promoted(3));
    assertSame(await scanWhile(client, { 100: failOver }), ALL);
  });

  await step("sees every key when a master dies and its replica takes over", async () => {
    const failOver = () => servers[1].stop().then(() => admins[4].cluster("FAILOVER", "TAKEOVER"));
    assertSame(await scanWhile(client, { 100: failOver }), ALL);
    assert.equal(await client.countAll(), ALL.length);
  });

  await step("sees every key across a restart", async () => {
    await admins[2].save();
    assertSame(await scanWhile(client, { 100: () => servers[2].restart() }), ALL);
  });
});
