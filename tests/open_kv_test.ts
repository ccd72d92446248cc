import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { kvHandler, listDatabases, openKv, Valkey } from "@scope/kvkit";
import {
  startRemoteKv,
  startUpstash,
  startValkey,
  startValkeyCluster,
} from "@scope/kvkit/fixtures";
import { openKv as openKvOfKv } from "@scope/kvkit/kv";
import { startValkeyServer } from "../fixtures/valkey/server.ts";
import { tempDir } from "./support/run_deno.ts";
import { connectedClients } from "./support/valkey.ts";

async function write(...args: Parameters<typeof openKv>): Promise<void> {
  await using kv = await openKv(...args);
  await kv.atomic().sum(["n"], 1n).commit();
}

/** How often `write` has reached a store. */
async function writes(...args: Parameters<typeof openKv>): Promise<number> {
  await using kv = await openKv(...args);
  return Number((await kv.get<Deno.KvU64>(["n"])).value?.value ?? 0);
}

Deno.test("an address of a server", async ({ step }) => {
  await using server = await startValkey({ password: "p@ss#word" });
  const { url, client } = server;

  await step("opens the database that the client would, however it is spelt", async () => {
    const spellings = [url, `kv+${url}`, url.replace("valkey", "REDIS"), ` ${url}/0#default\n`];
    for (const address of [...spellings, new URL(url)]) await write(address);
    assert.equal(await writes(client), 5);
    await write(`${url}/1`);
    await write(`${url}#caf%C3%A9%20%2F`);
    await write(url, { name: "café /", token: "for-another-store" });
    await write(`${url}#café /`, { name: "café /" });
    assert.equal(await writes(client, { name: "café /" }), 3);
    assert.equal(await writes(client), 5);
  });

  await step("gives a handle that closes its connections, after its last commit", async () => {
    await using kv = await openKv(`${url}#closing`);
    const listening = kv.listenQueue(() => {});
    const watcher = kv.watch([["n"]]).getReader();
    await watcher.read();
    const commit = kv.atomic().sum(["n"], 1n).commit();
    kv.close();
    assert.ok((await commit).ok);
    await Promise.all([listening, connectedClients(client, 1)]);
  });

  await step("leaves no connection when it cannot be opened", async () => {
    await client.config("SET", "maxmemory-policy", "allkeys-lru");
    await assert.rejects(write(url), { code: "EVICTING_SERVER" });
    await client.config("SET", "maxmemory-policy", "noeviction");
    const wrong = openKv(`valkey://:secret@127.0.0.1:${server.port}`);
    await assert.rejects(wrong, (error) => /^(?!.*secret).*WRONGPASS/s.test(Deno.inspect(error)));
    await connectedClients(client, 1);
  });

  await step("drops no name", async () => {
    const before = await listDatabases(client);
    await assert.rejects(openKv(`${url}#a`, { name: "b" }), /different name/);
    await assert.rejects(openKv(`${url}?name=a`), /#NAME/);
    await assert.rejects(openKv(`${url}#`), /is empty/);
    await using named = new Valkey(`${url}#my%20shop`);
    await using duplicate = named.duplicate();
    await assert.rejects(openKv(named), /URL ends in #NAME/);
    await assert.rejects(openKv(duplicate, { name: "other" }), /URL ends in #NAME/);
    assert.throws(() => kvHandler(named, { token: "t" }), /URL ends in #NAME/);
    assert.throws(() => new Valkey(`kv+${url}`), /for openKv/);
    assert.deepEqual(await listDatabases(client), before);
    await write(named, { name: "my shop" });
    assert.equal(await writes(`${url}#my%20shop`), 1);
  });
});

Deno.test("an address can waive durability", async () => {
  await using server = await startValkey({ config: ["appendonly no"] });
  await assert.rejects(write(server.url), { code: "NOT_DURABLE" });
  await write(`${server.url}?durability=none#cache`);
  assert.equal(await writes(server.client, { name: "cache", durability: "none" }), 1);
  const contradicted = openKv(`${server.url}?durability=none`, { durability: "safe" });
  await assert.rejects(contradicted, /different durability/);
});

Deno.test("the address of any node opens the cluster", async () => {
  await using cluster = await startValkeyCluster();
  for (const { url } of cluster.servers) await write(`${url}#shop`);
  assert.equal(await writes(cluster.client, { name: "shop" }), 3);
  await using named = new Valkey.Cluster([`${cluster.servers[0].url}#shop`]);
  await assert.rejects(openKv(named), /URL ends in #NAME/);
});

Deno.test("the address of sentinels opens their master", async () => {
  await using master = await startValkey({ password: "secret" });
  const config = [
    `sentinel monitor main 127.0.0.1 ${master.port} 1`,
    "sentinel auth-pass main secret",
  ];
  await using open = await startValkeyServer({ mode: "sentinel", config });
  await using guarded = await startValkeyServer({ mode: "sentinel", config, password: "secret" });
  await using other = await startValkeyServer({ mode: "sentinel", config, password: "other" });
  const at = ({ port }: { port: number }) => `valkey://:secret@127.0.0.1:${port}/2?master=main`;
  await write(at(open));
  await write(at(guarded));
  await write(`${at(other)}&sentinelPassword=other`);
  await other.stop();
  await write(`${at(other)}&sentinel=127.0.0.1:${open.port}`);
  assert.equal(await writes(`${master.url}/2`), 4);
  await assert.rejects(openKv(open.url), /is a sentinel.*\?master=NAME/);
});

Deno.test("an address of Upstash or of a remote", async () => {
  await using upstash = await startUpstash();
  const { token } = upstash;
  const { host } = new URL(upstash.url);
  await write(`upstash://${host}#shop`, { token });
  await write(`kv+upstash://:${encodeURIComponent(token)}@${host}?durability=none#shop`);
  assert.equal(await writes(upstash.client, { name: "shop" }), 2);
  await assert.rejects(openKv(`upstash://:other@${host}`, { token }), /different token/);
  await assert.rejects(openKv(`upstash://${host}/shop`, { token }), /has no path/);
  await assert.rejects(openKv(`upstash://${host}?db=shop`, { token }), /no parameter/);

  await using remote = await startRemoteKv([[["n"], new Deno.KvU64(7n)]]);
  assert.equal(await writes(remote.url, { token: remote.token, durability: "none" }), 7);
  await assert.rejects(openKv(`${remote.url}#shop`), /takes no #NAME/);
  await assert.rejects(openKv(remote.url, { name: "shop" }), /holds one database/);
});

Deno.test("a named database of a file is a file beside it", async () => {
  await using folder = await tempDir();
  const path = `${folder.path}/app.db`;
  const options = { token: "t", durability: "none", queueConcurrency: 1, onError() {} } as const;
  for (const name of [undefined, "default", "shop", "../Shop"]) {
    await write(path, { ...options, name });
  }
  assert.equal(await writes(path), 2);
  assert.equal(await writes(`${folder.path}/app.shop.db`), 1);
  assert.ok(existsSync(`${folder.path}/app.%2e%2e%2f%53hop.db`));
  assert.equal(await writes(":memory:", { name: "shop" }), 0);
  await assert.rejects(openKv(undefined, { name: "shop" }), /holds one database/);
});

Deno.test("a wrong address or option is refused before anything is opened, and not quoted", async () => {
  const addresses = [
    "postgres://:secret@127.0.0.1",
    "valkey:/:secret@127.0.0.1",
    "valkey://:secret@",
    "valkey://:secret@127.0.0.1:1?durability=fast",
    "valkey://:secret@127.0.0.1:1?durability=none&durability=safe",
    "valkey://:secret@127.0.0.1:1#%",
    `valkey://:secret@127.0.0.1:1#${"n".repeat(201)}`,
    "valkey://:secret@127.0.0.1:1?master=main&sentinel=",
  ];
  for (const address of addresses) {
    const isDiscreet = (error: unknown) =>
      error instanceof TypeError && !/secret/.test(error.message);
    await assert.rejects(openKv(address), isDiscreet, address);
  }
  const options = [
    { durability: "fast" },
    { queueConcurrency: 0 },
    { onError: 1 },
    { token: "a b" },
    { nam: "a" },
    null,
  ];
  for (const wrong of options) await assert.rejects(openKv(":memory:", wrong as never), TypeError);
});

Deno.test("the root and /kv have one and the same openKv", () => {
  assert.equal(openKvOfKv, openKv);
});
