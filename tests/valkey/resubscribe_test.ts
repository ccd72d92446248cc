import assert from "node:assert/strict";
import { startValkey } from "../../fixtures/valkey/start_valkey.ts";
import { startValkeyCluster } from "../../fixtures/valkey/start_valkey_cluster.ts";
import { SlowConsumerError, Valkey } from "../../valkey/mod.ts";
import { onlyOnce } from "../support/fault_proxy.ts";
import { failure, IMPATIENT, next, startProxied, until } from "../support/valkey.ts";

for (const commandTimeout of [undefined, 500]) {
  const hazard = commandTimeout ? "a timeout" : "a long outage";
  Deno.test(`subscriptions outlive ${hazard} that comes as they are renewed`, async () => {
    await using setup = await startProxied({ ...IMPATIENT, commandTimeout });
    const { valkey, proxy, admin } = setup;
    await valkey.subscribe("news");
    await valkey.psubscribe("n*");
    const renewing = Promise.withResolvers();
    proxy.requests = onlyOnce(renewing.resolve, (chunk) => chunk.includes("subscribe"));
    await proxy.dropAll();
    await renewing.promise;
    if (!commandTimeout) {
      await setup.goOffline();
      await failure(valkey.ping());
      await proxy.start();
    }
    await until(async () => await admin.publish("news", "a") === 2);
  });
}

const READER = ["acl", "SETUSER", "reader", "on", ">secret", "+@all"] as const;
const LOGIN = { username: "reader", password: "secret" };
const SMALL_BUFFER = ["client-output-buffer-limit pubsub 64kb 0 0"];

Deno.test("a refusal to subscribe again is an error event, and ends `messages`", async () => {
  await using server = await startValkey();
  await server.client.call(...READER, "allchannels");
  await using valkey = new Valkey({ port: server.port, ...LOGIN });
  await using news = valkey.messages("news");
  await Promise.all([news.ready, valkey.subscribe("news")]);
  const errors: Error[] = [];
  valkey.on("error", (error) => errors.push(error));
  await server.client.call(...READER, "resetchannels");
  await assert.rejects(news.next(), /NOPERM/);
  await until(() => errors.some(({ message }) => message.startsWith("NOPERM")));
});

Deno.test("`messages` throws when the server drops it for its backlog, and only then", async () => {
  await using server = await startValkey({ config: SMALL_BUFFER });
  const valkey = server.client;
  await using news = valkey.messages("news");
  await news.ready;
  await valkey.call("client", "KILL", "TYPE", "pubsub");
  await until(async () => await valkey.publish("news", "first") === 1);
  assert.equal((await news.next()).value?.message, "first");
  await valkey.publish("news", "x".repeat(1_000_000));
  await assert.rejects(news.next(), SlowConsumerError);
});

Deno.test("`messages` on a cluster throws in both cases too", async () => {
  await using servers = await startValkeyCluster({ config: SMALL_BUFFER });
  await using admins = new AsyncDisposableStack();
  const nodes = servers.servers.map(({ url }) => admins.use(new Valkey(url)));
  const allow = (rule: string) => Promise.all(nodes.map((node) => node.call(...READER, rule)));
  await allow("allchannels");
  await using cluster = new Valkey.Cluster(servers.nodes, { redisOptions: LOGIN });
  await next(cluster, "ready");

  await using dropped = cluster.messages("news");
  await dropped.ready;
  await cluster.publish("news", "x".repeat(1_000_000));
  await assert.rejects(dropped.next(), SlowConsumerError);

  await using refused = cluster.messages("news");
  await refused.ready;
  await allow("resetchannels");
  await assert.rejects(refused.next(), /NOPERM/);
});
