// A copy between servers that deny, lack or limit something.
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { copy, Valkey } from "@scope/kvkit";
import { startValkey } from "@scope/kvkit/fixtures";
import { bulkError } from "../../support/bulk_error.ts";
import { onlyOnce, pass, startFaultProxy, type Tap } from "../../support/fault_proxy.ts";
import { assertSameData, fillWithEveryType } from "../../support/redis_data.ts";
import { until } from "../../support/valkey.ts";
import { callsOf, items, startLimited } from "../helpers.ts";

/** Rewrites the bytes that pass, as another server would have sent them. */
const rewriting =
  (pattern: RegExp, replace: (...found: string[]) => string): Tap => (chunk, link) =>
    link.forward(Buffer.from(chunk.toString("latin1").replace(pattern, replace), "latin1"));

Deno.test("a copy takes another way where a user may not run something", async (t) => {
  await using from = await startLimited();
  await using to = await startLimited();
  const count = await fillWithEveryType(from.admin);
  const cases = [
    ["-@write", ""],
    ["-@all +@read +@connection", ""],
    ["-@scripting", ""],
    ["-dump", ""],
    ["-memory", ""],
    ["-@scripting -dump -memory -time -pexpiretime -info -@write", ""],
    ["", "-@scripting"],
    ["", "-restore"],
    ["", "-@scripting -restore -xsetid"],
  ];
  for (const [source, destination] of cases) {
    await t.step(`source ${source}, destination ${destination}`, async () => {
      await from.admin.call("ACL", "SETUSER", "app", ...`+@all ${source}`.trim().split(" "));
      await to.admin.call("ACL", "SETUSER", "app", ...`+@all ${destination}`.trim().split(" "));
      await to.admin.flushdb();
      await to.admin.sadd("hash", "old");
      const result = await copy(from.client, to.client, { overwrite: true });
      assert.deepEqual(result, { ok: true, count, skipped: 0 });
      // With PTTL alone, a time of expiry is known only to within a request's journey.
      await assertSameData(to.admin, from.admin, source.includes("pexpiretime") ? 60_000 : 0);
      assert.equal((await copy(from.client, to.client)).skipped, count);
    });
  }
});

Deno.test("a key that the source's user may not read fails alone", async () => {
  await using from = await startLimited("resetkeys ~k:*");
  await using to = await startValkey();
  await from.admin.multiSet([["locked", 1], ...items(50).map((i) => [`k:${i}`, i] as const)]);
  const { count, failedKeys } = await copy(from.client, to.client);
  assert.deepEqual([count, failedKeys], [50, ["locked"]]);
});

Deno.test("a destination that rejects the source's payloads gets plain commands", async () => {
  await using from = await startLimited();
  await using to = await startValkey();
  await from.admin.multi().hset("hash", "f", "v").set("text", "v", "PX", 900_000).exec();
  // A payload ends in the version of its format, and a checksum.
  // deno-lint-ignore no-control-regex
  from.proxy.replies = rewriting(/\x0b\x00/g, () => "\x63\x00");
  assert.equal((await copy(from.client, to.client)).count, 2);
  await assertSameData(to.client, from.admin);
  assert.deepEqual(await callsOf(to.client, "hset"), [1]);
});

// Valkey 8 has neither, so the proxy puts a newer server's reply in the place of the real one.
Deno.test("a module type needs DUMP, and a field's expiry a destination that has it", async () => {
  await using from = await startLimited("-@scripting");
  await using to = await startValkey();
  await from.admin.hset("key", "field", "value");
  from.proxy.replies = rewriting(/\+hash/, () => "+ReJSON-RL");
  assert.equal((await copy(from.client, to.client)).count, 1);
  await to.client.flushdb();
  await from.admin.call("ACL", "SETUSER", "app", "-dump");
  assert.match((await copy(from.client, to.client)).errors![0].message, /type ReJSON-RL/);
  const reply = `*1\r\n:${Date.now() + 900_000}`;
  from.proxy.replies = rewriting(
    /-ERR unknown command 'hpexpiretime'[^\r]*|\*1\r\n:-1/i,
    () => reply,
  );
  assert.match(
    (await copy(from.client, to.client)).errors![0].message,
    /no expiry for hash fields/,
  );
  assert.equal(await to.client.dbsize(), 0);
});

