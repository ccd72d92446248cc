import assert from "node:assert/strict";
import { Analytics, Ratelimit } from "@upstash/ratelimit";
import { Redis } from "@upstash/redis";
import { startUpstash } from "../../fixtures/upstash/start_upstash.ts";
import { drop, onlyOnce } from "../support/fault_proxy.ts";
import { failure, upstashBehindProxy } from "../support/upstash.ts";
import { CommonJsRedis } from "../support/upstash_sdk.ts";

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
  const redis = new Redis(upstash.client.requester);
  const clients = {
    "the requester": redis,
    "the client itself": upstash.client,
    "the SDK's own transport": new Redis({ url: upstash.url, token: upstash.token }),
  };

  for (const [client, redis] of Object.entries(clients)) {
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

    await t.step(`dynamic limits through ${client}`, async () => {
      const limiter = ALGORITHMS.fixedWindow;
      const options = { limiter, prefix: client, dynamicLimits: true, ...EXACT };
      const ratelimit = new Ratelimit({ redis, ...options });
      await ratelimit.setDynamicLimit({ limit: 9 });
      assert.deepEqual(await ratelimit.getDynamicLimit(), { dynamicLimit: 9 });
      assert.equal((await ratelimit.limit("cy")).remaining, 8);
    });
  }

  await t.step("analytics give the right numbers", async () => {
    const options = { limiter: ALGORITHMS.fixedWindow, prefix: "counted", ...EXACT };
    const ratelimit = new Ratelimit({ redis, analytics: true, ...options });
    for (const name of [...Array(5).fill("ada"), "bob"]) {
      await (await ratelimit.limit(name)).pending;
    }
    const analytics = new Analytics({
      redis: new CommonJsRedis(upstash.client.requester),
      prefix: "counted",
    });
    assert.deepEqual(await analytics.getUsage(), {
      ada: { success: 3, blocked: 2 },
      bob: { success: 1, blocked: 0 },
    });
    // Two hours, in case this one has just begun.
    const hours = await analytics.getUsageOverTime(2, "identifier");
    const calls = hours.map(({ identifier }) => identifier?.ada ?? 0);
    assert.equal(calls[0] + calls[1], 5);
  });

  await t.step("enableProtection fills its deny list with a transaction", async () => {
    // The library would download its list of addresses.
    const realFetch = globalThis.fetch;
    globalThis.fetch = (url, init) =>
      String(url).startsWith(upstash.url)
        ? realFetch(url, init)
        : Promise.resolve(new Response("192.0.2.1\n192.0.2.2\n"));
    try {
      const options = { limiter: ALGORITHMS.fixedWindow, prefix: "guarded", ...EXACT };
      const ratelimit = new Ratelimit({ redis, enableProtection: true, ...options });
      const first = await ratelimit.limit("ada", { ip: "192.0.2.9" });
      await first.pending;
      assert(first.success);
      const { success, reason, deniedValue } = await ratelimit.limit("ada", { ip: "192.0.2.2" });
      assert.deepEqual([success, reason, deniedValue], [false, "denyList", "192.0.2.2"]);
    } finally {
      globalThis.fetch = realFetch;
    }
  });
});

Deno.test("@upstash/ratelimit takes one token when the connection drops", async () => {
  await using upstash = await upstashBehindProxy();
  const redis = new Redis(upstash.client.requester);
  const ratelimit = new Ratelimit({ redis, limiter: ALGORITHMS.fixedWindow, ...EXACT });
  assert.equal((await ratelimit.limit("ada")).remaining, 2);
  upstash.proxy.replies = onlyOnce(drop);
  await failure(ratelimit.limit("ada"), "NETWORK", { outcomeUnknown: true });
  const { success, remaining } = await ratelimit.limit("ada");
  assert.deepEqual([success, remaining], [true, 0]);
});
