import assert from "node:assert/strict";
import { startValkey } from "../../../fixtures/mod.ts";
import { startCollector } from "../../support/collector.ts";
import { drop, onlyOnce, startFaultProxy } from "../../support/fault_proxy.ts";
import { startSentinelGroup } from "../../support/replicated.ts";

const eventsOf = (collector: ReturnType<typeof startCollector>) =>
  ["ROLLED_BACK", "OUTCOME_UNKNOWN", "REPLICA_GIVEN_UP", "RECONNECT"]
    .map((event) => collector.total("kvkit.events", { "kvkit.event": event }));

Deno.test("commits that share a request each show its wait for a replica that is given up", async () => {
  await using group = await startSentinelGroup();
  await using collector = startCollector();
  const { replicas: [replica] } = await group.settled();
  await collector.run(async ({ request }, { address, replica }) => {
    const { openKv, Valkey } = await import("@scope/kvkit");
    using kv = await openKv(address);
    await request("healthy", () => kv.set(["users", 0], "PLANTED"));
    await using admin = new Valkey(replica, { telemetry: false, retryStrategy: () => null });
    await admin.call("SHUTDOWN", "NOSAVE", "NOW").catch(() => {});
    await Promise.all([1, 2].map((n) => request(`late ${n}`, () => kv.set(["users", n], n))));
  }, { address: group.address, replica: replica.server.url });

  const waitOf = (request: string) => {
    const [{ attributes, seconds }] = collector.childrenOf(request);
    const wait = attributes["kvkit.replica_wait.duration"] as number;
    assert(wait > 0 && wait <= seconds, `${request}: ${wait} of ${seconds}`);
    return wait;
  };
  waitOf("healthy");
  for (const n of [1, 2]) assert(waitOf(`late ${n}`) > 1);
  assert.deepEqual(eventsOf(collector), [0, 0, 1, 0]);
  // So the questions to the sentinels have none.
  assert.equal(collector.spans().filter(({ scope }) => scope !== "test").length, 3);
});

Deno.test("a commit shows its retry, and a rollback and a reconnect are counted", async () => {
  await using server = await startValkey();
  await using proxy = await startFaultProxy(server.port);
  await using collector = startCollector();
  proxy.requests = onlyOnce(drop, (chunk) => chunk.includes("PLANTED once"));
  await collector.run(async ({ request }, { address, url }) => {
    const { openKv, Valkey } = await import("@scope/kvkit");
    await using admin = new Valkey(url, { telemetry: false });
    using kv = await openKv(address, { onError() {} });
    await request("first", () => kv.set(["users", 0], 0));
    const keys = await admin.keys("*");
    const dumps = await Promise.all(keys.map((key) => admin.dumpBuffer(key)));
    await Promise.all(
      [1, 2].map((n) => request(`retried ${n}`, () => kv.set(["users", n], "PLANTED once"))),
    );
    await admin.flushall();
    await Promise.all(keys.map((key, at) => admin.restore(key, 0, dumps[at])));
    await request("rolled back", () => assert.rejects(kv.set(["users", 3], 3)));
  }, { address: `valkey://127.0.0.1:${proxy.port}`, url: server.url });

  assert.deepEqual(collector.childrenOf("first")[0].events, []);
  for (const n of [1, 2]) {
    const [{ attributes, events, failed }] = collector.childrenOf(`retried ${n}`);
    assert.deepEqual([attributes["kvkit.retry.count"], failed], [1, false]);
    assert.deepEqual(events, [
      { name: "kvkit.retry", attributes: { "error.type": "OutcomeUnknownError" } },
    ]);
  }
  assert.equal(collector.childrenOf("rolled back")[0].attributes["error.type"], "ROLLED_BACK");
  assert.deepEqual(eventsOf(collector), [1, 0, 0, 1]);
});

Deno.test("a commit whose outcome is unknown is counted", async () => {
  await using server = await startValkey();
  await using proxy = await startFaultProxy(server.port);
  await using collector = startCollector();
  proxy.requests = onlyOnce((_, link) => {
    // No later try gets through either.
    proxy.requests = drop;
    link.drop();
  }, (chunk) => chunk.includes("PLANTED lost"));
  await collector.run(async ({ request }, address) => {
    const { openKv } = await import("@scope/kvkit");
    using kv = await openKv(address);
    await request("lost", () => assert.rejects(kv.set(["users", 1], "PLANTED lost")));
  }, `valkey://127.0.0.1:${proxy.port}?maxRetriesPerRequest=1`);
  assert.equal(collector.childrenOf("lost")[0].attributes["error.type"], "OUTCOME_UNKNOWN");
  assert.deepEqual(eventsOf(collector), [0, 1, 0, 0]);
});
