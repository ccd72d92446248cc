import assert from "node:assert/strict";
import { Lock } from "@upstash/lock";
import { drop, onlyOnce } from "../support/fault_proxy.ts";
import { failure, upstashBehindProxy } from "../support/upstash.ts";
import { CommonJsRedis } from "../support/upstash_sdk.ts";

Deno.test("@upstash/lock", async (t) => {
  await using upstash = await upstashBehindProxy();
  const { direct, proxy } = upstash;
  const redis = new CommonJsRedis(upstash.client.requester);
  const lockOn = (id: string) =>
    new Lock({ id, redis, lease: 1_000_000, retry: { attempts: 1, delay: 0 } });

  await t.step("has one holder at a time", async () => {
    const locks = [1, 2, 3, 4].map(() => lockOn("job"));
    const acquired = await Promise.all(locks.map((lock) => lock.acquire()));
    assert.deepEqual(acquired, [true, false, false, false]);
    const [holder, other] = locks;
    assert.deepEqual([await holder.getStatus(), await other.getStatus()], ["ACQUIRED", "FREE"]);
    assert.deepEqual([await other.release(), await holder.release()], [false, true]);
    assert(await other.acquire());
  });

  await t.step("is extended once when the connection drops", async () => {
    const lock = lockOn("long job");
    assert(await lock.acquire());
    proxy.replies = onlyOnce(drop);
    await failure(lock.extend(1_000_000), "NETWORK", { outcomeUnknown: true });
    assert.equal(Math.round(await direct.ttl("long job") / 1000), 2);
    proxy.replies = onlyOnce(drop);
    assert.equal(await lock.getStatus(), "ACQUIRED");
    assert(await lock.release());
  });

  await t.step("does not pass off its own lost acquire as another's lock", async () => {
    proxy.replies = onlyOnce(drop);
    await failure(lockOn("lost").acquire({ uuid: "mine" }), "NETWORK", { outcomeUnknown: true });
    assert.equal(await direct.get("lost"), "mine");
  });
});
