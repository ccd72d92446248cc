// A handle finds out that the server has lost what it acknowledged, and says so once.
import assert from "node:assert/strict";
import type { Buffer } from "node:buffer";
import { type KvStoreError, openKv, type RedisBulk, type Valkey } from "@scope/kvkit";
import { startUpstash, startValkey } from "@scope/kvkit/fixtures";
import { listed } from "../../../../support/kv.ts";
import { next, until } from "../../../../support/valkey.ts";

const META = "kvkit:{default}:meta";
const HOUR_MS = 3_600_000;
const ROLLED_BACK = { name: "KvStoreError", code: "ROLLED_BACK", outcomeUnknown: false };

async function openHandle(client: RedisBulk) {
  const reported: string[] = [];
  const onError = (error: unknown) => void reported.push((error as KvStoreError).code);
  const kv = await openKv(client, { onError }) as Deno.Kv & AsyncDisposable;
  return { kv, reported, [Symbol.asyncDispose]: () => kv[Symbol.asyncDispose]() };
}

/** Gives a function that takes the server back to this moment, as a restart from a snapshot does. */
async function savePoint(client: Valkey, { reconnects = true } = {}) {
  const keys = await client.keys("*");
  const dumps = await Promise.all(keys.map((key) => client.dumpBuffer(key)));
  return async () => {
    await Promise.all(
      keys.map((key, at) => client.restore(key, 0, dumps[at] as Buffer, "REPLACE")),
    );
    if (!reconnects) return;
    client.disconnect(true);
    await next(client, "ready");
  };
}

async function commitFromAnother(client: RedisBulk): Promise<void> {
  await using other = await openHandle(client);
  await other.kv.set(["other"], 1);
  assert.deepEqual(other.reported, []);
}

Deno.test("the first call after a rollback rejects, also when others have written since", async () => {
  await using server = await startValkey();
  await using handle = await openHandle(server.client);
  const { kv, reported } = handle;
  const calls = [
    () => kv.set(["b"], 1),
    () => kv.get(["a"]),
    () => listed(kv),
    () => kv.enqueue(1),
  ];
  for (const call of calls) {
    await kv.set(["a"], "kept");
    const rollBack = await savePoint(server.client);
    await kv.set(["a"], "lost");
    await kv.get(["a"]);
    await rollBack();
    await commitFromAnother(server.client);
    await assert.rejects(call(), ROLLED_BACK);
    assert.deepEqual(await listed(kv), [[["a"], "kept"], [["other"], 1]]);
    assert.deepEqual(reported.splice(0), ["ROLLED_BACK"]);
  }
});

Deno.test("of many calls at once, one rejects and the rest are applied", async () => {
  await using server = await startValkey();
  await using handle = await openHandle(server.client);
  const { kv, reported } = handle;
  const rollBack = await savePoint(server.client, { reconnects: false });
  await kv.set(["a"], "lost");
  await rollBack();
  const results = await Promise.allSettled(
    Array.from({ length: 2500 }, () => kv.atomic().sum(["n"], 1n).commit()),
  );
  assert.equal(results.filter(({ status }) => status === "rejected").length, 1);
  assert.deepEqual([await listed(kv), reported], [[[["n"], new Deno.KvU64(2499n)]], [
    "ROLLED_BACK",
  ]]);
});

Deno.test("a watch goes on, and leaves the rejection to a call", async () => {
  await using server = await startValkey();
  await using handle = await openHandle(server.client);
  const { kv, reported } = handle;
  const rollBack = await savePoint(server.client);
  await kv.set(["a"], "lost");
  const changes = kv.watch([["a"]]).getReader();
  assert.equal((await changes.read()).value![0].value, "lost");
  await rollBack();
  assert.equal((await changes.read()).value![0].value, null);
  await until(() => reported.includes("ROLLED_BACK"));
  await assert.rejects(kv.get(["a"]), ROLLED_BACK);
  await changes.cancel();
});

Deno.test("a restart that loses nothing, or only a failed check, is no rollback", async () => {
  await using server = await startValkey({ persistent: true });
  await using handle = await openHandle(server.client);
  const { kv, reported } = handle;
  await kv.set(["a"], 1);
  const rollBack = await savePoint(server.client);
  assert.ok(!(await kv.atomic().check({ key: ["a"], versionstamp: null }).commit()).ok);
  await rollBack();
  await kv.set(["b"], 1);
  await server.restart();
  assert.deepEqual([(await listed(kv)).length, (await kv.set(["c"], 1)).ok, reported], [
    2,
    true,
    [],
  ]);
});

Deno.test("once its receipt has been cleared, a handle tells a rollback from the server's history", async (t) => {
  // The server's clock cannot be set, so its scripts are given a later time.
  let aheadMs = 0;
  await using server = await startValkey();
  const { client } = server;
  const send = client.sendCommand.bind(client);
  client.sendCommand = (command) => {
    const { name, args } = command;
    if (name.startsWith("evalsha")) args[0] = "0".repeat(40);
    if (name === "eval") args[0] = `${args[0]}`.replace("+ time[2]", `$& + ${aheadMs * 1000}`);
    return send(command);
  };
  async function clearReceipts() {
    aheadMs += 2 * HOUR_MS;
    const receipts = (await client.hkeys(META)).filter((field) => field.startsWith("receipt:"));
    await client.hdel(META, ...receipts);
  }
  for (const isLost of [false, true]) {
    for (const othersWrite of [false, true]) {
      await t.step(`lost: ${isLost}, others write: ${othersWrite}`, async () => {
        await using handle = await openHandle(client);
        await handle.kv.set(["a"], "kept");
        const rollBack = await savePoint(client);
        aheadMs += 1000;
        await handle.kv.set(["a"], "at stake");
        if (isLost) await rollBack();
        await clearReceipts();
        if (othersWrite) await commitFromAnother(client);
        if (isLost) await assert.rejects(handle.kv.set(["b"], 1), ROLLED_BACK);
        await handle.kv.set(["b"], 1);
        assert.equal(handle.reported.length, Number(isLost));
      });
    }
  }
});

Deno.test("a database that vanishes is not made anew, until it is opened again", async () => {
  await using server = await startValkey();
  await using upstash = await startUpstash();
  const ways = [
    [server.client, () => server.restart()],
    [upstash.client, () => upstash.client.execute(["FLUSHALL"])],
  ] as const;
  for (const [client, vanish] of ways) {
    await using writer = await openHandle(client);
    await using idle = await openHandle(client);
    const { kv } = writer;
    await kv.set(["a"], 1);
    await vanish();
    for (const call of [() => kv.get(["a"]), () => kv.set(["a"], 2), () => listed(kv)]) {
      await assert.rejects(call(), { code: "DATABASE_GONE" });
    }
    assert.equal(await client.dbsize(), 0);

    await commitFromAnother(client);
    for (const { kv, reported } of [writer, idle]) {
      await assert.rejects(kv.set(["b"], 1), { ...ROLLED_BACK, message: /made anew/ });
      await kv.delete(["none"]);
      assert.deepEqual([await listed(kv), reported], [[[["other"], 1]], ["ROLLED_BACK"]]);
    }
  }
});
