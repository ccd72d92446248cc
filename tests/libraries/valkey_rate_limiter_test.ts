import assert from "node:assert/strict";
import { RateLimiterMemory, RateLimiterRedis, RateLimiterRes } from "rate-limiter-flexible";
import { OutcomeUnknownError } from "../../valkey/mod.ts";
import { IMPATIENT, startProxied, until } from "../support/valkey.ts";

Deno.test("rate-limiter-flexible", async (t) => {
  await using setup = await startProxied({ ...IMPATIENT, enableOfflineQueue: false });
  const { valkey } = setup;
  const options = { storeClient: valkey, points: 5, duration: 600 };
  const limiter = new RateLimiterRedis(options);
  const reconnected = () => until(() => valkey.status === "ready");

  await t.step("lets through as many concurrent calls as it has points", async () => {
    const calls = await Promise.allSettled(Array.from({ length: 8 }, () => limiter.consume("ada")));
    const refusals = calls.filter((call) => call.status === "rejected");
    assert.deepEqual(refusals.map(({ reason }) => reason instanceof RateLimiterRes), [
      true,
      true,
      true,
    ]);
    assert.equal((await limiter.reward("ada", 4)).consumedPoints, 4);
    await limiter.block("ada", 600);
    await assert.rejects(limiter.consume("ada"), RateLimiterRes);
    assert.ok(await limiter.delete("ada"));
    assert.equal(await limiter.get("ada"), null);
  });

  await t.step("charges once for a call whose reply is lost", async () => {
    setup.loseNextReply();
    await assert.rejects(limiter.consume("grace"), OutcomeUnknownError);
    await reconnected();
    assert.equal((await limiter.consume("grace")).consumedPoints, 2);
  });

  await t.step("falls back on its insurance during an outage", async () => {
    const insuranceLimiter = new RateLimiterMemory({ points: 1, duration: 0 });
    const insured = new RateLimiterRedis({ ...options, insuranceLimiter });
    await setup.goOffline();
    assert.equal((await insured.consume("grace")).remainingPoints, 0);
    await setup.proxy.start();
    await reconnected();
    assert.equal((await insured.consume("grace")).consumedPoints, 3);
  });
});
