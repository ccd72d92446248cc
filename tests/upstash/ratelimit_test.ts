import assert from "node:assert/strict";
import { Ratelimit } from "@upstash/ratelimit";
import { Redis } from "@upstash/redis";
import { startUpstash } from "../../fixtures/upstash/start_upstash.ts";

// Windows are aligned to the clock; this one is too long for a test to cross its end.
const WINDOW = "36500 d";
const ALGORITHMS = {
  fixedWindow: Ratelimit.fixedWindow(3, WINDOW),
  slidingWindow: Ratelimit.slidingWindow(3, WINDOW),
  tokenBucket: Ratelimit.tokenBucket(1, WINDOW, 3),
};
// With the default of 5 s, the limiter lets a request pass when the machine is slow.
const EXACT = { timeout: 0, ephemeralCache: false } as const;

Deno.test("@upstash/ratelimit", async (t) => {
  await using upstash = await startUpstash();
  const official = new Redis({ url: upstash.url, token: upstash.token });

  for (
    const [client, redis] of [["UpstashRedis", upstash.client], ["the SDK", official]] as const
  ) {
    for (const [algorithm, limiter] of Object.entries(ALGORITHMS)) {
      await t.step(`${algorithm} through ${client}`, async () => {
        await Promise.all([upstash.client.flushdb(), upstash.client.scriptFlush()]);
        const ratelimit = new Ratelimit({ redis, limiter, ...EXACT });
        assert.equal((await ratelimit.limit("ada")).remaining, 2);
        const burst = await Promise.all([1, 2, 3, 4].map(() => ratelimit.limit("ada")));
        assert.equal(burst.filter(({ success }) => success).length, 2);
        assert.equal((await ratelimit.getRemaining("ada")).remaining, 0);
        assert((await ratelimit.limit("bob")).success);
        await ratelimit.resetUsedTokens("ada");
        assert((await ratelimit.limit("ada")).success);
      });
    }
  }

  await t.step("dynamic limits, and recording analytics", async () => {
    const ratelimit = new Ratelimit({
      redis: upstash.client,
      limiter: ALGORITHMS.fixedWindow,
      dynamicLimits: true,
      analytics: true,
      ...EXACT,
    });
    await ratelimit.setDynamicLimit({ limit: 9 });
    assert.deepEqual(await ratelimit.getDynamicLimit(), { dynamicLimit: 9 });
    const { remaining, pending } = await ratelimit.limit("cy");
    await pending;
    assert.equal(remaining, 8);
    assert.equal((await upstash.client.keys("*:events:*")).length, 1);
  });
});
