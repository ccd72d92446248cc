// What is particular to the verbs on Valkey, a cluster and Upstash.
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { copy, UpstashRedis, Valkey } from "@scope/kvkit";
import { startUpstash, startValkey, startValkeyCluster } from "@scope/kvkit/fixtures";
import { bulkError } from "../../support/bulk_error.ts";
import { drop, onlyOnce, startFaultProxy, swallow } from "../../support/fault_proxy.ts";

const rows = (length: number, value = "v") =>
  Array.from({ length }, (_, i) => [`k:${i}`, value] as const);

Deno.test("numbers and bytes are stored as they are, with their expiry", async () => {
  await using valkey = await startValkey();
  await using upstash = await startUpstash();
  const bytes = new Uint8Array([9, 255, 0, 1]).subarray(1);
  const entries = [
    ["number", 1.5],
    ["big", 2n ** 64n],
    ["twice", bytes],
    ["twice", "text"],
    ["text", "first"],
    ["text", bytes],
    ["empty", new ArrayBuffer(0)],
    ["nan", NaN],
    ["object", {}],
    ["half", "\ud800"],
  ] as [string, never][];
  for (const client of [valkey.client, upstash.client]) {
    const result = await client.multiSet(entries, { expireIn: 60_000 });
    assert.deepEqual(result.failedKeys, ["nan", "object", "half"]);
    assert.deepEqual(await client.multiGet(["number", "big", "twice", "empty"]), [
      "1.5",
      "18446744073709551616",
      "text",
      "",
    ]);
    assert(await client.pttl("text") > 30_000);
  }
  assert.deepEqual(await valkey.client.getBuffer("text"), Buffer.from(bytes));
  assert.deepEqual(await upstash.client.getBytes("text"), new Uint8Array(bytes));
});

Deno.test("keys that are not UTF-8 are counted apart, and deleted", async () => {
  await using valkey = await startValkey();
  await using cluster = await startValkeyCluster();
  await using upstash = await startUpstash();
  for (const byte of [0x80, 0x81, 0xfe, 0xff]) await valkey.client.set(Buffer.from([98, byte]), 1);
  await valkey.client.set("other", 1);
  await copy(valkey.client, cluster.client);
  await copy(valkey.client, upstash.client);
  for (const { client } of [valkey, cluster, upstash]) {
    assert.equal(await client.count({ match: "b?" }), 4);
    assert.deepEqual(await client.multiDelete({ prefix: "b" }), { ok: true, count: 4 });
    assert.equal(await client.countAll(), 1);
  }
});

Deno.test("scans outlast empty pages, use no KEYS, and stay in their database", async () => {
  await using valkey = await startValkey();
  const { client } = valkey;
  await using other = client.duplicate({ db: 1 });
  await other.set("k:1", "kept");
  await client.multiSet([...rows(20_000), ["needle", "v"]]);
  assert.equal(await client.count({ prefix: "needle" }), 1);
  assert.equal((await client.wipe()).count, 20_001);
  assert.equal(await other.get("k:1"), "kept");
  const used = await client.info("commandstats");
  assert.match(used, /cmdstat_unlink/);
  assert.doesNotMatch(used, /cmdstat_(keys|del|flush)/);
});

Deno.test("a key that SCAN repeats is counted once", async () => {
  await using valkey = await startValkey();
  await valkey.client.multiSet(rows(5000));
  await using proxy = await startFaultProxy(valkey.port);
  await using client = new Valkey(proxy.port);
  // After a reconnect the scan starts over, so its first pages come twice.
  let scans = 0;
  proxy.requests = onlyOnce(drop, (chunk) => /scan/i.test(`${chunk}`) && ++scans === 3);
  assert.equal(await client.count({ prefix: "k:" }), 5000);
  assert.equal(proxy.connections, 2);
});

Deno.test("batches stay under Upstash's request limit, and a value beyond it fails alone", async () => {
  await using upstash = await startUpstash();
  const entries = [...rows(40, "\0".repeat(100_000)), ["huge", "x".repeat(11_000_000)] as const];
  const result = await upstash.client.multiSet(entries);
  assert.deepEqual([result.count, result.failedKeys], [40, ["huge"]]);
});

Deno.test("a key that the user may not touch fails alone", async () => {
  await using valkey = await startValkey({ config: ["user app on >pw ~k:* +@all"] });
  await using client = new Valkey({ port: valkey.port, username: "app", password: "pw" });
  const result = await client.multiSet(rows(2000).toSpliced(700, 0, ["locked" as never, "v"]));
  assert.deepEqual([result.count, result.failedKeys], [2000, ["locked"]]);
  await bulkError(client.multiGet(["k:1", "locked"]), /NOPERM/);
});

