// Behaviour of iovalkey's that programs lean on, and that kvkit's hooks could easily lose.
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { startValkeyServer } from "../../fixtures/valkey/server.ts";
import { startValkey } from "../../fixtures/valkey/start_valkey.ts";
import { startValkeyCluster } from "../../fixtures/valkey/start_valkey_cluster.ts";
import { Redis, type RedisOptions, ReplyError, Valkey } from "../../valkey/mod.ts";
import { pass, startFaultProxy, swallow } from "../support/fault_proxy.ts";
import { failure, next, startProxied, until } from "../support/valkey.ts";

// On Deno 2.5, node:tls itself keeps the resource of a socket that is closed in mid-handshake.
const sanitizeResources = !Deno.version.deno.startsWith("2.5.");
Deno.test(
  "maxRetriesPerRequest: null waits through connect timeouts",
  { sanitizeResources },
  async () => {
    await using setup = await startProxied();
    const { proxy } = setup;
    const patient = { maxRetriesPerRequest: null, retryStrategy: () => 1, lazyConnect: true };
    // An unanswered TLS greeting runs into connectTimeout, and an unanswered INFO into socketTimeout.
    for (const limit of [{ tls: {}, connectTimeout: 50 }, { socketTimeout: 50 }]) {
      await using valkey = setup.valkey.duplicate({ ...patient, ...limit });
      let timeouts = 0;
      valkey.on("error", ({ code }: NodeJS.ErrnoException) => code === "ETIMEDOUT" && timeouts++);
      proxy.requests = swallow;
      const reply = valkey.ping();
      await until(() => timeouts >= 2);
      await next(valkey, "reconnecting");
      Object.assign(valkey.options, { tls: undefined, connectTimeout: 0, socketTimeout: 0 });
      proxy.requests = pass;
      assert.equal(await reply, "PONG");
    }
  },
);

Deno.test("with enableOfflineQueue: false, a connect handler may select", async () => {
  await using server = await startValkey();
  await using valkey = new Valkey(server.url, { enableOfflineQueue: false });
  const [selected, refused] = await new Promise<[Promise<"OK">, Promise<Error>]>((resolve) =>
    valkey.once("connect", () => resolve([valkey.select(2), failure(valkey.get("key"))]))
  );
  assert.equal(await selected, "OK");
  assert.match(
    (await refused).message,
    /^Stream isn't writeable and enableOfflineQueue options is false/,
  );
  assert.match(await valkey.client("INFO"), / db=2 /);
});

Deno.test("iovalkey's named exports work", async () => {
  await using server = await startValkey();
  const options: RedisOptions = { host: "127.0.0.1", port: server.port };
  await using redis: Redis = new Redis(options);
  await assert.rejects(
    redis.sendCommand(new Valkey.Command("nosuch")) as Promise<unknown>,
    ReplyError,
  );
});

Deno.test("quitBuffer gives a Buffer, connected or not", async () => {
  await using server = await startValkey();
  for (const connects of [false, true]) {
    await using valkey = server.client.duplicate();
    if (connects) await valkey.connect();
    assert.deepEqual(await Reflect.get(valkey, "quitBuffer").call(valkey), Buffer.from("OK"));
  }
});

Deno.test("showFriendlyErrorStack starts at the caller", async () => {
  await using server = await startValkey();
  await using valkey = new Valkey(server.url, { showFriendlyErrorStack: true });
  valkey.defineCommand("fails", { numberOfKeys: 0, lua: "return redis.error_reply('no')" });
  const calls = [
    valkey.select(99),
    valkey.call("nosuch"),
    Reflect.get(valkey, "fails").call(valkey),
  ];
  for (const { stack } of await Promise.all(calls.map(failure))) {
    assert.ok(stack!.split("\n")[1].includes(import.meta.url), stack);
  }
});

Deno.test("sentinelRetryStrategy: null ends the search after one round", async () => {
  await using setup = await startProxied();
  await setup.goOffline();
  const sentinels = [{ host: "127.0.0.1", port: setup.proxy.port }];
  await using valkey = new Valkey({
    name: "main",
    sentinels,
    sentinelRetryStrategy: null as never,
  });
  await assert.rejects(valkey.ping(), /All sentinels are unreachable and retry is disabled/);
  assert.equal(valkey.status, "end");
});

Deno.test("failoverSubscribed fires though one sentinel answers badly", async () => {
  await using master = await startValkey();
  const config = [`sentinel monitor main 127.0.0.1 ${master.port} 1`];
  await using sentinel = await startValkeyServer({ mode: "sentinel", config });
  await using bad = await startFaultProxy(sentinel.port);
  bad.replies = (_chunk, link) => link.forward("nonsense\r\n");
  const sentinels = [sentinel, bad].map(({ port }) => ({ host: "127.0.0.1", port }));
  await using valkey = new Valkey({ name: "main", sentinels, failoverDetector: true });
  await next(valkey, "failoverSubscribed");
  assert.equal(bad.connections, 1);
});

Deno.test("a cluster", async (t) => {
  await using servers = await startValkeyCluster({ config: ['rename-command QUIT ""'] });

  await t.step("that is lazy may have no nodes, until it connects", async () => {
    await using template = new Valkey.Cluster([], {
      lazyConnect: true,
      clusterRetryStrategy: () => null,
    });
    await using cluster = template.duplicate(servers.nodes);
    assert.equal(await cluster.ping(), "PONG");
    await assert.rejects(template.ping(), /should contain at least one node/);
  });

  await t.step("rejects with iovalkey's words when it is closed", async () => {
    await using cluster = servers.client.duplicate();
    await cluster.connect();
    // Two of the three nodes are still connecting.
    const errors = ["a", "b", "c"].map((key) => failure(cluster.blpop(key, 0)));
    cluster.disconnect();
    for (const error of errors) assert.equal((await error).message, "Connection is closed.");
  });

  await t.step("passes on a node's refusal to quit, and closes", async () => {
    const cluster = servers.client;
    await cluster.get("key");
    const ended = next(cluster, "end");
    await assert.rejects(cluster.quit(), /unknown command/);
    await ended;
  });
});
