import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { copy, diff, type RedisBulk, Valkey } from "@scope/kvkit";
import { startUpstash, startValkey, startValkeyCluster } from "@scope/kvkit/fixtures";
import { bulkError } from "../../support/bulk_error.ts";
import { backupOf, callsOf, fillWithPendingEntries, items, startLimited } from "../helpers.ts";

const LATER = Date.now() + 3_600_000;
const BINARY_NAME = Buffer.from([98, 255]);

type Options = NonNullable<Parameters<RedisBulk["importEntries"]>[1]>;
const WAYS = {
  copy: (from: RedisBulk, to: RedisBulk, { selectors, ...options }: Options = {}) =>
    copy(from, to, { mirror: true, selector: selectors, ...options }),
  import: async (from: RedisBulk, to: RedisBulk, options: Options = {}) =>
    await to.importEntries(new Blob([await backupOf(from)]).stream(), { mirror: true, ...options }),
};

async function fill(client: Valkey): Promise<void> {
  await client.flushall();
  await client.mset("same", 1, "changed", 1, "retyped", 1, "gone", 1, "lasting", 1);
  await client.set(BINARY_NAME, 1);
  await client.set("expiring", 1, "PXAT", LATER);
  await client.rpush("long", ...items(3000));
  await client.sadd("large", ...items(3000));
  await fillWithPendingEntries(client);
}

for (const [way, mirror] of Object.entries(WAYS)) {
  Deno.test(`a mirror by ${way}`, async (t) => {
    await using source = await startValkey();
    await using valkey = await startValkey();
    await using cluster = await startValkeyCluster();
    await using upstash = await startUpstash();
    const from = source.client;

    for (const [kind, { client: to }] of Object.entries({ valkey, cluster, upstash })) {
      await t.step(`writes what differs to ${kind}, expiry too, and deletes the rest`, async () => {
        await fill(from);
        assert.deepEqual(await mirror(from, to), { ok: true, count: 10, skipped: 0, deleted: 0 });
        assert.deepEqual(await mirror(from, to), { ok: true, count: 0, skipped: 10, deleted: 0 });
        await from.del("gone", "retyped", BINARY_NAME);
        await from.pipeline().set("changed", 2).set("new", 1).sadd("retyped", 1).lset("long", -1, 0)
          .pexpireat("lasting", LATER).pexpireat("expiring", LATER + 1).exec();
        const expected = { ok: true, count: 6, skipped: 3, deleted: 2 };
        for (const dryRun of [true, false]) {
          const deleted: string[] = [];
          const onDelete = (key: string) => deleted.push(key);
          assert.deepEqual(await mirror(from, to, { dryRun, onDelete }), expected);
          assert.deepEqual(deleted.sort(), ["b\ufffd", "gone"]);
        }
        assert.deepEqual(await Array.fromAsync(diff(from, to)), []);
        assert.equal(await to.pexpiretime("expiring"), LATER + 1);
        assert.equal(await to.pexpiretime("lasting"), LATER);
      });
    }

    await t.step("keeps to its selectors, and to the destination's keyPrefix", async () => {
      await Promise.all([from.flushall(), valkey.client.flushall()]);
      await using to = new Valkey(valkey.url, { keyPrefix: "é:" });
      await from.mset("user:1", 1, "log:1", 1);
      await to.mset("user:2", 1, "user:admin", 1, "log:2", 1);
      await valkey.client.set("user:3", 1);
      const deleted: string[] = [];
      await mirror(from, to, {
        selectors: { prefix: "user:" },
        exclude: { match: "*:admin" },
        onDelete: (key) => deleted.push(key),
      });
      assert.deepEqual(deleted, ["user:2"]);
      const left = ["user:3", "é:log:2", "é:user:1", "é:user:admin"];
      assert.deepEqual((await valkey.client.keys("*")).sort(), left);
    });

    await t.step("takes an empty source only with allowEmpty", async () => {
      const to = valkey.client;
      const selectors = { prefix: "é:" };
      assert.match((await bulkError(mirror(from, to, { selectors }))).message, /allowEmpty/);
      await from.flushall();
      assert.match((await bulkError(mirror(from, to))).message, /allowEmpty/);
      await assert.rejects(mirror(from, to, { overwrite: false }), TypeError);
      assert.equal((await mirror(from, to, { allowEmpty: true })).deleted, 4);
    });
  });
}

