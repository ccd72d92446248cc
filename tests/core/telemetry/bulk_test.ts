import assert from "node:assert/strict";
import { startStores } from "../../kv/telemetry/stores.ts";
import { type ExportedSpan, startCollector } from "../../support/collector.ts";

const counts = (spans: ExportedSpan[]) =>
  spans.map(({ attributes: a }) =>
    [
      a["db.operation.name"],
      a["kvkit.key.count"],
      a["kvkit.bulk.failed"] || undefined,
      a["error.type"],
    ]
      .filter((part) => part !== undefined).join(" ")
  );

Deno.test("a bulk call on Deno KV is one span with its counts", async () => {
  await using servers = await startStores();
  await using collector = startCollector();
  const { file, valkey, remote } = servers.stores;
  await collector.run(async ({ request }, { stores, folder }) => {
    const kvkit = await import("@scope/kvkit/kv");
    const rows = Array.from({ length: 1500 }, (_, n) => [["PLANTED", n], "PLANTED"] as const);
    const all = { prefix: ["PLANTED"] };
    for (const [name, [address, options]] of Object.entries(stores)) {
      using kv = await kvkit.openKv(address, options);
      using other = await kvkit.openKv(":memory:");
      await request(name, async () => {
        await kvkit.multiSet([...rows, [["PLANTED", "big"], "x".repeat(70_000)]], { kv });
        await kvkit.multiGet([["PLANTED", 1], ["PLANTED", 2]], { kv });
        await kvkit.countAll({ kv });
        await Array.fromAsync(kvkit.scan(all, { kv }));
        await kvkit.updateEach({ start: ["PLANTED", 0], end: ["PLANTED", 2] }, async () => {
          await other.get(["users", 1]);
          return { value: 1 };
        }, { kv });
        await kvkit.exportToFile(`${folder}/${name}.ndjson`, all, { kv });
        await kvkit.importEntries(kvkit.exportEntries(all, { kv }), { kv: other });
        await Array.fromAsync(kvkit.diff(kv, other));
        await kvkit.setEntry(["PLANTED", 1], 1, { kv });
        await kvkit.deleteEntry(["PLANTED", 1], { kv });
        await kvkit.wipe({ kv });
        await kvkit.setBlob(["PLANTED"], "PLANTED".repeat(50_000), { kv });
        await (await kvkit.getBlob(["PLANTED"], { kv }))!.text();
        await assert.rejects(kvkit.multiSet(
          function* () {
            yield rows[0];
            throw new RangeError("PLANTED");
          }(),
          { kv },
        ));
      });
    }
    using own = await Deno.openKv(":memory:");
    using quiet = await kvkit.openKv(":memory:", { telemetry: false });
    await request("others", async () => {
      await kvkit.multiSet(rows, { kv: own });
      await kvkit.multiSet(rows, { kv: quiet });
      await kvkit.setBlob(["a"], "b", { kv: quiet });
    });
  }, { stores: { file, valkey, remote }, folder: servers.folder });

  for (const name of ["file", "valkey", "remote"]) {
    assert.deepEqual(
      counts(collector.childrenOf(name)).sort(),
      [
        ...["multiSet 1500 1", "multiGet 2", "countAll 1500", "scan 1500"],
        ...["updateEach 2", "get 1", "get 1", "exportToFile 1500"],
        ...["importEntries 1500", "exportEntries 1500", "diff 1500", "setEntry", "deleteEntry"],
        ...["wipe 1499", "setBlob", "getBlob 0", "readBlob 6", "multiSet 1 RangeError"],
      ].sort(),
      name,
    );
  }
  assert.equal(collector.childrenOf("valkey")[0].name, "multiSet shop");
  assert.deepEqual(counts(collector.childrenOf("others")), ["multiSet 1500"]);
  assert.equal(collector.spans().filter(({ scope }) => scope !== "test").length, 3 * 18 + 1);
});

Deno.test("a bulk call on a client is one span with its counts", async () => {
  await using servers = await startStores();
  await using collector = startCollector();
  const { valkey: { url }, upstash } = servers;
  await collector.run(async ({ request }, { url, baseURL, token }) => {
    const { copy, diff, UpstashRedis, Valkey } = await import("@scope/kvkit");
    await using valkey = new Valkey(`${url}/1`);
    const upstash = new UpstashRedis({ baseURL, auth: { type: "BEARER", token } });
    const rows = Array.from({ length: 1500 }, (_, n) => [`PLANTED:${n}`, "PLANTED"] as const);
    for (const [name, client] of Object.entries({ valkey, upstash })) {
      await request(name, async () => {
        await client.multiSet(rows);
        await client.countAll();
        await client.setEntry("PLANTED:1", "PLANTED");
        await new Response(client.exportEntries({ prefix: "PLANTED" })).text();
        await client.multiDelete(["PLANTED:1"]);
      });
    }
    await request("both", async () => {
      await copy(valkey, upstash, { overwrite: true });
      await Array.fromAsync(diff(valkey, upstash));
    });
  }, { url, baseURL: upstash.url, token: upstash.token });

  for (const name of ["valkey", "upstash"]) {
    assert.deepEqual(
      counts(collector.childrenOf(name)),
      ["multiSet 1500", "countAll 1500", "setEntry", "exportEntries 1500", "multiDelete 1"],
    );
  }
  assert.deepEqual(counts(collector.childrenOf("both")), ["copy 1499", "diff 1499"]);
  assert.equal(collector.spans().filter(({ scope }) => scope !== "test").length, 12);
});
