import assert from "node:assert/strict";
import { startUpstash, startValkey, startValkeyCluster } from "../../../fixtures/mod.ts";
import { UpstashRedis } from "../../../upstash/mod.ts";
import { Valkey } from "../../../valkey/mod.ts";
import { type ExportedSpan, Kind, startCollector } from "../../support/collector.ts";

const outcomes = (spans: ExportedSpan[]) =>
  spans.map(({ name, attributes }) => `${name} ${attributes["error.type"] ?? ""}`.trim());

Deno.test("each command of a Valkey client is a span, and a reconnect is counted", async () => {
  await using server = await startValkey();
  await using servers = await startValkeyCluster();
  await using collector = startCollector();
  await collector.run(async ({ request, until }, { url, nodes }) => {
    const { Valkey } = await import("@scope/kvkit/valkey");
    const { openKv } = await import("@scope/kvkit/kv");
    await using single = new Valkey(`${url}/2`);
    await using cluster = new Valkey.Cluster(nodes);
    for (const [name, client] of Object.entries({ single, cluster })) {
      await request(name, async () => {
        await client.set("PLANTED", "PLANTED value");
        await assert.rejects(client.lpush("PLANTED", "x"));
        await assert.rejects(client.eval("return redis.error_reply(ARGV[1])", 0, "PLANTED x"));
        await assert.rejects(client.call("AUTH PLANTED"));
        await client.multi().get("PLANTED").exec();
        await client.multiSet([["PLANTED 1", "a"], ["PLANTED 2", "b"]]);
        using kv = await openKv(client, { telemetry: false });
        await kv.set(["users", 1], 1);
        for await (const _ of kv.watch([["users", 1]])) break;
      });
      await Promise.all([1, 2].map((n) => request(`${name} ${n}`, () => client.get("PLANTED"))));
    }
    await request("node", () => cluster.nodes("master")[0].dbsize());

    await using quiet = new Valkey(url, { telemetry: false });
    await using quietCluster = new Valkey.Cluster(nodes, { telemetry: false });
    await Promise.all([
      quiet.multiGet(["a"]),
      quietCluster.get("a"),
      quietCluster.nodes()[0]?.ping(),
    ]);
    await quiet.call("CLIENT", "KILL", "TYPE", "normal");
    await until(() => single.status !== "ready");
    await until(() => single.status === "ready");
    for (const node of quietCluster.nodes("master")) {
      await node.call("CLIENT", "KILL", "TYPE", "normal");
    }
    await request("after", () => until(() => cluster.get("PLANTED").catch(() => {})));
  }, { url: server.url, nodes: servers.nodes });

  for (const name of ["single", "cluster"]) {
    const spans = collector.childrenOf(name);
    assert.deepEqual(outcomes(spans), [
      ...["SET", "LPUSH WRONGTYPE", "EVAL ReplyError", "COMMAND ERR"],
      ...["MULTI", "GET", "EXEC", "multiSet"],
    ]);
    assert.deepEqual([spans[0].kind, spans[1].failed], [Kind.client, true]);
    assert.deepEqual(spans[0].attributes, {
      "db.system.name": "redis",
      "db.operation.name": "SET",
      "db.namespace": name === "single" ? "2" : "0",
      ...name === "single" && { "server.address": "127.0.0.1", "server.port": server.port },
    });
    assert.equal(spans.at(-1)!.attributes["kvkit.key.count"], 2);
    for (const n of [1, 2]) {
      assert.deepEqual(outcomes(collector.childrenOf(`${name} ${n}`)), ["GET"]);
    }
  }
  assert.deepEqual(outcomes(collector.childrenOf("node")), ["DBSIZE"]);
  assert.equal(
    collector.spans().filter(({ scope }) => scope !== "test").length,
    2 * 10 + 1 + collector.childrenOf("after").length,
  );
  assert.equal(collector.total("db.client.operation.duration", { "db.operation.name": "SET" }), 2);
  const reconnects = (database: string) =>
    collector.total("kvkit.events", { "kvkit.event": "RECONNECT", "db.namespace": database });
  assert.equal(reconnects("2"), 1);
  assert(reconnects("0") >= 1);
});

Deno.test("each command of an Upstash client is a span, and no fetch is", async () => {
  await using upstash = await startUpstash();
  await using collector = startCollector();
  await collector.run(async ({ request }, { url, token }) => {
    const { UpstashRedis } = await import("@scope/kvkit/upstash");
    const options = { baseURL: url, auth: { type: "BEARER", token } } as const;
    const redis = new UpstashRedis(options);
    const quiet = new UpstashRedis({ ...options, telemetry: false });
    for (const [name, client] of Object.entries({ redis, quiet })) {
      await request(name, async () => {
        await client.setBytes("PLANTED", new Uint8Array([255]), { ex: 60 });
        await assert.rejects(client.lpush("PLANTED", "x"));
        await client.pipeline([["GET", "PLANTED 1"], ["DEL", "PLANTED 2"]]);
        await client.transaction([["INCR", "PLANTED 3"]]);
        await client.multiSet([["PLANTED 4", "PLANTED"]]);
        await using news = client.subscribe("PLANTED");
        await news.ready;
      });
    }
    await Promise.all([1, 2].map((n) => request(`shared ${n}`, () => redis.get("PLANTED 1"))));

    const witnessed = new UpstashRedis({
      ...options,
      witness: ({ name }, send) => request(name, send),
    });
    await request("witnessed", () => witnessed.get("PLANTED 1"));
    const lost = new UpstashRedis({
      ...options,
      fetch: (...call) =>
        fetch(...call).then((reply) => reply.text()).then(() =>
          Promise.reject(new TypeError("PLANTED"))
        ),
    });
    await request("lost", () => assert.rejects(lost.incr("PLANTED 3")));
    // The app's own are still exported.
    await request("own", async () => await (await fetch(`${url}/own`)).text());
  }, { url: upstash.url, token: upstash.token });

  const of = (request: string) => outcomes(collector.childrenOf(request));
  assert.deepEqual(of("redis"), [
    "SET",
    "LPUSH WRONGTYPE",
    "PIPELINE",
    "MULTI",
    "multiSet",
    "SUBSCRIBE",
  ]);
  assert.equal(collector.childrenOf("redis")[2].attributes["db.operation.batch.size"], 2);
  assert.deepEqual(
    ["quiet", "shared 1", "shared 2", "witnessed", "upstash.GET", "lost"].map(of),
    [[], ["GET"], ["GET"], ["GET"], [], ["INCR NETWORK"]],
  );
  assert.deepEqual(
    collector.spans().flatMap(({ attributes }) => attributes["url.path"] ?? []),
    ["/own"],
  );
  assert.equal(collector.total("kvkit.events", { "kvkit.event": "OUTCOME_UNKNOWN" }), 1);
});

Deno.test("telemetry must be true or false", () => {
  const telemetry = "no" as never;
  assert.throws(() => new Valkey({ telemetry, lazyConnect: true }), /telemetry must be/);
  const auth = { type: "BEARER", token: "t" } as const;
  assert.throws(
    () => new UpstashRedis({ baseURL: "http://127.0.0.1:1", auth, telemetry }),
    /telemetry must be/,
  );
});
