import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import { kindOf } from "../../core/failure.ts";
import { text } from "../../redis/bytes.ts";
import { type RawCommand, redisStoreOf } from "../../redis/store.ts";
import { startValkey } from "../../fixtures/valkey/start_valkey.ts";
import { startValkeyCluster } from "../../fixtures/valkey/start_valkey_cluster.ts";
import { Valkey } from "../../valkey/mod.ts";
import { onlyOnce, pass, startFaultProxy, type Tap } from "../support/fault_proxy.ts";
import { failure, masterOf, startProxied } from "../support/valkey.ts";

/** Database 0 gets the keys a and b, and database 1 the key c. */
async function fill(valkey: Valkey): Promise<void> {
  await valkey.pipeline().select(1).set("c", 1).select(0).mset("a", 0, "b", 0).exec();
}

async function sizes(valkey: Valkey): Promise<unknown[]> {
  const replies = await valkey.pipeline().select(1).dbsize().select(0).dbsize().exec();
  return [replies![3][1], replies![1][1]];
}

Deno.test("a bulk call runs on the database that the calls before it chose", async () => {
  await using server = await startValkey();
  const valkey = server.client;
  const cases: [() => Promise<unknown>[], number[]][] = [
    [() => [valkey.wipe(), valkey.select(1)], [0, 1]],
    [() => [valkey.select(1), valkey.wipe()], [2, 0]],
    [() => [valkey.select(1), valkey.wipe(), valkey.select(0)], [2, 0]],
    [() => [valkey.multi().select(1).exec(), valkey.wipe()], [2, 0]],
    [() => [valkey.multi({ pipeline: false }), valkey.select(1), valkey.discard(), valkey.wipe()], [
      0,
      1,
    ]],
    [() => [valkey.wipe(), valkey.select(99)], [0, 1]],
    [() => [valkey.select(99), valkey.wipe()], [2, 1]],
    [() => [valkey.select(undefined as never), valkey.wipe()], [2, 1]],
  ];
  for (const [calls, left] of cases) {
    await fill(valkey);
    await Promise.allSettled(calls());
    assert.deepEqual(await sizes(valkey), left, String(calls));
  }

  await fill(valkey);
  const keys = valkey.scanKeys();
  const [all] = await Promise.all([valkey.countAll(), valkey.select(1)]);
  assert.equal(all, 2);
  assert.deepEqual((await Array.fromAsync(keys)).sort(), ["a", "b"]);
});

Deno.test("a store and its client keep their own databases, through a reconnect too", async () => {
  await using proxied = await startProxied({ retryStrategy: () => 1 });
  const { valkey, admin } = proxied;
  const selects: number[] = [];
  valkey.on("select", (database) => selects.push(database));
  const store = redisStoreOf(valkey)!;
  const increments = () => Promise.all([store.send(["INCR", "n"]), valkey.incrby("n", 10)]);

  assert.deepEqual(await increments(), [1, 11]);
  assert.doesNotMatch(await admin.info("commandstats"), /cmdstat_select/);
  await valkey.select(1);
  assert.deepEqual(await increments(), [12, 10]);
  for (const storeWentLast of [false, true]) {
    if (storeWentLast) await store.send(["PING"]);
    proxied.loseNextReply();
    const [stored, own] = await Promise.all([store.send(["GET", "n"]), valkey.get("n")]);
    assert.deepEqual([text(stored), own], ["12", "10"]);
  }
  assert.deepEqual(selects, [1]);
});

Deno.test("a store's command neither joins nor spoils an open transaction", async () => {
  await using server = await startValkey();
  const valkey = server.client;
  await valkey.set("kept", 1);
  await valkey.multi({ pipeline: false });
  await valkey.incr("n");
  for (const call of [valkey.multiSet([["a", 1]]), valkey.wipe(), valkey.countAll()]) {
    await assert.rejects(call, /inside multi\(\{ pipeline: false \}\)/);
  }
  assert.deepEqual(await valkey.exec(), [[null, 1]]);
  assert.deepEqual((await valkey.keys("*")).sort(), ["kept", "n"]);
});

const late: Tap = async (chunk, link) => {
  await delay(600);
  pass(chunk, link);
};

