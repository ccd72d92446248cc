import assert from "node:assert/strict";
import { copy, dropDatabase, listDatabases, openKv, Valkey } from "@scope/kvkit";
import { startUpstash, startValkey } from "@scope/kvkit/fixtures";
import { DATABASE_KEYS } from "../../redis/kv_database_guard.ts";
import { Layout } from "../../kv/backends/redis/layout.ts";
import { open } from "../kv/backends/redis/clients.ts";
import { backupOf } from "./helpers.ts";

const STEM = "kvkit:{my%20shop}:";

async function makeDatabase(client: Valkey, value: string): Promise<void> {
  await using kv = await open(client, "my shop");
  await kv.set(["k"], value);
}

async function valueIn(client: Valkey): Promise<unknown> {
  await using kv = await open(client, "my shop");
  return (await kv.get(["k"])).value;
}

Deno.test("the guard knows the keys that every database has", () => {
  const { stem, allKeys } = new Layout("", "my shop");
  assert.equal(stem, STEM);
  assert.deepEqual(DATABASE_KEYS.map((key) => stem + key), allKeys);
});

Deno.test("a KV database among a server's keys fails a copy or export, with its address", async () => {
  await using server = await startValkey();
  await using upstash = await startUpstash();
  await using from = new Valkey(`${server.url}/2`);
  await makeDatabase(from, "v");
  await from.mset("plain", 1, `${STEM}added later`, 1);

  const { count, failedKeys, errors } = await copy(from, upstash.client);
  assert.deepEqual([count, failedKeys], [1, [STEM]]);
  assert.equal(await upstash.client.countAll(), 1);
  using kv = await openKv(/kv\+\S+(?=,)/.exec(errors![0].message)![0]);
  assert.equal((await kv.get(["k"])).value, "v");

  await assert.rejects(backupOf(from), /kv\+valkey:\/\/127.0.0.1:\d+\/2#my%20shop/);
  assert.match(
    await backupOf(from, undefined, { exclude: { prefix: STEM } }),
    /^{"key":"plain".*\n$/,
  );

  await using prefixed = new Valkey(server.url, { keyPrefix: "app:" });
  await makeDatabase(prefixed, "v");
  for (const client of [server.client, prefixed]) {
    await assert.rejects(backupOf(client), /#my%20shop, with the keyPrefix "app:"/);
  }
});

Deno.test("a mirror deletes no key of a KV database", async () => {
  await using from = await startUpstash([["plain", 1]]);
  await using server = await startValkey();
  await makeDatabase(server.client, "v");
  await server.client.set("extra", 1);
  const { deleted, failedKeys } = await copy(from.client, server.client, { mirror: true });
  assert.deepEqual([deleted, failedKeys], [1, [STEM]]);
  assert.equal(await valueIn(server.client), "v");
});

Deno.test("an older backup's KV database is restored whole, or not at all", async () => {
  await using server = await startValkey();
  const { client } = server;
  // Such a backup can no longer be exported, so the keys go by another name.
  await makeDatabase(client, "saved");
  for (const key of await client.keys("*")) await client.rename(key, `_${key.slice(1)}`);
  const lines = (await backupOf(client)).replaceAll('"_vkit:', '"kvkit:').split(/(?<=\n)/);
  await client.flushall();
  const restore = (options = {}, some = lines) =>
    client.importEntries(new Blob(some).stream(), options);
  const refusal = async (options: object, why: RegExp) => {
    const { count, failedKeys, errors } = await restore(options);
    assert.deepEqual([count, failedKeys], [0, [STEM]]);
    assert.match(errors![0].message, why);
  };

  await refusal({ exclude: { match: "*:values:7" } }, /only some of its keys are selected/);
  assert.deepEqual(await restore(), { ok: true, count: 37, skipped: 0 });
  assert.equal(await valueIn(client), "saved");

  await makeDatabase(client, "newer");
  assert.deepEqual(await restore(), { ok: true, count: 0, skipped: 37 });
  await refusal({ overwrite: true }, /First drop it as kv\+valkey:/);
  await refusal({ mirror: true }, /First drop it/);
  assert.equal(await valueIn(client), "newer");

  await dropDatabase(client, "my shop");
  assert((await restore({}, lines.slice(0, 20))).failedKeys!.includes(STEM));
  await refusal({}, /would mix/);
  await dropDatabase(client, "my shop");
  assert.deepEqual(await restore({ mirror: true }), {
    ok: true,
    count: 37,
    skipped: 0,
    deleted: 0,
  });
  assert.deepEqual((await listDatabases(client)).map(({ status }) => status), ["ok"]);
});