Deno.test("a mirror deletes nothing unless the whole source was read", async () => {
  await using source = await startLimited("resetkeys ~a* ~kvkit*");
  await using destination = await startValkey();
  const to = destination.client;
  await source.admin.mset("a1", 1, "a2", 2, "secret", 3);
  await to.mset("extra", 1, "secret", 0);
  const copied = await copy(source.client, to, { mirror: true });
  assert.deepEqual([copied.failedKeys, copied.count, copied.deleted], [["secret"], 2, 0]);

  const lines = (await backupOf(source.admin)).split(/(?<=\n)/);
  for (const damaged of [lines.slice(0, -1), [lines[0], "{\n", lines[2]]]) {
    const imported = await to.importEntries(new Blob(damaged).stream(), { mirror: true });
    assert.deepEqual([imported.ok, imported.deleted], [false, 0]);
  }
  assert.equal(await to.exists("extra"), 1);
});

Deno.test("a mirror deletes nothing after its source has restarted", async (t) => {
  await using single = await startValkey();
  await using cluster = await startValkeyCluster();
  await using destination = await startUpstash([["a", 1], ["b", 1], ["c", 1]]);
  const sources = [[single.client, single], [cluster.client, cluster.servers[0]]] as const;
  for (const [from, server] of sources) {
    await t.step(from.isCluster ? "a node of a cluster" : "a server", async () => {
      await from.multiSet([["a", 1], ["b", 1], ["c", 1], ["d", 1]]);
      let restart: Promise<void> | undefined;
      // The keys have been listed, and are yet to be read.
      destination.fault = ({ commands }) => {
        if (commands.some(([name]) => name.startsWith("EVAL"))) restart ??= server.restart();
        return restart;
      };
      await bulkError(copy(from, destination.client, { mirror: true }), /source was lost/);
      assert.equal(await destination.client.exists("a", "b", "c"), 3);
    });
  }
});

Deno.test("a backup whose keys have all expired is an empty source", async () => {
  await using server = await startValkey();
  await server.client.set("user", 1);
  const line = JSON.stringify({ key: "session", type: "string", value: "1", expiresAt: 1 });
  await bulkError(server.client.importEntries(line, { mirror: true }), /expired; set allowEmpty/);
  assert.equal(await server.client.exists("user"), 1);
});

Deno.test("a mirror follows keys that come and go while it runs", async () => {
  await using source = await startUpstash([["stays", 1], ["goes", 1]]);
  await using destination = await startValkey();
  await using direct = new Valkey(source.tcpUrl);
  await destination.client.mset("goes", 1, "comes", 0);
  // The first script reads the keys that the scan has found.
  source.fault = async ({ commands }) => {
    if (!commands.some(([name]) => name.startsWith("EVAL"))) return;
    source.fault = undefined;
    await Promise.all([direct.del("goes"), direct.set("comes", 1)]);
  };
  const result = await copy(source.client, destination.client, { mirror: true });
  assert.deepEqual(result, { ok: true, count: 2, skipped: 0, deleted: 1 });
  assert.deepEqual(await Array.fromAsync(diff(source.client, destination.client)), []);
});

Deno.test("a mirror of an equal store, or onto itself, changes no key", async () => {
  await using a = await startValkey();
  await using b = await startValkey();
  await fill(a.client);
  await copy(a.client, b.client);
  await b.client.config("RESETSTAT");
  await copy(a.client, b.client, { mirror: true });
  assert.deepEqual(await callsOf(b.client, "restore", "mset", "set", "rename"), [0, 0, 0, 0]);
  await using twin = new Valkey(a.url);
  const result = await copy(a.client, twin, { mirror: true });
  assert.deepEqual(result, { ok: true, count: 0, skipped: 10, deleted: 0 });
  await using within = new Valkey(a.url, { keyPrefix: "l" });
  await bulkError(copy(within, twin, { mirror: true }));
  assert.equal(await a.client.dbsize(), 10);
});
