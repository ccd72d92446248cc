import assert from "node:assert/strict";
import { Valkey } from "@scope/kvkit";
import { startValkey } from "@scope/kvkit/fixtures";

Deno.test("one key is read, set, listed and deleted under the client's prefix", async () => {
  await using valkey = await startValkey();
  await using client = new Valkey(valkey.url, { keyPrefix: "app:" });
  await valkey.client.set("user:1", "another app's");
  const expiresAt = Date.now() + 3_600_000;
  const list = { type: "list", value: ["a", "b", "c", "d", "e", "f"] } as const;
  const bytes = { base64: "/w==" };

  assert.deepEqual(await client.setEntry("user:1", "Ada", { expiresAt }), {
    replaced: false,
    expiresAt,
  });
  assert((await client.setEntry("user:1", "Grace")).expiresAt! > expiresAt - 60_000);
  assert(await client.ttl("user:1") > 3000);
  assert.deepEqual(await client.setEntry("user:1", "Grace", { expiresAt: null }), {
    replaced: true,
  });
  await client.setEntry("user:2", { ...list, value: [...list.value] });
  await client.setEntry(bytes, new Uint8Array([255]));
  await assert.rejects(client.setEntry("user:2", "text"), /is a list/);

  assert.deepEqual(JSON.parse(JSON.stringify(await client.getEntry(bytes))), {
    key: bytes,
    type: "string",
    value: bytes,
  });
  const users = { prefix: "user:" };
  assert.deepEqual(await Array.fromAsync(client.listEntries(users, { values: "start" })), [[
    { key: "user:1", type: "string", expiresAt: undefined, value: "Grace" },
    { key: "user:2", type: "list", expiresAt: undefined, value: list.value.slice(0, 5), length: 6 },
  ]]);
  assert.deepEqual(await client.countPrefixes(undefined, { limit: 1 }), {
    prefix: "",
    count: 3,
    prefixes: [{ prefix: "user:", count: 2, prefixes: [] }],
    others: 1,
  });

  assert.equal(await client.deleteEntry("user:1", { dryRun: true }), true);
  assert.equal(await client.deleteEntry("user:1"), true);
  assert.equal(await client.deleteEntry("user:1"), false);
  assert.equal(await client.getEntry("user:1"), null);
  assert.equal(await valkey.client.get("user:1"), "another app's");
  assert.throws(() => client.listEntries(users, { limit: 0 }), /limit must be/);
  assert.throws(() => client.listEntries(users, { values: "all" as never }), /values is/);
});
