import assert from "node:assert/strict";
import { mock } from "node:test";
import { startRemoteKv } from "../../fixtures/kv/start_remote_kv.ts";
import { startUpstash } from "../../fixtures/upstash/start_upstash.ts";
import { startValkey } from "../../fixtures/valkey/start_valkey.ts";
import { startValkeyCluster } from "../../fixtures/valkey/start_valkey_cluster.ts";
import { count, multiSet, openKv, stopListening } from "../../kv/mod.ts";
import { Valkey } from "../../valkey/mod.ts";
import { fakeTime } from "../support/fake_time.ts";
import { swallow } from "../support/fault_proxy.ts";
import { startReplicated } from "../support/replicated.ts";
import { ROOT, runProgram } from "../support/run_deno.ts";
import { startProxied } from "../support/valkey.ts";

/** Runs `work` on a clock that races ahead, and again on one that stands still. */
async function underFakeTime(work: (round: number) => Promise<unknown>) {
  using time = fakeTime();
  await time.racing(work(1));
  await work(2);
}

async function useKv(open: () => Promise<Deno.Kv>, round: number) {
  const kv = await open();
  const watch = kv.watch([["n"]]).getReader();
  await watch.read();
  for (let write = 0; write < 5; write++) assert((await kv.set(["k"], write)).ok);
  assert((await kv.atomic().check(await kv.get(["k"])).sum(["n"], 1n).commit()).ok);
  assert.deepEqual((await watch.read()).value![0].value, new Deno.KvU64(BigInt(round)));
  await watch.cancel();
  await multiSet(Array.from({ length: 50 }, (_, n) => [["many", n], n] as const), { kv });
  assert.equal(await count({ prefix: ["many"] }, { kv }), 50);
  await (kv as Deno.Kv & AsyncDisposable)[Symbol.asyncDispose]();
}

Deno.test("a test's clock is not taken for a silent server", async (t) => {
  await t.step("one server", async () => {
    await using server = await startValkey();
    await underFakeTime(async (round) => {
      await using valkey = new Valkey(server.url, { commandTimeout: 20_000 });
      assert.equal(await valkey.incr("n"), round);
      assert.equal(await valkey.blpop("none", 0.01), null);
      assert((await valkey.multiSet([["a", "1"]])).ok);
      await useKv(() => openKv(`${server.url}/1`), round);
    });
  });

  await t.step("a primary with a replica", async () => {
    await using group = await startReplicated();
    await underFakeTime((round) => useKv(() => openKv(group.address), round));
  });

  await t.step("a queue", async () => {
    await using server = await startValkey();
    await underFakeTime(async (round) => {
      const errors: unknown[] = [];
      await using kv = await openKv(server.url, { onError: (error) => errors.push(error) });
      const delivered = new Promise((resolve) => kv.listenQueue(resolve));
      await kv.enqueue(round);
      assert.deepEqual([await delivered, errors], [round, []]);
      await stopListening({ kv });
    });
  });

  await t.step("a cluster", async () => {
    await using servers = await startValkeyCluster();
    await underFakeTime(async (round) => {
      await using cluster = new Valkey.Cluster(servers.nodes, { clusterRetryStrategy: () => null });
      assert.equal(await cluster.incr("n"), round);
      await useKv(() => openKv(cluster), round);
    });
  });

  await t.step("Upstash", async () => {
    await using upstash = await startUpstash();
    await underFakeTime(async (round) => {
      assert.equal(await upstash.client.incr("n"), round);
      await useKv(() => openKv(upstash.client), round);
    });
  });

  await t.step("KV Connect", async () => {
    await using remote = await startRemoteKv();
    const { url, token } = remote;
    await underFakeTime((round) => useKv(() => openKv(url, { token }), round));
  });
});

Deno.test("nor is the clock of node:test, where this Deno has one", async () => {
  await using server = await startValkey();
  await using upstash = await startUpstash();
  const isMissing = Deno.version.deno.startsWith("2.5.");
  if (isMissing) return assert.throws(() => mock.timers.enable(), /Not implemented/);
  mock.timers.enable({
    apis: ["setTimeout", "setInterval", "setImmediate", "Date"],
    now: Date.now(),
  });
  using _reset = { [Symbol.dispose]: () => mock.timers.reset() };
  const aMinuteLater = async <Result>(work: Promise<Result>) => {
    for (let turn = 0; turn < 20; turn++) await Promise.resolve(mock.timers.tick(60_000));
    return await work;
  };
  await using valkey = new Valkey(server.url);
  for (const round of [1, 2]) {
    assert.equal(await aMinuteLater(valkey.incr("n")), round);
    assert.equal(await aMinuteLater(upstash.client.incr("n")), round);
    await aMinuteLater(useKv(() => openKv(`${server.url}/1`), round));
    await aMinuteLater(useKv(() => openKv(upstash.client), round));
  }
});

Deno.test("a silent server is noticed while a test's clock stands still", async () => {
  await using setup = await startProxied({ socketTimeout: 400 });
  setup.proxy.replies = swallow;
  const closed = new Promise((resolve) => setup.valkey.once("close", resolve));
  using _time = fakeTime();
  await assert.rejects(setup.valkey.incr("n"), /Socket timeout/);
  await closed;
  setup.valkey.disconnect();
});

Deno.test("fake timers may be installed before kvkit loads, and removed after", async () => {
  await using server = await startValkey();
  const { stdout, stderr } = await runProgram(
    `import { fakeTime } from "file://${ROOT}tests/support/fake_time.ts";
    const time = fakeTime();
    const { Valkey } = await import("file://${ROOT}valkey/" + "mod.ts");
    await using valkey = new Valkey("${server.url}");
    console.log(await time.racing(valkey.incr("n")));
    time[Symbol.dispose]();
    console.log(await valkey.incr("n"));`,
    ["-A", "--no-lock"],
  );
  assert.equal(stdout, "1\n2\n", stderr);
});
