import assert from "node:assert/strict";
import { Lock } from "@upstash/lock";
import { Analytics, Ratelimit } from "@upstash/ratelimit";
import { Redis } from "@upstash/redis";
import { startValkeyCluster } from "../../fixtures/valkey/start_valkey_cluster.ts";
import { Valkey } from "../../valkey/mod.ts";
import { CommonJsRedis } from "../support/upstash_sdk.ts";
import { startProxied, until } from "../support/valkey.ts";

// Windows are aligned to the clock; this one is too long for a test to cross its end.
const WINDOW = "36500 d";
const LIMITERS = [
  Ratelimit.fixedWindow(3, WINDOW),
  Ratelimit.slidingWindow(3, WINDOW),
  Ratelimit.tokenBucket(1, WINDOW, 3),
];
const EXACT = { timeout: 0, ephemeralCache: false } as const;

async function checkLimiters(redis: Redis) {
  for (const [index, limiter] of LIMITERS.entries()) {
    const ratelimit = new Ratelimit({ redis, limiter, prefix: `{limit${index}}`, ...EXACT });
    assert.equal((await ratelimit.limit("ada")).remaining, 2);
    const burst = await Promise.all([1, 2, 3, 4].map(() => ratelimit.limit("ada")));
    assert.equal(burst.filter(({ success }) => success).length, 2);
    assert.equal((await ratelimit.getRemaining("ada")).remaining, 0);
    await ratelimit.resetUsedTokens("ada");
    assert((await ratelimit.limit("ada")).success);
  }
}

