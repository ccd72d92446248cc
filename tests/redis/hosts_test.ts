// The bulk verbs, copy and backups within the limits of hosted servers.
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { copy, diff, Valkey } from "@scope/kvkit";
import { startUpstash, startValkey } from "@scope/kvkit/fixtures";
import { toResp } from "../../fixtures/upstash/connection.ts";
import { failingCommand, startRespProxy } from "../../fixtures/valkey/resp_proxy.ts";
import { startArgumentLimited } from "../support/argument_limit.ts";
import { bulkError } from "../support/bulk_error.ts";
import { backupOf, items } from "./helpers.ts";

const binary = (item: string) => Buffer.from(`\xff${item}`, "latin1");
const everyByte = (length: number) => Buffer.from(Array.from({ length }, (_, i) => i * 7 % 256));

/** Keys on both sides of each size at which the way to carry a key changes. */
async function fillWithWideKeys(client: Valkey): Promise<void> {
  for (const size of [1000, 1001, 2100]) {
    for (
      const [kind, all] of Object.entries({ text: items(size), bytes: items(size).map(binary) })
    ) {
      await client.pipeline()
        .hset(`hash:${kind}:${size}`, ...all.flatMap((item) => [item, item]))
        .zadd(`zset:${kind}:${size}`, ...all.flatMap((item) => [1, item]))
        .rpush(`list:${kind}:${size}`, ...all).exec();
    }
  }
  await client.multiSet(items(900).map((item) => [`string:${item}`, binary(item)] as const));
  for (const length of [0, 1, 2, 3, 767, 768, 769, 400_000]) {
    await client.hset(`bytes:${length}`, binary("field"), everyByte(length));
  }
}

const same = async (...ends: Parameters<typeof diff>) =>
  assert.deepEqual(await Array.fromAsync(diff(...ends)), []);

Deno.test("keys of every width fit the hosts' limits", async (t) => {
  await using source = await startValkey();
  await fillWithWideKeys(source.client);
  const backup = await backupOf(source.client);

  await t.step("no request has more arguments than ElastiCache Serverless takes", async () => {
    await using server = await startArgumentLimited();
    const { client } = server;
    assert((await client.importEntries(backup)).ok);
    await same(source.client, client);
    assert((await copy(source.client, client, { overwrite: true })).ok);
    assert.equal((await backupOf(client)).length, backup.length);
    const keys = items(4100);
    assert((await client.multiSet(keys.map((key) => [key, key] as const))).ok);
    assert.deepEqual(await client.multiGet(keys), keys);
    assert.equal((await copy(source.client, client, { mirror: true })).deleted, 4100);
    assert.deepEqual(await client.multiDelete(keys), { ok: true, count: 4100 });
    assert((await client.wipe()).ok);
    assert.deepEqual(server.refused, []);
  });

  for (const protocol of ["REST", "TCP"]) {
    await t.step(`no script needs half of Upstash's stack, over ${protocol}`, async () => {
      await using upstash = await startUpstash({ luaStack: 2560 });
      await using tcp = new Valkey(upstash.tcpUrl, { lazyConnect: true });
      const client = protocol === "TCP" ? tcp : upstash.client;
      assert.deepEqual((await copy(source.client, client)).errors, undefined);
      await same(source.client, client);
    });
  }
});

Deno.test("setBytes carries a megabyte through a script", async () => {
  await using upstash = await startUpstash();
  const value = new Uint8Array(everyByte(1_000_000));
  assert.equal(await upstash.client.setBytes("k", value, { nx: true }), "OK");
  assert.equal(Buffer.compare((await upstash.client.getBytes("k"))!, value), 0);
});

Deno.test("a full Upstash stops a copy into it, and still gives and deletes its keys", async () => {
  await using upstash = await startUpstash([["a", 1], ["b", 2]]);
  await using valkey = await startValkey();
  await valkey.client.set("c", 3);
  await using _full = await upstash.fill();
  const { message } = await bulkError(copy(valkey.client, upstash.client));
  assert.match(message, /DB capacity quota exceeded/);
  assert.deepEqual(await copy(upstash.client, valkey.client), { ok: true, count: 2, skipped: 0 });
  assert.deepEqual(await upstash.client.wipe(), { ok: true, count: 2 });
});

Deno.test("a server that compiles no script with flags is read with plain commands", async () => {
  await using source = await startValkey();
  await using destination = await startValkey();
  await source.client.pipeline().set("string", 1).hset("hash", "f", 1).exec();
  const error =
    "ERR Error compiling script (new function): user_script:1: unexpected symbol near '#'";
  await using proxy = startRespProxy(
    source.port,
    ({ bytes, strings }) =>
      `${strings[1]}`.startsWith("#!") ? toResp([failingCommand(error)]) : bytes,
  );
  await using client = new Valkey(proxy.port);
  assert.deepEqual(await copy(client, destination.client), { ok: true, count: 2, skipped: 0 });
  await same(client, destination.client);
});

Deno.test("a stream entry with more fields than the host takes fails only its own key", async () => {
  await using source = await startValkey();
  await using limited = await startArgumentLimited();
  for (const fields of [1998, 1999]) {
    await source.client.xadd(`s${fields}`, "1-1", ...items(fields).flatMap((item) => [item, "v"]));
  }
  const backup = await backupOf(source.client);
  const result = await limited.client.importEntries(backup);
  assert.deepEqual([result.count, result.failedKeys], [1, ["s1999"]]);
  assert.match(result.errors![0].message, /stream entry of 1999 fields/);
  assert.deepEqual(await limited.direct.keys("*"), ["s1998"]);
  assert((await limited.direct.importEntries(backup)).ok);
  await same(source.client, limited.direct);
});
