// A copy while its keys are written, evicted or moved.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { copy, type Valkey } from "@scope/kvkit";
import { startUpstash, startValkey, startValkeyCluster } from "@scope/kvkit/fixtures";
import { bulkError } from "../../support/bulk_error.ts";
import { drop, onlyOnce, pass } from "../../support/fault_proxy.ts";
import { assertSameData } from "../../support/redis_data.ts";
import { Resharder, slotOf } from "../../support/resharding.ts";
import { until } from "../../support/valkey.ts";
import { items, startLimited } from "../helpers.ts";

/** Runs `write` again and again until it is disposed of. */
function keepWriting(write: (turn: number) => Promise<unknown>): AsyncDisposable {
  let isRunning = true;
  const done = (async () => {
    for (let turn = 0; isRunning; turn++) await write(turn);
  })();
  return { [Symbol.asyncDispose]: () => (isRunning = false, done) };
}

const fillHash = (client: Valkey, key: string, fields: number, value: string) =>
  client.eval(
    "for i = 1, ARGV[1] do redis.call('HSET', KEYS[1], i, ARGV[2]) end",
    1,
    key,
    fields,
    value,
  );

Deno.test("a key that is evicted or finds no room fails alone, and leaves no part", async () => {
  await using from = await startValkey();
  const values = Array.from({ length: 50 }, () => randomBytes(50_000).toString("hex"));
  await from.client.rpush("list", ...values);
  await from.client.hset("hash", ...values.flatMap((value, i) => [i, value]));
  await Promise.all(values.map((value) => from.client.xadd("stream", "*", "f", value)));
  for (const limits of ["4mb volatile-lru", "5mb volatile-lru", "4mb noeviction"]) {
    const [memory, policy] = limits.split(" ");
    await using to = await startLimited("", [`maxmemory ${memory}`, `maxmemory-policy ${policy}`]);
    for (const match of ["list", "hash", "stream"]) {
      const copied = await copy(from.client, to.client, { selector: { match } });
      const imported = await to.client.importEntries(from.client.exportEntries({ match }));
      for (const { failedKeys, errors } of [copied, imported]) {
        assert.deepEqual(failedKeys, [match]);
        assert.match(errors![0].message, /as eviction does|no room/);
      }
      assert.equal(await to.admin.dbsize(), 0);
    }
  }
});

Deno.test("a draft that vanishes at any step fails its key", async () => {
  await using from = await startValkey();
  await using to = await startLimited("-restore");
  await from.client.set("string", "x".repeat(2_500_000));
  await from.client.sadd("set", ...items(9000));
  await Promise.all(items(3, 600_000).map((value) => from.client.xadd("stream", "*", "f", value)));
  await from.client.xgroup("CREATE", "stream", "group", "0");
  const steps = [
    ["string", "append", 2],
    ["set", "sadd", 3],
    ["set", "persist", 1],
    ["set", "renamenx", 1],
    ["stream", "xadd", 2],
    ["stream", "xgroup", 1],
  ] as const;
  for (const [match, command, nth] of steps) {
    let seen = 0;
    to.proxy.requests = onlyOnce(async (chunk, link) => {
      await to.admin.flushdb();
      pass(chunk, link);
    }, (chunk) => chunk.includes(`\n${command}\r`) && ++seen === nth);
    const { failedKeys } = await copy(from.client, to.client, { selector: { match } });
    assert.deepEqual([failedKeys, await to.admin.dbsize()], [[match], 0], command);
  }
});

Deno.test("a large hash that grows or is replaced arrives as it was at one instant", async () => {
  await using from = await startValkey();
  await using valkey = await startValkey();
  await using upstash = await startUpstash();
  const { client } = from;
  await fillHash(client, "hash", 100_000, "a");
  await fillHash(client, "other", 100_000, "b");
  await using _ = keepWriting((turn) =>
    client.multi().rename("hash", "t").rename("other", "hash").rename("t", "other")
      .hset("hash", `new ${turn}`, "new").exec()
  );
  for (const to of [valkey.client, upstash.client]) {
    assert.equal((await copy(client, to, { selector: { match: "hash" } })).count, 1);
    const values = (await to.hvals("hash")).filter((value) => value !== "new");
    assert.deepEqual([values.length, new Set(values).size], [100_000, 1]);
  }
});

Deno.test("a huge key that changes between its parts is read again, or fails", async () => {
  await using from = await startLimited();
  await using to = await startValkey();
  await from.admin.rpush("list", ...items(36, 1_000_000));
  const rotate = () => from.admin.lmove("list", "list", "LEFT", "RIGHT");
  let reads = 0;
  // In the second reading, when the destination has some parts already.
  from.proxy.requests = onlyOnce(async (chunk, link) => {
    await rotate();
    pass(chunk, link);
  }, (chunk) => chunk.includes("\r\n20\r\n$2\r\n20\r\n") && ++reads === 2);
  assert.equal((await copy(from.client, to.client)).count, 1);
  assert.equal(reads, 2);
  await assertSameData(to.client, from.admin);

  await to.client.flushdb();
  from.proxy.requests = async (chunk, link) => {
    if (chunk.includes("\r\n20\r\n$2\r\n20\r\n")) await rotate();
    pass(chunk, link);
  };
  const { errors } = await copy(from.client, to.client);
  assert.match(errors![0].message, /kept changing/);
  assert.equal(await to.client.dbsize(), 0);
});

