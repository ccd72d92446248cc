import assert from "node:assert/strict";
import { Valkey } from "../../valkey/mod.ts";
import { startValkey } from "../../fixtures/valkey/start_valkey.ts";
import { startValkeyCluster } from "../../fixtures/valkey/start_valkey_cluster.ts";
import { startValkeyServer } from "../../fixtures/valkey/server.ts";
import { swallow } from "../support/fault_proxy.ts";
import {
  failure,
  IMPATIENT,
  incrementDurably,
  next,
  startCounters,
  startProxied,
  until,
} from "../support/valkey.ts";

Deno.test("counters stay within their bounds across server restarts", async () => {
  await using server = await startValkey({ persistent: true });
  const valkey = server.client;
  await using counters = startCounters(
    ["plain", "transaction"],
    (key) => key === "plain" ? valkey.incr(key) : valkey.multi().incr(key).exec(),
  );
  for (let round = 0; round < 3; round++) {
    await counters.advance();
    await server.restart();
  }
  await counters.advance();
  await counters.verify(valkey);
});

Deno.test("counters stay within their bounds across a cluster failover", async () => {
  await using fixture = await startValkeyCluster({ replicas: 1 });
  const { client, servers } = fixture;
  await using replica = new Valkey(servers[3].url);
  await using readers = new Valkey.Cluster(fixture.nodes, { scaleReads: "slave" });
  await using counters = startCounters(["a", "b", "c"], (key) => incrementDurably(client, key));
  await counters.advance();
  assert.ok(Number(await readers.get("b")) > 0);

  await servers[0].stop();
  await next(client, "node error");
  const issuedInOutage = client.incr("{b}late");
  await replica.cluster("FAILOVER", "TAKEOVER");
  assert.equal(await issuedInOutage, 1);
  // The old master returns as a replica, so WAIT is satisfied again.
  await servers[0].restart();
  await counters.advance();
  await counters.verify(client);
  assert.match(await replica.info("replication"), /role:master/);
});

Deno.test("counters stay within their bounds across a sentinel failover", async () => {
  const config = ["repl-ping-replica-period 1"];
  await using master = await startValkey({ config });
  await using replica = await startValkey({ config: [`replicaof 127.0.0.1 ${master.port}`] });
  await until(async () => (await master.client.info("replication")).includes("state=online"));
  await using sentinel = await startValkeyServer({
    mode: "sentinel",
    config: [`sentinel monitor main 127.0.0.1 ${master.port} 1`],
  });
  await using admin = new Valkey(sentinel.url);
  await using valkey = new Valkey({
    name: "main",
    sentinels: [{ host: "127.0.0.1", port: sentinel.port }],
    failoverDetector: true,
    maxRetriesPerRequest: null,
  });
  await using counters = startCounters(["a", "b"], (key) => incrementDurably(valkey, key));
  await counters.advance();
  await until(async () => {
    const [known] = await admin.call("sentinel", "replicas", "main") as string[][];
    return known?.[known.indexOf("master-link-status") + 1] === "ok";
  });

  await master.stop();
  await until(() => admin.call("sentinel", "failover", "main").catch(() => false));
  await until(async () => (await replica.client.info("replication")).includes("role:master"));
  await until(() => valkey.status === "ready" && valkey.stream.remotePort === replica.port);
  // A new replica, so that WAIT is satisfied again.
  await using _next = await startValkeyServer({ config: [`replicaof 127.0.0.1 ${replica.port}`] });
  await counters.advance();
  await counters.verify(valkey);
});

Deno.test("sentinels that are dead or silent end in an error, and the client closes", async () => {
  await using setup = await startProxied();
  const { proxy } = setup;
  const options = { name: "main", sentinels: [{ host: "127.0.0.1", port: proxy.port }] };
  const rejectsWith = async (cause: string, socketTimeout?: number) => {
    await using valkey = new Valkey({ ...options, ...IMPATIENT, socketTimeout });
    const { message } = await failure(valkey.incr("n"));
    assert.match(message, new RegExp(`main .*127.0.0.1:${proxy.port}: .*${cause}`));
  };
  proxy.requests = swallow;
  await rejectsWith("sent nothing", 40);
  {
    const asked = new Promise((resolve) => proxy.requests = (chunk) => resolve(chunk));
    await using _searching = new Valkey({ ...options, disconnectTimeout: 10 });
    await asked;
  }
  await setup.goOffline();
  await rejectsWith("ECONNREFUSED");
});