Deno.test("a fault of the whole store is one BulkError", async () => {
  await using valkey = await startValkey({ config: ["maxmemory 1"] });
  await using upstash = await startUpstash();
  const as = (token: string) =>
    new UpstashRedis({ baseURL: upstash.url, auth: { type: "BEARER", token } });
  const cases = [[valkey.client, /OOM/], [as("wrong-token"), /401/], [
    as(upstash.readOnlyToken),
    /NOPERM/,
  ]] as const;
  for (const [client, cause] of cases) {
    const error = await bulkError(client.multiSet(rows(30_000)), cause);
    assert.deepEqual([error.applied, error.unknown, error.failedKeys], [0, 0, []]);
  }
});

Deno.test("entries whose reply is lost are unknown", async () => {
  await using valkey = await startValkey();
  await using upstash = await startUpstash();
  await using toValkey = await startFaultProxy(valkey.port);
  await using toUpstash = await startFaultProxy(Number(new URL(upstash.url).port));
  await using viaValkey = new Valkey(toValkey.port);
  const baseURL = `http://127.0.0.1:${toUpstash.port}`;
  const viaUpstash = new UpstashRedis({ baseURL, auth: { type: "BEARER", token: upstash.token } });
  for (const [client, proxy] of [[viaValkey, toValkey], [viaUpstash, toUpstash]] as const) {
    await client.countAll();
    proxy.replies = onlyOnce(drop);
    const cut = await bulkError(client.multiSet(rows(3000), { concurrency: 1 }));
    assert.deepEqual([cut.applied, cut.unknown, await client.countAll()], [0, 1000, 1000]);
  }
  toValkey.replies = swallow;
  const silent = await bulkError(viaValkey.multiSet(rows(10), { timeout: 0.2 }), /not answered/);
  assert.equal(silent.unknown, 10);
  viaValkey.disconnect();
});

Deno.test("multiGet gives text, bytes or JSON, and never a value that it had to alter", async () => {
  await using valkey = await startValkey();
  await using upstash = await startUpstash();
  const bytes = new Uint8Array([0xff, 0, 1]);
  for (const { client } of [valkey, upstash]) {
    await client.multiSet([["bytes", bytes], ["json", '{"a":[1]}'], ["text", "\ufeffsecret"]]);
    assert.deepEqual(await client.multiGet(["text", "none"]), ["\ufeffsecret", null]);
    assert.deepEqual(await client.multiGet(["none", "bytes"], { as: "bytes" }), [null, bytes]);
    const [parsed] = await client.multiGet<{ a: number[] }>(["json"], { as: "json" });
    assert.deepEqual(parsed?.a, [1]);
    await bulkError(client.multiGet(["text", "bytes"]), /"bytes" is not UTF-8/);
    await bulkError(
      client.multiGet(["text"], { as: "json" }),
      /^The value of "text" is not JSON \(/,
    );
    await assert.rejects(client.multiGet([], { as: "buffer" as never }), TypeError);
  }
});

Deno.test("count and multiDelete take lists of selectors, and exclude", async () => {
  await using valkey = await startValkey();
  await using prefixed = new Valkey(valkey.url, { keyPrefix: "app[1]:" });
  await using upstash = await startUpstash();
  await valkey.client.set("user:1", "outside the prefix");
  const keys = ["user:1", "user:2", "user:admin:1", "log:1", "log:2", "other"];
  for (const client of [prefixed, upstash.client]) {
    await client.multiSet(keys.map((key) => [key, 1] as const));
    const selectors = [{ prefix: "user:" }, { match: "*:1" }];
    const exclude = { prefix: "user:admin:" };
    assert.equal(await client.count(selectors), 4);
    assert.equal(await client.count(selectors, { exclude }), 3);
    await assert.rejects(client.count([]), TypeError);
    await assert.rejects(client.count(undefined as never), TypeError);
    await assert.rejects(client.multiDelete([{ prefix: "log:" }, { prefix: "" }]), /is empty/);
    await assert.rejects(client.multiDelete(["other"], { exclude }), /exclude/);
    assert.deepEqual(await client.multiDelete([]), { ok: true, count: 0 });
    assert.deepEqual(await client.multiDelete(selectors, { exclude }), { ok: true, count: 3 });
    assert.deepEqual(await client.multiGet(keys), [null, null, "1", null, "1", "1"]);
  }
  assert.equal(await valkey.client.exists("user:1"), 1);
});
