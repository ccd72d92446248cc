// Fails when an upgrade of iovalkey moves something that valkey/iovalkey/ relies on. A hook on a
// method that no longer exists, or is no longer called, would otherwise just go quiet.
import assert from "node:assert/strict";
import { Cluster, Command, Pipeline, Redis } from "iovalkey";
import { PatchedCluster } from "../../../valkey/iovalkey/cluster/patched_cluster.ts";
import { PatchedRedis } from "../../../valkey/iovalkey/server/patched_redis.ts";
import { startValkeyServer } from "../../../fixtures/valkey/server.ts";
import { next } from "../../support/valkey.ts";

function assertHas(owner: object, paths: string): void {
  for (const path of paths.split(/\s+/)) {
    const member = path.split(".").reduce((part, name) => part && Reflect.get(part, name), owner);
    assert.notEqual(member, undefined, `${owner.constructor.name} has no ${path}`);
  }
}

Deno.test("every hook overrides a method of iovalkey", () => {
  assertHas(Redis.prototype, Object.getOwnPropertyNames(PatchedRedis.prototype).join(" "));
  assertHas(Cluster.prototype, Object.getOwnPropertyNames(PatchedCluster.prototype).join(" "));
  assertHas(Command.prototype, "initPromise getKeys transformReply");
  assertHas(Command, "_transformer.argument.hset.transformerFunction _transformer.reply.hgetall");
});

Deno.test("iovalkey's client keeps its state, and orders its handshake, as expected", async () => {
  await using server = await startValkeyServer();
  const redis = new Redis(server.url, { lazyConnect: true });
  const seen: string[] = [];
  for (const name of ["setStatus", "_readyCheck"]) {
    const original = Reflect.get(redis, name);
    Reflect.set(redis, name, (...args: unknown[]) => {
      if (name === "setStatus") seen.push(`${args[0]} with ${redis.commandQueue.length} in flight`);
      else seen.push(`ready check with ${redis.stream.listenerCount("data")} parser`);
      original.apply(redis, args);
    });
  }
  await redis.connect();
  assertHas(
    redis,
    `connector.stream connector.connect condition.select condition.auth condition.subscriber
    commandQueue.peekFront commandQueue.toArray commandQueue.clear connectionEpoch manuallyClosing
    commandQueue.unshift reconnectTimeout addedBuiltinSet scriptsSet`,
  );
  redis.defineCommand("one", { lua: "return 1" });
  assertHas(redis, "scriptsSet.one.execute scriptsSet.one.Command.prototype");
  redis.blpop("list", 0).catch(() => {});
  redis.disconnect();
  await next(redis, "end");
  assertHas(redis, "prevCondition.select");
  assert.deepEqual(seen.slice(0, 5), [
    "connecting with 0 in flight",
    "connect with 0 in flight",
    "ready check with 1 parser",
    "ready with 0 in flight",
    "close with 1 in flight",
  ]);
});

Deno.test("iovalkey's cluster, pipeline and sentinel connector keep their state as expected", () => {
  const cluster = new Cluster([1], { lazyConnect: true });
  assertHas(
    cluster,
    `startupNodes connectionEpoch retryAttempts isRefreshing offlineQueue.length _readyDelayedCallbacks natMapper
    clearNodesRefreshInterval subscriber.subscriber connectionPool.getNodes
    connectionPool.getInstanceByKey connectionPool.findOrCreate delayQueue.queues
    delayQueue.timeouts delayQueue.push delayQueue.execute`,
  );
  assert.match(String(Reflect.get(cluster, "subscriber").selectSubscriber), /lastActiveSubscriber/);
  assertHas(new Pipeline(cluster), "redis isCluster promise reject addBatch length");
  const sentinels = [{ port: 1 }];
  assertHas(
    new Redis({ name: "a", sentinels, lazyConnect: true }),
    `connector.connectToSentinel connector.resolve connector.resolveMaster connector.sentinelNatResolve
    connector.initFailoverDetector connector.sentinelIterator.sentinels connector.sentinelIterator.reset`,
  );
});