Deno.test("the official Upstash SDK on valkey.requester", async (t) => {
  await using setup = await startProxied();
  const { valkey, admin } = setup;
  const sdk = new Redis(valkey.requester);
  const step = (name: string, check: () => Promise<unknown>) =>
    t.step(name, async () => {
      await admin.flushall();
      await check();
    });

  await step("keeps its JSON, booleans and replies", async () => {
    await using texts = valkey.duplicate({ stringNumbers: true, keyPrefix: "p:" });
    for (const redis of [sdk, new Redis(texts.requester)]) {
      await redis.mset({ object: { é: [1] }, flag: true, zip: "123" });
      const values = await redis.mget("object", "flag", "zip", "none");
      assert.deepEqual(values, [{ é: [1] }, true, 123, null]);
      assert.equal(await redis.hset("h", { on: false, n: 15 }), 2);
      assert.deepEqual(await redis.hgetall("h"), { on: false, n: 15 });
      await redis.set("big", String(2n ** 60n));
      assert.equal(await redis.incr("big"), 2n ** 60n + 1n);
      await assert.rejects(redis.incr("object"), { name: "UpstashError", message: /an integer/ });
    }
    const page = await sdk.scan(0, { match: "p:h", withType: true, count: 100 });
    assert.deepEqual(page, ["0", [{ key: "p:h", type: "hash" }]]);
  });

  await step("pipeline() and multi()", async () => {
    assert.deepEqual(await sdk.pipeline().set("k", [true]).get("k").exec(), ["OK", [true]]);
    assert.deepEqual(await sdk.multi().incr("n").hset("h", { a: 1 }).hgetall("h").exec(), [1, 1, {
      a: 1,
    }]);
    for (const batch of [sdk.pipeline(), sdk.multi()]) {
      const [wrong, right] = await batch.incr("k").exists("n").exec({ keepErrors: true });
      assert.deepEqual([/an integer/.test(wrong.error!), right.result], [true, 1]);
    }
    for (const batch of [sdk.pipeline(), sdk.multi()]) {
      await assert.rejects(batch.incr("n").set("k", undefined).exec(), TypeError);
    }
    await assert.rejects(sdk.exec(["select", 1]), /does not send SELECT/);
    assert.equal(await sdk.get("n"), 1);
  });

  await step("scripts with Upstash's flag, under their own hash", async () => {
    const source = "#!lua flags=no-writes,allow-key-locking\nreturn redis.call(ARGV[1], KEYS[1])";
    const script = sdk.createScript(source);
    assert.equal(await script.exec(["n"], ["exists"]), 0);
    await assert.rejects(script.exec(["n"], ["incr"]), /read-only scripts/);
    await sdk.scriptFlush();
    const hash = await sdk.scriptLoad(source);
    assert.deepEqual([hash, await sdk.scriptExists(hash)], [script.sha1, [1]]);
    assert.equal(await sdk.evalsha(hash, ["n"], ["exists"]), 0);
    const code = "#!lua name=l\nredis.register_function{function_name='f', " +
      "callback=function() return 7 end, flags={'allow-key-locking', 'no-writes'}}";
    await sdk.exec(["function", "load", code]);
    assert.equal(await sdk.exec(["fcall_ro", "f", 0]), 7);
  });

  await step("sends no write twice", async () => {
    const writes = [
      () => sdk.incr("n"),
      () => sdk.pipeline().get("n").incr("n").exec(),
      () => sdk.multi().incr("n").exec(),
    ];
    for (const write of writes) {
      await sdk.ping();
      setup.loseNextReply();
      await assert.rejects(write(), { outcomeUnknown: true });
    }
    assert.equal(await sdk.get("n"), writes.length);
  });

  await step("subscribe and psubscribe", async () => {
    const [plain, pattern] = [sdk.subscribe("news"), sdk.psubscribe("n*")];
    const messages = Promise.all([
      new Promise((resolve) => plain.on("message", resolve)),
      new Promise((resolve) => pattern.on("pmessage", resolve)),
    ]);
    await Promise.all([
      new Promise((resolve) => plain.on("subscribe", resolve)),
      new Promise((resolve) => pattern.on("psubscribe", resolve)),
    ]);
    assert.equal(await sdk.publish("news", '{\n  "a": [1, 2]\n}'), 2);
    assert.deepEqual(await messages, [
      { channel: "news", message: { a: [1, 2] } },
      { pattern: "n*", channel: "news", message: { a: [1, 2] } },
    ]);
    await plain.unsubscribe();
    await until(async () => await admin.publish("news", "anyone?") === 1);

    const refused = new Promise((resolve) => pattern.on("error", resolve));
    await admin.config("SET", "requirepass", "new");
    await admin.call("client", "KILL", "TYPE", "pubsub");
    assert.match(String(await refused), /NOAUTH/);
    await admin.config("SET", "requirepass", "");
  });

  await step("@upstash/ratelimit", async () => {
    await admin.config("RESETSTAT");
    await checkLimiters(sdk);
    // Each script's source is sent once, and then only its hash.
    assert.match(await admin.info("commandstats"), /cmdstat_eval:calls=[1-7],/);
    const ratelimit = new Ratelimit({
      redis: sdk,
      limiter: LIMITERS[0],
      analytics: true,
      ...EXACT,
    });
    for (let call = 0; call < 4; call++) await (await ratelimit.limit("bob")).pending;
    const analytics = new Analytics({ redis: new CommonJsRedis(valkey.requester) });
    assert.deepEqual(await analytics.getUsage(), { bob: { success: 3, blocked: 1 } });
  });

  await step("@upstash/lock", async () => {
    const [first, second] = [1, 2].map(() =>
      new Lock({ id: "lock", redis: sdk as never, lease: 60_000, retry: { attempts: 1, delay: 1 } })
    );
    assert.deepEqual([await first.acquire(), await second.acquire()], [true, false]);
    assert.deepEqual([await first.release(), await second.acquire()], [true, true]);
  });
});

Deno.test("on a cluster, a pipeline spans nodes, and a hash tag serves the limiter", async () => {
  await using servers = await startValkeyCluster();
  await using cluster = new Valkey.Cluster(servers.nodes);
  const sdk = new Redis(cluster.requester);
  assert.deepEqual(await sdk.pipeline().incr("a").incr("b").incr("c").exec(), [1, 1, 1]);
  assert.deepEqual(await sdk.multi().incr("a").get("a").exec(), [2, 2]);
  await checkLimiters(sdk);
});
