import assert from "node:assert/strict";
import { startRemoteKv, startValkey, tempKv } from "@scope/kvkit/fixtures";
import { copy, multiDelete, multiSet, openKv } from "@scope/kvkit/kv";
import { bulkError } from "../../../support/bulk_error.ts";
import { listed, numbered } from "../../../support/kv.ts";
import { assertExpiry, HOUR, tamper } from "../../../support/kv_backup.ts";
import { behindProxy, onEveryClient, open } from "../../backends/redis/clients.ts";
import { follow } from "./follower.ts";
import { openSqlite } from "../../../support/sqlite.ts";

const failed = ({ error }: { error?: Error }) => error;

async function readsOnlyChanges(from: Deno.Kv, size: number) {
  await multiSet([...numbered(size), [["cache", 1], 1]], { kv: from });
  await using to = await tempKv([[["junk"], 1], [["cache", 2], 2]]);
  const compared = new Set<unknown>();
  await using follower = follow(from, to, {
    exclude: { prefix: ["cache"] },
    expireIn: ({ key }) => void compared.add(key.join()),
  });
  await follower.pass();
  compared.clear();
  // As many keys come as go, and one comes and goes.
  await from.atomic().set(["n", 1], "changed").set(["n", 2], 2, { expireIn: HOUR })
    .delete(["n", 3]).delete(["n", size - 1]).set(["n", 3.5], 1).set(["z"], 1)
    .set(["brief"], 1).set(["cache", 3], 3).commit();
  const expiresAt = Date.now() + HOUR;
  await from.delete(["brief"]);
  const result = await follower.finish();
  assert.deepEqual(result, { ok: true, count: size + 4, skipped: 0, deleted: 3 });
  assert.deepEqual(compared, new Set(["n,1", "n,2", "n,3.5", "z"]));
  assert.deepEqual(await listed(to), [[["cache", 2], 2], ...(await listed(from)).slice(2)]);
  await assertExpiry(to, ["n", 2], expiresAt - 60_000);
}

Deno.test("file: the last pass reads only what has changed", async () => {
  await using from = await tempKv();
  await readsOnlyChanges(from, 9000);
});

onEveryClient({
  async "the last pass reads only what has changed"({ open, call }) {
    await using from = await open("followed");
    await readsOnlyChanges(from, 300);
    assert.equal(await call("HGET", "kvkit:{followed}:meta", "snapshots"), null);
  },
});

Deno.test("a file is followed through mass deletes, and its log can start over", async () => {
  await using from = await tempKv(numbered(10_000));
  await using to = await tempKv();
  await using follower = follow(from, to);
  await follower.pass();
  await multiDelete({ start: ["n", 10], end: ["n", 9990] }, { kv: from });
  await follower.pass();
  const sqlite = openSqlite(from.path);
  assert.equal(sqlite.prepare("PRAGMA wal_checkpoint(TRUNCATE)").get()!.busy, 0);
  sqlite.close();
  await multiSet(numbered(20), { kv: from });
  await from.delete(["n", 9999]);
  assert.equal((await follower.finish()).deleted, 9981);
  assert.deepEqual(await listed(to), await listed(from));
  assert.equal(follower.passes.filter(({ whole }) => whole).length, 1);
});

Deno.test("a remote is read whole, and not again until the last pass", async () => {
  await using remote = await startRemoteKv(numbered(50));
  await using to = await tempKv();
  await using follower = follow(remote.kv, to, { expireIn: HOUR });
  await follower.pass();
  await remote.kv.atomic().delete(["n", 1]).set(["n", 2], "changed").commit();
  assert.deepEqual(await follower.finish(), { ok: true, count: 51, skipped: 0, deleted: 1 });
  assert.deepEqual(follower.passes.map(({ whole }) => whole), [true, true]);
  assert.deepEqual(await listed(to), await listed(remote.kv));
});

for (const end of ["source", "destination"]) {
  Deno.test(`it outlasts an outage of the ${end}`, async () => {
    await using server = await behindProxy("Valkey");
    await using file = await tempKv();
    const [from, to] = end === "source" ? [server.kv, file] : [file, server.kv];
    const app = end === "source" ? server.direct : file;
    await multiSet(numbered(20), { kv: app });
    await using follower = follow(from, to, { timeout: 5 });
    await follower.pass();
    await server.proxy.stop();
    await app.atomic().delete(["n", 1]).set(["n", 2], "during").commit();
    await follower.pass(failed);
    await server.proxy.start();
    await follower.pass();
    await app.set(["n", 3], "after");
    assert((await follower.finish()).ok);
    assert.deepEqual(await listed(server.direct), await listed(file));
    assert.equal((await listed(file)).length, 19);
  });
}

