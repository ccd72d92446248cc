// Who can read, and which server answers.
import assert from "node:assert/strict";
import { UpstashRedis, Valkey } from "@scope/kvkit";
import { startUpstash, startValkey, startValkeyCluster } from "@scope/kvkit/fixtures";
import { countAll, multiSet } from "@scope/kvkit/kv";
import { listed, numbered } from "../../../../support/kv.ts";
import { open } from "../clients.ts";

const LARGE = "x".repeat(60_000);
const ROWS = [...numbered(3), ...numbered(3, "large", () => LARGE)];
const READER = "user reader on nopass %R~* &* +@read +@connection +time +eval_ro +evalsha_ro " +
  "+subscribe +cluster|slots +cluster|info";
const EVENTUAL = { consistency: "eventual" } as const;

const restClient = ({ url }: { url: string }, token: string) =>
  new UpstashRedis({ baseURL: url, auth: { type: "BEARER", token } });

async function assertReadable(kv: Deno.Kv): Promise<void> {
  assert.equal((await kv.get(["n", 1])).value, 1);
  assert.equal((await kv.get(["n", 2], EVENTUAL)).value, 2);
  const found = await kv.getMany([["large", 0], ["large", 1], ["none"]]);
  assert.deepEqual(found.map(({ value }) => value), [LARGE, LARGE, null]);
  assert.deepEqual([(await listed(kv)).length, await countAll({ kv })], [6, 6]);
  for await (const [entry] of kv.watch([["n", 2]])) return assert.equal(entry.value, 2);
}

Deno.test("Upstash is read with the read-only token, and when it is full", async () => {
  await using upstash = await startUpstash();
  await using kv = await open(upstash.client);
  await multiSet(ROWS, { kv });
  const { write } = upstash.requests;
  await using reader = await open(restClient(upstash, upstash.readOnlyToken));
  await assertReadable(reader);
  assert.equal(upstash.requests.write - write, 1, "It asks only once for what it may not do");
  await assert.rejects(reader.set(["a"], 1));

  await using _full = await upstash.fill();
  await using whenFull = await open(upstash.client);
  await assertReadable(whenFull);
});

Deno.test("on Upstash, only an eventual read goes to a replica", async () => {
  await using upstash = await startUpstash();
  await using writer = await open(upstash.client);
  await using first = await open(restClient(upstash, upstash.token));
  await writer.set(["a"], "old");
  await using _lag = await upstash.lagReplica();
  await writer.set(["a"], "new");
  const both = async (kv: Deno.Kv, options?: typeof EVENTUAL) => [
    (await kv.get(["a"], options)).value,
    (await kv.list({ prefix: [] }, options).next()).value?.value,
  ];
  assert.deepEqual(await both(first, EVENTUAL), ["old", "old"]);
  assert.deepEqual(await both(first), ["new", "new"]);
  assert.deepEqual(await both(writer, EVENTUAL), ["new", "new"]);

  // The replica lacks this database, which is no sign of damage.
  const client = restClient(upstash, upstash.token);
  await using later = await open(client, "later");
  client.readYourWritesSyncToken = undefined;
  assert.equal((await later.get(["a"], EVENTUAL)).value, null);
});

Deno.test("a user who may only read reads a primary, and a replica only on request", async () => {
  await using server = await startValkey({ config: [READER] });
  await using kv = await open(server.client);
  await multiSet(ROWS, { kv });
  await using client = new Valkey(server.port, { username: "reader", password: "any" });
  await using reader = await open(client);
  await assertReadable(reader);
  await assert.rejects(reader.set(["a"], 1), /NOPERM/);

  await server.client.replicaof("127.0.0.1", server.port);
  for (const handle of [kv, reader]) {
    await assert.rejects(handle.get(["n", 1]), /READONLY/);
    await assert.rejects(listed(handle), /READONLY/);
    assert.equal((await handle.get(["n", 1], EVENTUAL)).value, 1);
  }
});

Deno.test("a user who may only read reads a cluster", async () => {
  await using cluster = await startValkeyCluster({ config: [READER] });
  await using kv = await open(cluster.client);
  await multiSet(ROWS, { kv });
  const redisOptions = { username: "reader", password: "any" };
  await using client = new Valkey.Cluster(cluster.nodes, { redisOptions });
  await using reader = await open(client);
  await assertReadable(reader);
});
