import assert from "node:assert/strict";
import { Redis } from "@upstash/redis";
import { UpstashRedisError } from "../../upstash/mod.ts";
import { drop, onlyOnce, pass, swallow } from "../support/fault_proxy.ts";
import { eventually, failure, recordedClient, upstashBehindProxy } from "../support/upstash.ts";

/** The SDK turns its auto-pipelining on by itself only when it is given a URL. */
class AutoPipelined extends Redis {
  start(): Redis {
    return this.autoPipeline();
  }
}

Deno.test("the official SDK on client.requester", async (t) => {
  await using upstash = await upstashBehindProxy();
  const { client, direct, proxy, sent } = upstash;
  const sdk = new Redis(client.requester);
  const step = (name: string, check: () => Promise<unknown>) =>
    t.step(name, async () => {
      proxy.replies = pass;
      sent.length = 0;
      await direct.flushdb();
      await check();
    });

  await step("keeps its JSON, booleans and replies", async () => {
    await sdk.mset({ object: { é: [1] }, flag: true, zip: "123" });
    assert.deepEqual(await sdk.mget("object", "flag", "zip", "none"), [
      { é: [1] },
      true,
      123,
      null,
    ]);
    await sdk.hset("h", { on: false, n: 15 });
    assert.deepEqual(await sdk.hgetall("h"), { on: false, n: 15 });
    assert.equal(await sdk.createScript("return ARGV[1] + 1").exec([], ["6"]), 7);
    await direct.set("big", 2n ** 60n);
    assert.equal(await sdk.incr("big"), 2n ** 60n + 1n);
  });

  await step("shares the client's request, in order", async () => {
    const replies = await Promise.all([
      sdk.get("n"),
      client.incr("n"),
      sdk.incr("n"),
      sdk.get("n"),
    ]);
    assert.deepEqual([replies, sent.length], [[null, 1, 2, 2], 1]);
  });

  await step("pipeline() and multi()", async () => {
    assert.deepEqual(await sdk.pipeline().set("k", [true]).get("k").exec(), ["OK", [true]]);
    assert.deepEqual(await sdk.multi().incr("n").set("b", false).exec(), [1, "OK"]);
    assert.deepEqual(sent.map(({ path }) => path), ["/pipeline", "/multi-exec"]);
    const [wrong, right] = await sdk.pipeline().incr("k").incr("n").exec({ keepErrors: true });
    assert.match(wrong.error!, /not an integer/);
    assert.equal(right.result, 2);
    await assert.rejects(sdk.multi().incr("k").exec(), /not an integer/);
  });

  await step("its own auto-pipelining", async () => {
    const auto = new AutoPipelined(client.requester).start();
    const counts = await Promise.all(Array.from({ length: 2500 }, () => auto.incr("n")));
    assert.deepEqual([counts, sent.length], [counts.map((_, index) => index + 1), 3]);
    await Promise.all([assert.rejects(auto.lpop("n"), /WRONGTYPE/), auto.incr("n")]);
  });

  await step("has the client's errors and timeout", async () => {
    await sdk.set("k", "text");
    await failure(sdk.incr("k"), "COMMAND_FAILED", { message: /^ERR value is not an integer/ });
    await failure(sdk.set("k", undefined), "INVALID_REQUEST");
    await failure(client.requester.request({ path: ["monitor"] }), "INVALID_REQUEST");
    proxy.replies = swallow;
    const hasty = new Redis(recordedClient(upstash, { timeout: 0.05 }).client.requester);
    await failure(hasty.get("k"), "TIMEOUT");
  });

  await step("sends no write twice, and repeats a read", async () => {
    const writes = [
      () => sdk.incr("n"),
      () => sdk.pipeline().incr("n").exec(),
      () => sdk.multi().incr("n").exec(),
      () => new AutoPipelined(client.requester).start().incr("n"),
    ];
    for (const write of writes) {
      await sdk.ping();
      proxy.replies = onlyOnce(drop);
      await failure(write(), "NETWORK", { outcomeUnknown: true });
    }
    proxy.replies = onlyOnce(drop);
    assert.equal(await sdk.get("n"), writes.length);
  });

  await step("shares the sync token, but no middleware", async () => {
    await sdk.set("k", "v");
    assert(client.readYourWritesSyncToken);
    assert.equal(sdk.readYourWritesSyncToken, client.readYourWritesSyncToken);
    sdk.readYourWritesSyncToken = "abc";
    new Redis(client.requester).use(() => assert.fail("another SDK's middleware ran"));
    await sdk.ping();
    assert.equal(sent.at(-1)!.headers.get("upstash-sync-token"), "abc");
  });

  await step("subscribe and psubscribe", async () => {
    const [plain, pattern] = [sdk.subscribe("news"), sdk.psubscribe("n*")];
    const errors: unknown[] = [];
    plain.on("error", (error) => errors.push(error));
    const messages = Promise.all([
      new Promise((resolve) => plain.on("message", resolve)),
      new Promise((resolve) => pattern.on("pmessage", resolve)),
    ]);
    await Promise.all([
      new Promise((resolve) => plain.on("subscribe", resolve)),
      new Promise((resolve) => pattern.on("psubscribe", resolve)),
    ]);
    assert.equal(await sdk.publish("news", '{\n  "a": 1\n}'), 2);
    assert.deepEqual(await messages, [
      { channel: "news", message: { a: 1 } },
      { pattern: "n*", channel: "news", message: { a: 1 } },
    ]);
    await Promise.all([plain.unsubscribe(["news"]), pattern.unsubscribe()]);
    await eventually(async () => await direct.publish("news", "anyone?") === 0);
    assert.deepEqual(errors, []);
  });

  await step("a lost subscription is an error event", async () => {
    const subscriber = sdk.subscribe("news");
    const lost = new Promise((resolve) => subscriber.on("error", resolve));
    await new Promise((resolve) => subscriber.on("subscribe", resolve));
    await proxy.dropAll();
    const error = await lost;
    assert(error instanceof UpstashRedisError && error.code === "NETWORK");
  });
});
