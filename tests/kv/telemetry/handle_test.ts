import assert from "node:assert/strict";
import { openKv } from "../../../kv/mod.ts";
import { Kind, startCollector } from "../../support/collector.ts";
import { startStores } from "./stores.ts";

const DURATION = "db.client.operation.duration";

Deno.test("each call on a handle is a span in its caller's trace, on every store", async () => {
  await using servers = await startStores();
  await using collector = startCollector();
  const { memory, file, valkey, upstash, remote } = servers.stores;
  const stores = { memory, file, valkey, upstash, remote };
  await collector.run(async ({ request }, stores) => {
    const { openKv } = await import("@scope/kvkit/kv");
    for (const [name, [address, options]] of Object.entries(stores)) {
      using kv = await openKv(address, options);
      const [ada, order] = [["users", "PLANTED-ada"], ["orders", "PLANTED-1"]];
      await request(name, async () => {
        await kv.set(ada, "PLANTED value");
        const entry = await kv.get(ada);
        assert.equal(entry.value, "PLANTED value");
        await kv.getMany([ada, ["users", 2], ["users", 3]]);
        const atomic = kv.atomic().check(entry).set(ada, 1).set(["users", 2], 2);
        assert(atomic instanceof Deno.AtomicOperation && kv instanceof Deno.Kv);
        assert.match(Deno.inspect(atomic), /^AtomicOperation\n.*check/);
        await assert.rejects(async () => await atomic, /not a promise/);
        assert.equal((await atomic.commit()).ok, true);
        assert.equal((await kv.atomic().check(entry).set(order, 1).commit()).ok, false);
        assert.equal(
          (await Array.fromAsync(kv.list({ prefix: ["users"] }, { batchSize: 1 }))).length,
          2,
        );
        for await (const _ of kv.list({ start: ["users", ""], end: ["users", 9] })) break;
        await kv.get(["PLANTED"]);
        await kv.delete(["PLANTED@example.com", "profile"]);
        await assert.rejects(kv.set(order, "PLANTED".repeat(10_000)), TypeError);
        await assert.rejects(kv.atomic().sum(ada, 1n).commit(), TypeError);
        assert.throws(() => kv.list({} as never), TypeError);
        for await (const _ of kv.watch([ada])) break;
      });
      // These share a request, on the stores that make requests.
      await Promise.all([1, 2].map((n) => request(`${name} get ${n}`, () => kv.get(ada))));
      await Promise.all([1, 2].map((n) => request(`${name} set ${n}`, () => kv.set(order, n))));
      await request(`${name} dropped`, () => kv.list({ prefix: ["users"] }).next());
    }
  }, stores);

  for (const name of Object.keys(stores)) {
    const database = name === "remote" ? "default" : "shop";
    const spans = collector.childrenOf(name);
    assert.deepEqual(
      spans.map((
        { name, attributes: a },
      ) => [name, a["kvkit.key.count"], a["error.type"] ?? a["kvkit.check.failed"]]),
      [
        ["set users", 1, undefined],
        ["get users", 1, undefined],
        ["getMany users", 3, undefined],
        ["commit users", 2, undefined],
        [`commit ${database}`, 2, true],
        ["list users", 2, undefined],
        ["list users", 1, undefined],
        [`get ${database}`, 1, undefined],
        [`delete ${database}`, 1, undefined],
        ["set orders", 1, "TypeError"],
        ["commit users", 1, "TypeError"],
        [`list ${database}`, undefined, "TypeError"],
        ["watch users", 1, undefined],
      ],
      name,
    );
    for (const { name, kind, failed, attributes } of spans) {
      const [operation, target] = name.split(" ");
      assert.deepEqual(
        [kind, failed, attributes["db.system.name"], attributes["db.namespace"]],
        [Kind.client, "error.type" in attributes, "deno_kv", database],
      );
      assert.equal(attributes["db.operation.name"], operation);
      assert.equal(attributes["db.collection.name"], target === database ? undefined : target);
    }
    const isLocal = name === "memory" || name === "file";
    assert.equal(spans[0].attributes["server.address"], isLocal ? undefined : "127.0.0.1");
    const names = (request: string) => collector.childrenOf(request).map((span) => span.name);
    for (const n of [1, 2]) {
      assert.deepEqual(names(`${name} get ${n}`), ["get users"]);
      assert.deepEqual(names(`${name} set ${n}`), ["set orders"]);
    }
    assert.deepEqual(names(`${name} dropped`), ["list users"]);
  }
  // So there is none for a command or a fetch, or for opening a store.
  assert.equal(collector.spans().filter(({ scope }) => scope !== "test").length, 5 * 18);

  const calls = (operation: string, collection: string, more = {}) =>
    collector.total(DURATION, {
      "db.operation.name": operation,
      "db.collection.name": collection,
      ...more,
    });
  assert.equal(calls("get", "users"), 5 * 3);
  assert.equal(calls("set", "orders"), 5 * 3);
  assert.equal(calls("set", "orders", { "error.type": "TypeError" }), 5);
  assert.equal(collector.total("kvkit.conflicts", { "db.collection.name": "users" }), 5);
  assert.equal(collector.total("kvkit.conflicts"), 5);
});

