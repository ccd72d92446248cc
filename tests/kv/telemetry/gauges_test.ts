import assert from "node:assert/strict";
import { startUpstash } from "../../../fixtures/mod.ts";
import { startCollector } from "../../support/collector.ts";
import { startStores } from "./stores.ts";

const STATES = ["waiting", "delayed", "running", "failed"];
const PASS_AGE = "kvkit.last_good_pass.age";

function queueOf(collector: ReturnType<typeof startCollector>, name: string) {
  const queue = { "messaging.destination.name": name };
  return {
    counts: STATES.map((state) =>
      collector.total("kvkit.queue.messages", { ...queue, "kvkit.queue.state": state })
    ),
    age: collector.total("kvkit.queue.oldest_waiting.age", queue),
  };
}

Deno.test("a listener reports its queue, and polls without a span", async () => {
  await using servers = await startStores();
  await using collector = startCollector();
  const { memory, file, valkey, upstash } = servers.stores;
  const stores = { memory, file, valkey, upstash };
  await collector.run(async ({ request, metricsRead, until }, stores) => {
    const { openKv } = await import("@scope/kvkit/kv");
    using handles = new DisposableStack();
    for (const [name, [address, options]] of Object.entries(stores)) {
      const more = { ...options, name, queueConcurrency: 1, onError() {} };
      const kv = handles.use(await openKv(address.replace("#shop", ""), more));
      await kv.enqueue("fails", { backoffSchedule: [] });
      await new Promise((resolve) => setTimeout(resolve, 5));
      await kv.atomic().enqueue(1).enqueue(2).enqueue(3).enqueue(4).commit();
      await kv.atomic().enqueue(5, { delay: 600_000 }).enqueue(6, { delay: 600_000 }).commit();
      let hangs = false;
      await request(name, () => {
        kv.watch([["users", 1]]).pipeTo(new WritableStream());
        kv.listenQueue((value) => {
          if (value === "fails") throw new Error("PLANTED");
          hangs = true;
          return new Promise(() => {});
        });
      });
      await until(() => hangs);
    }
    // Long enough for a server's poll.
    await new Promise((resolve) => setTimeout(resolve, 1100));
    await metricsRead();
  }, stores);

  for (const name of Object.keys(stores)) {
    const { counts, age } = queueOf(collector, name);
    assert.deepEqual(counts, [3, 2, 1, 1], name);
    assert(age > 1 && age < 60, `${name}: ${age}`);
    assert.deepEqual(collector.childrenOf(name).map(({ name }) => name), ["watch users"]);
  }
  // Three commits, the watch and the failed message.
  assert.equal(collector.spans().filter(({ scope }) => scope !== "test").length, 4 * 5);
});

Deno.test("on Upstash the queue's metrics take the place of polls, and add no command", async () => {
  const commands: string[] = [];
  await using upstash = await startUpstash({
    fault: (request) => void commands.push(...request.commands.map(([name]) => name)),
  });
  await using collector = startCollector();
  const timingUrl = import.meta.resolve("../../../kv/backends/redis/timing.ts");
  const { result: polls } = await collector.run(async ({ metricsRead, until }, given) => {
    const { openKv, UpstashRedis } = await import("@scope/kvkit");
    const { timing } = await import(given.timingUrl);
    Object.assign(timing, { poll: { upstash: 500 }, lease: 600_000 });
    const redis = new UpstashRedis({
      baseURL: given.url,
      auth: { type: "BEARER", token: given.token },
    });
    using kv = await openKv(redis, { queueConcurrency: 1 });
    let hangs = false;
    kv.listenQueue(() => (hangs = true, new Promise(() => {})));
    await kv.enqueue(1);
    await until(() => hangs);
    // The listener is full, and so claims none of these.
    await kv.atomic().enqueue(2).enqueue(3).commit();

    const start = performance.now();
    await redis.execute(["ECHO", "from"]);
    await new Promise((resolve) => setTimeout(resolve, 1500));
    await metricsRead();
    await redis.execute(["ECHO", "to"]);
    return Math.ceil((performance.now() - start) / 500);
  }, { url: upstash.url, token: upstash.token, timingUrl });

  assert.deepEqual(queueOf(collector, "default").counts, [2, 0, 1, 0]);
  const sent = commands.slice(commands.indexOf("ECHO") + 1, commands.lastIndexOf("ECHO"));
  assert(sent.length <= polls && sent.every((name) => /^(ZRANGE|HMGET)$/.test(name)), `${sent}`);
});

Deno.test("a follower and a recorder are one span each, and give the age of their last good pass", async () => {
  await using servers = await startStores();
  await using collector = startCollector();
  await collector.run(async ({ request, metricsRead, until }, { folder, url, store }) => {
    const { backup, copy, openKv, undoChanges, Valkey } = await import("@scope/kvkit");
    const from = new Date();
    using source = await openKv(store[0]);
    using mirror = await openKv(":memory:");
    await using admin = new Valkey(url, { telemetry: false });
    await source.set(["users", "PLANTED"], "PLANTED");
    const stop = new AbortController();
    let passes = 0;
    const options = { follow: stop.signal, onPass: () => void passes++ };
    const running = request(
      "loops",
      () => Promise.all([copy(source, mirror, options), backup(source, `${folder}/b.db`, options)]),
    );
    await until(() => passes >= 2);
    await admin.call("CLIENT", "PAUSE", 2500);
    await admin.ping();
    const before = passes;
    await until(() => passes >= before + 2);
    await metricsRead();
    stop.abort();
    await running;
    await request("once", async () => {
      await copy(source, mirror, { overwrite: true });
      await undoChanges(`${folder}/b.db`, source, { from }).catch(() => {});
    });
  }, { folder: servers.folder, url: servers.valkey.url, store: servers.stores.valkey });

  const spans = (request: string) =>
    collector.childrenOf(request).map((
      { name, attributes },
    ) => [name, attributes["kvkit.key.count"]]);
  assert.deepEqual(spans("loops").sort(), [["backup shop", 1], ["copy shop", 1]]);
  assert.deepEqual(spans("once").map(([name]) => name), ["copy shop", "undoChanges shop"]);
  assert.equal(collector.spans().filter(({ scope }) => scope !== "test").length, 5);
  for (const kind of ["follow", "backup"]) {
    const ages = collector.points(PASS_AGE, { "kvkit.pass.kind": kind, "db.namespace": "shop" })
      .map(({ value }) => value);
    const worst = Math.max(...ages);
    assert(
      worst > 2 && Math.min(...ages.slice(ages.indexOf(worst))) < worst - 1,
      `${kind}: ${ages}`,
    );
  }
});
