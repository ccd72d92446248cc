import assert from "node:assert/strict";
import { dropDatabase, listDatabases, multiSet, type RedisBulk, Valkey } from "@scope/kvkit";
import { startValkey, startValkeyCluster } from "@scope/kvkit/fixtures";
import { numbered } from "../../support/kv.ts";
import { onEveryClient, open } from "../backends/redis/clients.ts";

const ODD_NAMES = [
  "*",
  "a",
  "a*",
  "a b/ü😀",
  "a}:meta",
  "%2A",
  "[a]?",
  "'(!)~",
  "\n",
  "x".repeat(200),
];

async function summary(client: RedisBulk) {
  return (await listDatabases(client)).map(({ bytes: _, ...rest }) => rest);
}

async function names(client: RedisBulk) {
  return (await listDatabases(client)).map(({ name }) => name);
}

onEveryClient({
  async "a database is listed with its live entries and messages, and dropped whole"(server) {
    const { client, call } = server;
    assert.deepEqual(await listDatabases(client), []);
    await call("SET", "own", "1");
    {
      await using shop = await server.open("shop");
      await using _empty = await server.open("default");
      await multiSet(numbered(300), { kv: shop });
      await shop.set(["session"], 1, { expireIn: 3_600_000 });
      await shop.enqueue("now");
      await shop.enqueue("later", { delay: 3_600_000 });
      await shop.set(["brief"], 1, { expireIn: 200 });
    }
    while ((await listDatabases(client))[1].entries > 301) {
      await new Promise((r) => setTimeout(r, 50));
    }
    assert.deepEqual(await summary(client), [
      { name: "default", entries: 0, messages: 0, status: "ok" },
      { name: "shop", entries: 301, messages: 2, status: "ok" },
    ]);

    await call("SET", "kvkit:{shop}:from-a-later-version", "1");
    assert.equal(await dropDatabase(client, "shop"), true);
    assert.equal(await dropDatabase(client, "shop"), false);
    assert.deepEqual(await names(client), ["default"]);
    assert.equal(await dropDatabase(client, "default"), true);
    assert.equal(await client.countAll(), 1);
    await client.wipe();
  },

  async "odd names are listed as they were given, and each drop takes one"({ client, ...server }) {
    for (const name of ODD_NAMES) await (await server.open(name))[Symbol.asyncDispose]();
    const strangers = [
      "kvkit:{%}:meta",
      "kvkit:{}:meta",
      "kvkit:{a b}:meta",
      "kvkit:{a}",
      "kvkit:",
    ];
    await client.multiSet(strangers.map((key) => [key, "1"] as const));
    for (const left = ODD_NAMES.toSorted(); left.length > 0;) {
      assert.deepEqual(await names(client), left);
      assert(await dropDatabase(client, left.shift()!));
    }
    assert.equal(await client.countAll(), strangers.length);
    await client.wipe();
  },

  async "a database that cannot be opened is listed as such, and can be dropped"(server) {
    const { client, call } = server;
    for (const name of ["lacks a shard", "lacks meta", "newer", "wrong type"]) {
      await using kv = await server.open(name);
      await kv.set(["a"], 1);
    }
    await call("DEL", "kvkit:{lacks%20a%20shard}:values:7");
    await call("DEL", "kvkit:{lacks%20meta}:meta");
    await call("HSET", "kvkit:{newer}:meta", "format", "2");
    await call("SET", "kvkit:{remains}:values:3", "1");
    await call("SET", "kvkit:{wrong%20type}:meta", "1");
    await assert.rejects(server.open("lacks meta"), {
      code: "DAMAGED",
      message: /dropDatabase\(\) or kvkit drop/,
    });
    const found = await listDatabases(client);
    assert.deepEqual(found.map(({ name, entries, status }) => [name, entries, status]), [
      ["lacks a shard", 1, "damaged"],
      ["lacks meta", 1, "damaged"],
      ["newer", 1, "newer-format"],
      ["remains", 0, "damaged"],
      ["wrong type", 1, "damaged"],
    ]);
    for (const { name } of found) assert(await dropDatabase(client, name));
    assert.equal(await client.countAll(), 0);
    await using again = await server.open("lacks meta");
    assert.equal((await again.get(["a"])).value, null);
  },
});

Deno.test("a client with a keyPrefix lists and drops only its own databases", async () => {
  await using valkey = await startValkey();
  await using cluster = await startValkeyCluster();
  const keyPrefix = "app[1]*:";
  await using onOne = new Valkey(valkey.url, { keyPrefix });
  await using onCluster = new Valkey.Cluster(cluster.nodes, { keyPrefix });
  for (const [plain, prefixed] of [[valkey.client, onOne], [cluster.client, onCluster]]) {
    for (const [client, name] of [[plain, "a"], [prefixed, "a"], [prefixed, "b"]] as const) {
      await (await open(client, name))[Symbol.asyncDispose]();
    }
    assert.deepEqual([await names(plain), await names(prefixed)], [["a"], ["a", "b"]]);
    assert(await dropDatabase(prefixed, "a"));
    assert(!await dropDatabase(plain, "b"));
    assert.deepEqual([await names(plain), await names(prefixed)], [["a"], ["b"]]);
  }
});

Deno.test("listing needs no right to write, and dropping frees a full server in the background", async () => {
  await using valkey = await startValkey();
  const { client } = valkey;
  {
    await using kv = await open(client, "large");
    await multiSet(Array.from({ length: 5000 }, (_, id) => [[id], "x".repeat(1000)]), { kv });
  }
  await client.call("ACL", "SETUSER", "reader", "on", ">secret", "~*", "+@all", "-@write");
  await using reader = new Valkey(valkey.url, { username: "reader", password: "secret" });
  await client.call("CONFIG", "SET", "maxmemory", "1");
  const [{ entries, bytes }] = await listDatabases(reader);
  assert.equal(entries, 5000);
  assert(bytes! > 5e6 && bytes! < 8e6, `${bytes}`);
  await assert.rejects(dropDatabase(reader, "large"), /NOPERM/);

  await client.call("ACL", "SETUSER", "reader", "-memory");
  assert.deepEqual(await listDatabases(reader), await summary(client));

  assert(await dropDatabase(client, "large"));
  assert.equal(await client.dbsize(), 0);
  assert.doesNotMatch(await client.info("memory"), /pending_objects:0\s+lazyfreed_objects:0\s/);
});

Deno.test("wrong arguments are refused", async () => {
  await using valkey = await startValkey();
  const { client } = valkey;
  await assert.rejects(listDatabases({} as RedisBulk), /Expected a Valkey/);
  await assert.rejects(dropDatabase(client, undefined as never), /name is text/);
  await assert.rejects(dropDatabase(client, ""), /name is text/);
});