Deno.test("collections come from collectionOf, and their number in metrics is bounded", async () => {
  await using collector = startCollector();
  await collector.run(async ({ request }) => {
    const { openKv } = await import("@scope/kvkit/kv");
    using kv = await openKv(":memory:", {
      collectionOf: (key) => (key[2] as string).toLowerCase(),
    });
    await request("tenants", async () => {
      await kv.get(["t", "PLANTED", "Orders", 1]);
      await kv.list({ prefix: ["t", "PLANTED", "Orders"] }).next();
      await kv.get(["users", "PLANTED"]);
    });
    using plain = await openKv(":memory:");
    await request("no names", async () => {
      for (const first of ["PLANTED1", "PLANTED.x", "PLANTED x", "PLANTED".repeat(4), 7, ""]) {
        await plain.get([first, "x"]);
      }
    });
    for (let n = 0; n < 300; n++) {
      const key = [n.toString(26).replace(/\d/g, (digit) => "qrstuvwxyz"[+digit]), 1];
      await plain.atomic().check({ key, versionstamp: "0".repeat(19) + "1" }).commit();
    }
  });
  const collections = (request: string) =>
    collector.childrenOf(request).map(({ attributes }) => attributes["db.collection.name"]);
  assert.deepEqual(collections("tenants"), ["orders", "orders", undefined]);
  assert.deepEqual(collections("no names"), Array(6).fill(undefined));
  for (const metric of [DURATION, "kvkit.conflicts"]) {
    const names = collector.points(metric).map(({ attributes }) =>
      attributes["db.collection.name"]
    );
    assert(new Set(names).size <= 102, metric);
    assert.equal(collector.total(metric, { "db.collection.name": "_OTHER" }), 201);
  }
  assert(new Set(collector.spans().map(({ name }) => name)).size < 110);
});

Deno.test("telemetry: false, and either signal alone, need no permission", async () => {
  for (const env of [{}, { OTEL_DENO_TRACING: "false" }, { OTEL_DENO_METRICS: "false" }]) {
    await using collector = startCollector();
    await collector.run(
      async () => {
        const { openKv, processQueue } = await import("@scope/kvkit/kv");
        for (const [name, telemetry] of [["on", true], ["PLANTED", false]] as const) {
          using kv = await openKv(":memory:", { name, telemetry });
          await kv.atomic().set(["users", 1], 1).enqueue(1).commit();
          await processQueue(() => {}, { kv });
        }
      },
      undefined,
      { env: env as Record<string, string>, flags: [] },
    );
    assert.deepEqual(
      collector.spans().map(({ name }) => name),
      "OTEL_DENO_TRACING" in env ? [] : ["commit users", "process on"],
    );
    assert.equal(collector.total(DURATION), "OTEL_DENO_METRICS" in env ? 0 : 1);
  }
});

Deno.test("with telemetry off, the options are checked and a handle is left as it is", async () => {
  await assert.rejects(openKv(":memory:", { telemetry: "no" as never }), /telemetry must be/);
  await assert.rejects(openKv(":memory:", { collectionOf: "a" as never }), /collectionOf must be/);
  using kv = await openKv(":memory:", { telemetry: true, collectionOf: () => assert.fail() });
  assert.equal(kv.get, Deno.Kv.prototype.get);
});

Deno.test("metrics count every call, whichever traces are sampled", async () => {
  await using collector = startCollector();
  await collector.run(
    async ({ request }) => {
      using kv = await (await import("@scope/kvkit/kv")).openKv(":memory:");
      for (let n = 0; n < 100; n++) {
        await request(
          "request",
          () => Promise.all([kv.set(["users", n], n), kv.get(["users", n])]),
        );
      }
    },
    undefined,
    {
      env: { OTEL_TRACES_SAMPLER: "parentbased_traceidratio", OTEL_TRACES_SAMPLER_ARG: "0.5" },
    },
  );
  assert.equal(collector.total(DURATION), 200);
  // Deno 2.5 has no sampler, and exports them all.
  const spans = collector.spans();
  const requests = spans.filter(({ scope }) => scope === "test");
  assert(requests.length > 0);
  assert.equal(spans.length, 3 * requests.length);
  assert.equal(new Set(spans.map(({ traceId }) => traceId)).size, requests.length);
});
