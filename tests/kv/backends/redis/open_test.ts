// What a server must be for a database to be opened and written, and what opening asks of it.
import assert from "node:assert/strict";
import { openKv, UpstashRedis, Valkey } from "@scope/kvkit";
import { startUpstash, startValkey, startValkeyCluster } from "@scope/kvkit/fixtures";
import { countAll, exportEntries, multiSet } from "@scope/kvkit/kv";
import { startValkeyServer } from "../../../../fixtures/valkey/server.ts";
import { startFaultProxy } from "../../../support/fault_proxy.ts";
import { listed, numbered } from "../../../support/kv.ts";
import { startReplicated } from "../../../support/replicated.ts";
import { declaredKeys } from "../../../support/upstash.ts";
import { until } from "../../../support/valkey.ts";
import { open } from "./clients.ts";

const NO_LOG = ["appendonly no"];
const NOT_DURABLE = { code: "NOT_DURABLE", message: /Set appendonly to yes.*durability: "none"/ };

Deno.test("a server with neither a log nor a replica is read, and not written", async () => {
  await using server = await startValkey({ config: ["appendonly no", "save 3600 1"] });
  await assert.rejects(open(server.client), NOT_DURABLE);
  assert.equal(await server.client.dbsize(), 0);
  {
    using scratch = await openKv(`${server.url}?durability=none`);
    await scratch.set(["a"], 1);
  }
  await using kv = await open(server.client);
  await assert.rejects(kv.set(["b"], 2), NOT_DURABLE);
  await assert.rejects(kv.enqueue("job"), NOT_DURABLE);
  await assert.rejects(multiSet(numbered(3), { kv }), { applied: 0, unknown: 0 });
  assert.deepEqual(await listed(kv), [[["a"], 1]]);
  assert.match(await new Response(exportEntries({ prefix: [] }, { kv })).text(), /"a"/);

  await server.client.config("SET", "appendonly", "yes");
  await kv.set(["b"], 2);
  assert.equal(await countAll({ kv }), 2);
});

Deno.test("so is a cluster's node, a primary under sentinels, and a server that may evict", async () => {
  await using cluster = await startValkeyCluster({ config: NO_LOG });
  await assert.rejects(open(cluster.client), NOT_DURABLE);

  await using alone = await startValkey({ config: NO_LOG });
  const config = [`sentinel monitor main 127.0.0.1 ${alone.port} 1`];
  await using sentinel = await startValkeyServer({ mode: "sentinel", config });
  await assert.rejects(openKv(`${sentinel.url}?master=main`), NOT_DURABLE);

  await using cache = await startValkey({ config: ["maxmemory-policy allkeys-lru"] });
  using scratch = await openKv(cache.client, { durability: "none" });
  await scratch.set(["a"], 1);
  await using kv = await open(cache.client);
  await assert.rejects(kv.delete(["a"]), { code: "EVICTING_SERVER", message: /durability/ });
  assert.deepEqual(await listed(kv), [[["a"], 1]]);
});

Deno.test("a replica will do in the place of a log, and a host may hide its facts or lack WAIT", async () => {
  for (const config of [[], ['rename-command WAIT ""']]) {
    await using group = await startReplicated({ config: [...NO_LOG, ...config] });
    using kv = await openKv(group.address);
    assert.ok((await kv.set(["a"], 1)).ok);
  }
  await using hidden = await startValkey({ config: [...NO_LOG, 'rename-command INFO ""'] });
  await using kv = await open(hidden.client);
  assert.ok((await kv.set(["a"], 1)).ok);
});

Deno.test("a login that only the client's own connection has does not end the waiting", async () => {
  await using group = await startReplicated({ config: ["user app on >pw ~* &* +@all"] });
  await using client = new Valkey(group.address);
  await client.auth("app", "pw");
  await using kv = await open(client);
  await client.acl("SETUSER", "default", "-wait");
  let isAcknowledged = false;
  const commit = kv.set(["a"], 1).then(() => isAcknowledged = true);
  await until(async () => /wait:.*rejected_calls=[3-9]/.test(await client.info("commandstats")));
  assert.equal(isAcknowledged, false);
  await client.acl("SETUSER", "default", "+wait");
  await commit;
});

Deno.test("a user who may only read opens a database, and is told of one that is missing", async () => {
  const config = ["user reader on >pw ~* &* +@read +@connection +eval_ro +evalsha_ro +time"];
  await using server = await startValkey({ config });
  await using valkey = new Valkey({ port: server.port, username: "reader", password: "pw" });
  await using upstash = await startUpstash();
  const auth = { type: "BEARER", token: upstash.readOnlyToken } as const;
  const rest = new UpstashRedis({ baseURL: upstash.url, auth });
  for (const [owner, reader] of [[server.client, valkey], [upstash.client, rest]]) {
    await assert.rejects(open(reader), { name: "NotFound", message: /may not make it/ });
    await using made = await open(owner);
    await made.set(["a"], 1);
    await using kv = await open(reader);
    assert.deepEqual(await listed(kv), [[["a"], 1]]);
  }
});

Deno.test("a database opens on a server that is full, and none is left half made", async () => {
  await using server = await startValkey();
  await using upstash = await startUpstash();
  for (const { client } of [server, upstash]) {
    await using kv = await open(client);
    await kv.set(["a"], 1);
  }
  {
    await using _full = await upstash.fill(["kvkit:{new}:values:7"]);
    await assert.rejects(open(upstash.client, "new"), /max single record size exceeded/);
  }
  await using _made = await open(upstash.client, "new");
  await server.client.config("SET", "maxmemory", "1");
  await using _full = await upstash.fill();
  for (const { client } of [server, upstash]) {
    await using kv = await open(client);
    assert.deepEqual(await listed(kv), [[["a"], 1]]);
  }
  await assert.rejects(open(upstash.client, "other"), /capacity quota exceeded/);
});

Deno.test("a cold start on Upstash declares only the keys that it uses", async () => {
  await using upstash = await startUpstash();
  {
    await using kv = await open(upstash.client);
    await kv.atomic().set(["a"], 1).set(["expired"], 1, { expireIn: 0 }).commit();
  }
  const keys = declaredKeys(upstash);
  await using kv = await open(upstash.client);
  assert.deepEqual([...keys], ["kvkit:{default}:meta"]);
  for (let i = 0; i < 5; i++) assert.equal((await kv.get(["a"])).value, 1);
  assert.equal(keys.size, 2);
});

Deno.test("a server that cannot run the scripts gets one error that says what is needed", async () => {
  const expected = { code: "UNSUPPORTED_SERVER", message: /needs Valkey, Upstash, or Redis 7/ };
  await using server = await startValkey({ config: ["user app on >pw ~* &* +@all -@scripting"] });
  await using denied = new Valkey({ port: server.port, username: "app", password: "pw" });
  await assert.rejects(open(denied), expected);

  // After a space, Valkey too takes the line of flags for Lua, as Redis 6 does.
  await using proxy = await startFaultProxy(server.port);
  proxy.requests = (chunk, link) => link.forward(`${chunk}`.replaceAll("#!lua ", " #!lua"));
  await using old = new Valkey(proxy.port);
  await assert.rejects(open(old), expected);
});
