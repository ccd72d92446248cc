import assert from "node:assert/strict";
import { UpstashRedisAdapter } from "@auth/upstash-redis-adapter";
import { Redis } from "@upstash/redis";
import { drop, onlyOnce } from "../support/fault_proxy.ts";
import { failure, upstashBehindProxy } from "../support/upstash.ts";

const EXPIRES = new Date("2100-01-01T00:00:00Z");

Deno.test("@auth/upstash-redis-adapter", async (t) => {
  await using upstash = await upstashBehindProxy();
  const { direct, proxy } = upstash;
  const adapter = UpstashRedisAdapter(new Redis(upstash.client.requester));
  const email = "ada@example.com";
  let user = await adapter.createUser!({ id: "", name: "Ada", email, emailVerified: null });
  const session = { sessionToken: "s", userId: user.id, expires: EXPIRES };

  await t.step("an updated user is stored whole", async () => {
    const expected = { ...user, emailVerified: EXPIRES };
    user = await adapter.updateUser!({ id: user.id, emailVerified: EXPIRES });
    assert.deepEqual(await adapter.getUserByEmail!(email), expected);
    assert.deepEqual(await direct.getJson(`user:${user.id}`), JSON.parse(JSON.stringify(expected)));
  });

  await t.step("accounts, sessions and tokens", async () => {
    const account = { provider: "github", providerAccountId: "7" };
    await adapter.linkAccount!({ ...account, type: "oauth", userId: user.id });
    assert.deepEqual(await adapter.getUserByAccount!(account), user);
    await adapter.unlinkAccount!(account);
    assert.equal(await adapter.getUserByAccount!(account), null);

    await adapter.createSession!(session);
    assert.deepEqual(await adapter.getSessionAndUser!("s"), { session, user });

    const token = { identifier: email, token: "t", expires: EXPIRES };
    await adapter.createVerificationToken!(token);
    assert.deepEqual(await adapter.useVerificationToken!(token), token);
    assert.equal(await adapter.useVerificationToken!(token), null);
  });

  await t.step("through a dropped connection", async () => {
    proxy.replies = onlyOnce(drop);
    assert.deepEqual(await adapter.getSessionAndUser!("s"), { session, user });
    proxy.replies = onlyOnce(drop);
    const signOut = Promise.resolve(adapter.deleteSession!("s"));
    await failure(signOut, "NETWORK", { outcomeUnknown: true });
    assert.equal(await adapter.getSessionAndUser!("s"), null);
  });

  await t.step("deleting the user leaves nothing", async () => {
    await adapter.deleteUser!(user.id);
    assert.deepEqual(await direct.keys("*"), []);
  });

  await t.step("nor for one who never had an account or session", async () => {
    const { id } = await adapter.createUser!({ id: "", email, emailVerified: null });
    await adapter.deleteUser!(id);
    assert.deepEqual(await direct.keys("*"), []);
  });
});