Deno.test("without scripts, a value never gets the expiry of another", async () => {
  await using from = await startLimited("-@scripting");
  await using to = await startValkey();
  await from.admin.set("key", "brief", "EX", 900);
  from.proxy.requests = onlyOnce(async (chunk, link) => {
    const cut = chunk.indexOf("*2\r\n$4\r\ndump");
    const { promise: answered, resolve } = Promise.withResolvers();
    from.proxy.replies = (reply, link) => resolve(pass(reply, link));
    link.forward(chunk.subarray(0, cut));
    await answered;
    await from.admin.set("key", "lasting");
    link.forward(chunk.subarray(cut));
  }, (chunk) => chunk.includes("$4\r\ndump"));
  await copy(from.client, to.client);
  assert.deepEqual([await to.client.get("key"), await to.client.ttl("key")], ["lasting", -1]);
});

Deno.test("a copy that is cut leaves no half-written key, and keeps the old one", async () => {
  await using from = await startValkey();
  await using to = await startLimited("-restore");
  await from.client.rpush("list", ...items(20_000));
  await to.admin.rpush("list", "old");
  let parts = 0;
  to.proxy.requests = onlyOnce(drop, (chunk) => /rpush/i.test(`${chunk}`) && ++parts === 3);
  const error = await bulkError(copy(from.client, to.client, { overwrite: true }));
  assert.deepEqual([error.applied, error.unknown], [0, 0]);
  assert.deepEqual([await to.admin.keys("*"), await to.admin.llen("list")], [["list"], 1]);
  assert((await copy(from.client, to.client, { overwrite: true })).ok);
  await assertSameData(to.admin, from.client);
});

Deno.test("a page whose reply is lost is unknown", async () => {
  await using from = await startValkey();
  await using to = await startLimited();
  await from.client.multiSet(items(30).map((i) => [i, i]));
  to.proxy.replies = onlyOnce(drop, (chunk) => chunk.includes("*30\r\n"));
  const error = await bulkError(copy(from.client, to.client));
  assert.deepEqual([error.applied, error.unknown], [0, 30]);
});

Deno.test("keys are read from, and written to, a slot that is half moved", async () => {
  await using cluster = await startValkeyCluster();
  await using resharder = await Resharder.of(cluster);
  await using from = await startValkey();
  await using to = await startValkey();
  const fill = (count: number, value: string) =>
    Promise.all(items(count).map((i) => from.client.rpush(`{slot}${i}`, value)));
  const restore = () =>
    cluster.client.importEntries(from.client.exportEntries(), { overwrite: true });
  await fill(10, "old");
  await restore();
  const move = await resharder.halfMove(slotOf("slot"));
  await fill(14, "new");
  assert.deepEqual(await restore(), { ok: true, count: 14, skipped: 0 });
  await fill(18, "newer");
  assert.equal((await copy(from.client, cluster.client, { overwrite: true })).count, 18);
  const backup = await new Response(cluster.client.exportEntries()).text();
  assert.equal((await copy(cluster.client, to.client)).count, 18);
  await assertSameData(to.client, from.client);
  assert.equal(backup.match(/newer/g)!.length, 18);

  // A draft can be renamed only once the slot has settled.
  await from.client.rpush("{slot}large", ...items(9000));
  const impatient = cluster.client.importEntries(from.client.exportEntries(), { timeout: 3 });
  await bulkError(impatient, /has not settled/);
  const onEach = (...command: [string, string]) =>
    Promise.all(resharder.masters.map(({ admin }) => admin.call(...command)));
  await onEach("CONFIG", "RESETSTAT");
  const restored = cluster.client.importEntries(from.client.exportEntries({ match: "*large" }));
  await until(async () => /TRYAGAIN/.test(`${await onEach("INFO", "errorstats")}`));
  await move.finish();
  assert.equal((await restored).count, 1);
  await assertSameData(cluster.client, from.client);
});

Deno.test("on a cluster, a busy stream with pending entries is read at one instant", async () => {
  await using cluster = await startValkeyCluster();
  await using to = await startValkey();
  const { client } = cluster;
  await client.xgroup("CREATE", "jobs", "workers", "0", "MKSTREAM");
  const work = () =>
    client.multi().xadd("jobs", "MAXLEN", 20, "*", "task", "mail")
      .xreadgroup("GROUP", "workers", "ada", "STREAMS", "jobs", ">").exec();
  await work();
  await using _ = keepWriting(work);
  for (let round = 0; round < 10; round++) {
    assert((await to.client.importEntries(client.exportEntries(), { overwrite: true })).ok);
    const [[newest]] = await to.client.xrevrange("jobs", "+", "-", "COUNT", 1);
    assert.equal((await to.client.xpending("jobs", "workers"))[2], newest);
  }
});