Deno.test("a store's timeout takes the place of the client's own limits", async () => {
  await using server = await startValkey();
  await using proxy = await startFaultProxy(server.port);
  const limits = { socketTimeout: 100, commandTimeout: 100, lazyConnect: true };
  await using valkey = new Valkey(proxy.port, "127.0.0.1", limits);
  const store = redisStoreOf(valkey, { timeout: 60 })!;

  // The first late reply is the handshake's.
  for (const expected of [1, 2]) {
    proxy.replies = onlyOnce(late);
    assert.equal(await store.send(["INCR", "n"]), expected);
  }
  assert.equal(proxy.connections, 1);
  proxy.replies = onlyOnce(late);
  const error = await failure(redisStoreOf(valkey)!.send(["INCR", "n"]));
  assert.equal(kindOf(error), "outcome-unknown");
});

Deno.test("a store sends text and bytes as they are, and classifies each error", async () => {
  await using server = await startValkey();
  await using valkey = new Valkey(server.url, { keyPrefix: "p:" });
  const store = redisStoreOf(valkey)!;
  const bytes = new Uint8Array([9, 255, 0, 13, 10]).subarray(1);
  await store.send(["HSET", "é", "ü", bytes, new Uint8Array(), "😀"]);
  assert.deepEqual(
    (await store.send(["HGETALL", "é"]) as Uint8Array[]).map((part) => [...part]),
    [[195, 188], [255, 0, 13, 10], [], [240, 159, 152, 128]],
  );
  assert.equal(await server.client.exists("é"), 1);

  const kindFor = async (...command: RawCommand) => kindOf(await failure(store.send(command)));
  assert.equal(await kindFor("GET", "é"), "refused");
  assert.equal(await kindFor("NOSUCH"), "unsupported");
  assert.equal(await kindFor("EVALSHA", "0".repeat(40), "0"), "script-missing");
  valkey.disconnect();
  assert.equal(await kindFor("PING"), "fault");
});

Deno.test("on a cluster, a store", async (t) => {
  await using servers = await startValkeyCluster({ replicas: 1 });
  const options = { scaleReads: "slave", maxRedirections: 3, retryDelayOnTryAgain: 1 } as const;
  await using cluster = new Valkey.Cluster(servers.nodes, options);
  const store = redisStoreOf(cluster)!;
  await cluster.set("{k}1", "v");

  await t.step("asks the key's master at once, whatever scaleReads says", async () => {
    const script = "return redis.call('GET', KEYS[1])";
    const hash = await (await masterOf(cluster, "k")).script("LOAD", script) as string;
    const key = new TextEncoder().encode("{k}1");
    const commands: RawCommand[] = [
      ["GET", key],
      ["EVAL_RO", script, "1", "{k}1"],
      ["EVALSHA_RO", hash, "1", key],
      ["EVALSHA", hash, "1", key],
    ];
    for (const command of commands) assert.equal(text(await store.send(command)), "v");
    for (let i = 0; i < 10; i++) assert.ok(await store.send(["MEMORY", "USAGE", key]));
    assert.deepEqual(await cluster.multiGet(["{k}1"]), ["v"]);
    for (const node of cluster.nodes()) assert.doesNotMatch(await node.info("errorstats"), /MOVED/);
    const replicaStats = async () =>
      String(await Promise.all(cluster.nodes("slave").map((node) => node.info("commandstats"))));
    assert.doesNotMatch(await replicaStats(), /cmdstat_(m?get|eval|memory)/);
    await cluster.get("{k}1");
    assert.match(await replicaStats(), /cmdstat_get/);
  });

  await t.step("calls keys that stay split between two nodes moving", async () => {
    const [from, to] = [await masterOf(cluster, "k"), await masterOf(cluster, "a")];
    const slot = await cluster.cluster("KEYSLOT", "k");
    await to.cluster("SETSLOT", slot, "IMPORTING", await from.cluster("MYID"));
    await from.cluster("SETSLOT", slot, "MIGRATING", await to.cluster("MYID"));
    assert.equal(kindOf(await failure(store.send(["MGET", "{k}1", "{k}2"]))), "moving");
  });
});