Deno.test("a key keeps its remaining time when the destination's clock differs", async () => {
  await using from = await startValkey();
  await using to = await startLimited();
  await from.client.multi().set("small", 1, "EX", 900).set("large", "x".repeat(1e5), "EX", 900)
    .exec();
  to.proxy.replies = rewriting(/(?<=\*2\r\n\$10\r\n)\d{10}/, (seconds) => `${+seconds + 36_000}`);
  await copy(from.client, to.client);
  for (const key of ["small", "large"]) {
    assert.equal(Math.round(await to.admin.ttl(key) / 300), 36_900 / 300);
  }
});

Deno.test("a server that refuses keys of several slots is served at either end", async () => {
  await using from = await startValkey();
  await using sharded = await startLimited("-restore -dump", ["cluster-enabled yes"]);
  await using to = await startValkey();
  await sharded.admin.call("CLUSTER", "ADDSLOTSRANGE", 0, 16_383);
  await until(async () => /cluster_state:ok/.test(await sharded.admin.cluster("INFO")));
  const pairs = items(20).map((i) => [i, i] as const);
  await from.client.multiSet(pairs);
  const count = await fillWithEveryType(from.client) + 20;
  assert.deepEqual(await copy(from.client, sharded.client), { ok: true, count, skipped: 0 });
  assert.deepEqual(await copy(sharded.client, to.client), { ok: true, count, skipped: 0 });
  await assertSameData(to.client, from.client);
  assert.equal((await sharded.client.multiSet(pairs)).count, 20);
  assert.deepEqual(await sharded.client.multiGet(items(20)), items(20));
});

Deno.test("a huge key is not dumped, and a few large elements make a key huge", async () => {
  await using from = await startValkey();
  await using to = await startValkey();
  await from.client.rpush("list", ...items(20_000, 10), ...items(9, 4_000_000), ...items(9000, 10));
  assert.equal((await copy(from.client, to.client)).count, 1);
  assert.deepEqual(await callsOf(from.client, "dump"), [0]);
  await assertSameData(to.client, from.client);
});

Deno.test("a source that is a replica copies, but not onto its own master", async () => {
  await using master = await startValkey({ config: ["repl-diskless-sync-delay 0"] });
  await using link = await startFaultProxy(master.port);
  await using replica = await startLimited("-info", [`replicaof 127.0.0.1 ${link.port}`]);
  await using other = await startValkey();
  await master.client.set("counter", 1);
  await until(() => replica.admin.get("counter").catch(() => {}));
  assert.equal((await copy(replica.admin, other.client, { overwrite: true })).count, 1);

  for (const source of [replica.admin, replica.client]) {
    // The replica lags until the copy has asked twice how far it is.
    const [asked] = await callsOf(master.client, "info");
    const [askedHere] = await callsOf(replica.admin, "info");
    let polls = 0;
    link.replies = onlyOnce(async (chunk, link) => {
      await until(async () => {
        const [[there], [here]] = [
          await callsOf(master.client, "info"),
          await callsOf(replica.admin, "info"),
        ];
        return there + here - asked - askedHere - 2 * ++polls >= 3;
      });
      pass(chunk, link);
    });
    const counter = await master.client.incr("counter");
    const result = await copy(source, master.client, { overwrite: true });
    assert.deepEqual([result.count, await master.client.get("counter")], [0, `${counter}`]);
  }
});

Deno.test("the probe for a copy onto itself does not trust a read", async () => {
  await using valkey = await startValkey();
  await using proxy = await startFaultProxy(valkey.port);
  await using lagging = new Valkey(proxy.port);
  await valkey.client.set("key", 1);
  proxy.requests = rewriting(/(?<=exists\r\n\$\d+\r\n)kvkit-probe/i, () => "kvkit-other");
  const result = await copy(lagging, valkey.client, { overwrite: true });
  assert.deepEqual(result, { ok: true, count: 0, skipped: 1 });
});

Deno.test("a destination that is full is a fault, not a success", async () => {
  await using from = await startValkey();
  await using to = await startValkey({ config: ["maxmemory 1"] });
  await from.client.multi().set("text", 1).hset("hash", "f", "v").exec();
  const error = await bulkError(copy(from.client, to.client), /OOM/);
  assert.deepEqual([error.applied, error.unknown, await to.client.dbsize()], [0, 0, 0]);
});