Deno.test("a last pass that cannot be made rejects", async () => {
  await using from = await tempKv(numbered(3));
  await using remote = await startRemoteKv();
  await using follower = follow(from, remote.kv, { timeout: 2 });
  await follower.pass();
  remote.fault = () => ({ status: 400, message: "down" });
  assert.equal((await bulkError(follower.finish(), /down/)).applied, 3);
});

Deno.test("what a destination lost between two passes is written again", async () => {
  await using from = await tempKv(numbered(5));
  await using to = await tempKv();
  await using follower = follow(from, to);
  await follower.pass();
  tamper(to, "DELETE FROM kv");
  assert((await follower.finish()).ok);
  assert.deepEqual(await listed(to), numbered(5));
});

Deno.test("a destination without durability is filled again after a restart", async () => {
  await using server = await startValkey();
  await using from = await tempKv(numbered(5));
  using to = await openKv(server.client, { durability: "none" });
  // The latest commit is then a delete, which an empty store seems to have.
  await to.set(["junk"], 1);
  await using follower = follow(from, to);
  await follower.pass();
  await server.restart();
  assert((await follower.finish()).ok);
  assert.deepEqual(await listed(to), numbered(5));
});

Deno.test("a last pass with nothing to write still asks the destination", async () => {
  await using server = await startValkey();
  await using from = await tempKv();
  await from.set(["session"], 1, { expireIn: HOUR });
  using to = await openKv(server.client, { onError() {} });
  // The restart goes back to this state.
  await server.client.save();
  await using follower = follow(from, to);
  await follower.pass();
  await server.restart();
  assert((await follower.finish()).ok);
  assert.deepEqual(await listed(to), [[["session"], 1]]);
});

Deno.test("a source file that has been replaced is not taken for unchanged", async () => {
  await using from = await tempKv(numbered(3));
  await using to = await tempKv();
  await using follower = follow(from, to, { timeout: 1 });
  await follower.pass();
  await Deno.copyFile(from.path, `${from.path}.new`);
  await Deno.rename(`${from.path}.new`, from.path);
  await bulkError(follower.finish(), /replaced by another file/);
});

for (const durability of ["safe", "none"] as const) {
  Deno.test(`a standby outlives its source's data, with durability ${durability}`, async () => {
    await using server = await startValkey();
    using from = await openKv(server.client, { durability });
    await multiSet(numbered(30), { kv: from });
    await using standby = await tempKv();
    await using follower = follow(from, standby);
    await follower.pass();
    await server.client.flushall();
    await using restarted = await open(server.client);
    await restarted.set(["n", 1], "new");
    await bulkError(follower.finish(), /may have lost its data|gone/);
    assert.deepEqual(await listed(standby), numbered(30));
  });
}

Deno.test("a standby outlives a source that loses its data during the first pass", async () => {
  await using server = await startValkey();
  using from = await openKv(server.client, { durability: "none" });
  await multiSet(numbered(30), { kv: from });
  await using standby = await tempKv(numbered(30));
  let loss: Promise<unknown> | undefined;
  const onProgress = () => loss ??= Promise.all([server.client.flushall(), from.set(["new"], 1)]);
  await using follower = follow(from, standby, { onProgress });
  await bulkError(follower.finish(), /may have lost its data/);
  assert.deepEqual(await listed(standby), numbered(30));
});

Deno.test("what no later pass could mend ends it at once", async () => {
  await using from = await tempKv(numbered(3));
  await using to = await tempKv();
  await using empty = await tempKv();
  await bulkError(follow(from, from).result, /cannot follow itself/);
  await bulkError(follow(empty, to).result, /allowEmpty/);
  await using readOnly = await startRemoteKv([], {
    fault: ({ kind }) => kind === "write" ? { status: 400, message: "read-only" } : undefined,
  });
  await bulkError(follow(from, readOnly.kv).result, /read-only/);
  const onProgress = () => assert.fail("from the callback");
  await bulkError(follow(from, to, { onProgress }).result, /from the callback/);

  await using follower = follow(from, to, {
    expireIn: ({ key }) => key[0] === "bad" ? -1 : undefined,
  });
  await follower.pass();
  await from.set(["bad"], 1);
  assert.deepEqual((await follower.result).failedKeys, [["bad"]]);

  const { signal } = new AbortController();
  for (const options of [{ follow: true }, { follow: signal, dryRun: true }]) {
    await assert.rejects(copy(from, to, options as object), TypeError);
  }
});
