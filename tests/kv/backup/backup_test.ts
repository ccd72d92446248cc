import assert from "node:assert/strict";
import { DatabaseSync } from "node:sqlite";
import { setTimeout as sleep } from "node:timers/promises";
import { memoryKv, startRemoteKv, startValkey, tempKv } from "@scope/kvkit/fixtures";
import {
  backup,
  copy,
  countAll,
  diff,
  listVersions,
  multiDelete,
  multiGet,
  multiSet,
  openBackup,
  openKv,
  undoChanges,
  wipe,
} from "@scope/kvkit/kv";
import { backupHistory } from "../../../kv/backup/history.ts";
import { sameValue } from "../../../kv/transfer/compare/same_value.ts";
import { bulkError } from "../../support/bulk_error.ts";
import { listed, numbered } from "../../support/kv.ts";
import { assertExpiry, HOUR } from "../../support/kv_backup.ts";
import { finished, ROOT, tempDir } from "../../support/run_deno.ts";
import { seeded } from "../../support/seeded.ts";
import { behindProxy } from "../backends/redis/clients.ts";
import { entriesAt, messagesAt, moment, record, tempBackup } from "./recorder.ts";

function versionsIn(path: string): number {
  const sqlite = new DatabaseSync(path, { readOnly: true });
  const { n } = sqlite.prepare("SELECT count(*) AS n FROM versions").get()!;
  sqlite.close();
  return n as number;
}

Deno.test("every point reads as the store did, in any range and direction", async () => {
  await using kv = await tempKv();
  await using file = await tempBackup();
  const random = seeded(28);
  const values = [1, "", new Uint8Array(), new Uint8Array([0, 255]), new Deno.KvU64(7n), {
    a: [1n],
  }, undefined];
  const states: [Date, [Deno.KvKey, unknown][]][] = [];
  for (let round = 0; round < 8; round++) {
    const keys = Array.from(
      { length: 500 },
      () => [["a", new Uint8Array([0]), true][random(3)], random(900)],
    );
    await multiSet(keys.slice(150).map((key) => [key, values[random(values.length)]]), { kv });
    await multiDelete(round === 5 ? { prefix: ["a"] } : keys.slice(0, 150), { kv });
    await kv.enqueue(round, { delay: HOUR });
    states.push([(await backup(kv, file.path)).at, await listed(kv)]);
  }
  for (const [round, [at, entries]] of states.entries()) {
    using point = await openBackup(file.path, { at });
    assert.deepEqual(point.at, at);
    assert.deepEqual(await listed(point), entries);
    assert.equal(await countAll({ kv: point }), entries.length);
    const last = await Array.fromAsync(
      point.list({ prefix: [] }, { reverse: true, limit: 300, batchSize: 7 }),
    );
    assert.deepEqual(
      last.map(({ key, value }) => [key, value]),
      entries.toReversed().slice(0, 300),
    );
    assert.deepEqual(
      await listed(point, { prefix: ["a"] }),
      entries.filter(([key]) => key[0] === "a"),
    );
    const got = await multiGet(entries.map(([key]) => key), { kv: point });
    assert.deepEqual(got.map(({ key, value }) => [key, value]), entries);
    assert.equal((await messagesAt(file.path, at)).length, round + 1);
  }
});

Deno.test("only what differs is stored, and the file is its owner's alone", async () => {
  await using kv = await tempKv(numbered(100));
  await using file = await tempBackup();
  await backup(kv, file.path);
  await multiSet(numbered(100), { kv });
  await kv.atomic().set(["n", 1], "new").delete(["n", 2]).commit();
  const { at: _, ...result } = await backup(kv, file.path);
  assert.deepEqual(result, { ok: true, count: 1, deleted: 1 });
  assert.equal(versionsIn(file.path), 102);
  assert.deepEqual([...Deno.readDirSync(file.folder)].map(({ name }) => name), ["app.backup"]);

  await using recorder = record(kv, file.path);
  await recorder.caughtUp();
  const modes = [...Deno.readDirSync(file.folder)].map(({ name }) =>
    Deno.statSync(`${file.folder}/${name}`).mode! & 0o777
  );
  assert.deepEqual(modes, [0o600, 0o600, 0o600, 0o600]);
});

Deno.test("a point has the entries that had not expired then, and a copy from it keeps their expiry", async () => {
  await using kv = await tempKv();
  await using file = await tempBackup();
  const expiresAt = Date.now() + HOUR;
  await kv.atomic().set(["long"], 1, { expireIn: HOUR }).set(["short"], 2, { expireIn: 700 })
    .commit();
  const { at } = await backup(kv, file.path);
  await sleep(750);
  assert.equal((await backup(kv, file.path)).deleted, 0);
  assert.deepEqual(await entriesAt(file.path), [[["long"], 1]]);
  using point = await openBackup(file.path, { at });
  assert.equal((await point.get(["short"])).value, 2);
  await using restored = await tempKv();
  assert.deepEqual(await copy(point, restored), { ok: true, count: 1, skipped: 0, expired: 1 });
  await assertExpiry(restored, ["long"], expiresAt);
});

Deno.test("a backup refuses writes, and a time before its first point", async () => {
  await using kv = await tempKv(numbered(1));
  await using file = await tempBackup();
  const before = await moment();
  await backup(kv, file.path);
  await assert.rejects(openBackup(file.path, { at: before }), {
    name: "RangeError",
    message: /first point/,
  });
  using point = await openBackup(file.path);
  for (const write of [point.set(["a"], 1), point.delete(["n", 0]), point.enqueue(1)]) {
    await assert.rejects(write, /can only be read/);
  }
  await assert.rejects(openBackup(file.path, { at: "14:04" as never }), TypeError);
  await assert.rejects(openBackup(`${file.path}.missing`), /does not exist/);
  await assert.rejects(backup(kv, file.path, { keep: 0 }), TypeError);
});

Deno.test("the selection is remembered, and a mirror from it deletes nothing outside", async () => {
  await using kv = await tempKv([[["cache", 1], 1], [["user", 1], 1], [["zone", 1], 1]]);
  await using file = await tempBackup();
  await backup(kv, file.path, {
    selector: { start: ["cache"], end: ["z"] },
    exclude: { prefix: ["cache"] },
  });
  await kv.atomic().set(["cache", 2], 2).set(["user", 2], 2).commit();
  await backup(kv, file.path);
  assert.deepEqual(await entriesAt(file.path), [[["user", 1], 1], [["user", 2], 2]]);
  await assert.rejects(
    backup(kv, file.path, { exclude: { prefix: ["user"] } }),
    /another selection/,
  );

  await kv.set(["user", 3], 3);
  using point = await openBackup(file.path);
  assert.deepEqual(await Array.fromAsync(diff(point, kv)), [{ key: ["user", 3], kind: "extra" }]);
  assert.equal((await copy(point, kv, { mirror: true })).deleted, 1);
  assert.equal((await listed(kv)).length, 5);
});

Deno.test("old history goes and its space is used again, while every later point stays whole", async () => {
  await using kv = await tempKv([[["still"], "here"], [["gone"], 1]]);
  await using file = await tempBackup();
  const realNow = Date.now;
  let days = 0;
  Date.now = () => realNow() + days * 24 * HOUR;
  try {
    const sizes: number[] = [];
    for (; days < 12; days++) {
      await multiSet(numbered(200, "n", () => `${days}`.padEnd(500)), { kv });
      if (days === 1) await kv.delete(["gone"]);
      if (days === 2) await kv.set(["brief"], 1, { expireIn: HOUR });
      await backup(kv, file.path, days === 0 ? { keep: 60 * HOUR } : {});
      sizes.push(Deno.statSync(file.path).size);
    }
    days = 11;
    assert(sizes[11] <= sizes[5] * 1.1, `${sizes}`);
    const oldest = await entriesAt(file.path, new Date(Date.now() - 60 * HOUR));
    assert.deepEqual(oldest, [...numbered(200, "n", () => "8".padEnd(500)), [["still"], "here"]]);
    await assert.rejects(
      openBackup(file.path, { at: new Date(Date.now() - 80 * HOUR) }),
      RangeError,
    );
    assert.equal(versionsIn(file.path), 4 * 200 + 1);
    assert.equal(backupHistory(file.path).gaps.length, 3);

    using point = await openBackup(file.path, { at: new Date(Date.now() - 60 * HOUR) });
    days++;
    await backup(kv, file.path);
    await assert.rejects(point.get(["still"]), /dropped/);
  } finally {
    Date.now = realNow;
  }
});

Deno.test("a second recorder is refused, and so is a file that is something else", async () => {
  await using kv = await tempKv(numbered(3));
  await using file = await tempBackup();
  {
    await using recorder = record(kv, file.path);
    await recorder.caughtUp();
    await Deno.symlink(file.path, `${file.folder}/link`);
    for (const path of [file.path, `${file.folder}/link`]) {
      await assert.rejects(backup(kv, path), /Another recorder/);
    }
    await Deno.rename(file.path, `${file.folder}/moved`);
    await bulkError(recorder.finish(), /moved or removed/);
  }
  for (const content of ['{"key":[]}\n'.repeat(100), "x"]) {
    await Deno.writeTextFile(`${file.folder}/other`, content, { mode: 0o644 });
    await assert.rejects(backup(kv, `${file.folder}/other`), /is not a backup/);
    assert.equal(await Deno.readTextFile(`${file.folder}/other`), content);
    assert.equal(Deno.statSync(`${file.folder}/other`).mode! & 0o777, 0o644);
  }
  for (const path of [kv.path, file.folder]) {
    await assert.rejects(backup(kv, path), /is not a backup/);
  }
  assert.deepEqual(await listed(kv), numbered(3));
});

Deno.test("a full disk leaves the earlier points, and the recording goes on afterwards", async () => {
  await using kv = await tempKv(numbered(10));
  await using server = await startValkey();
  using source = await openKv(server.client);
  await copy(kv, source);
  await using file = await tempBackup();
  await backup(source, file.path);
  await multiSet(numbered(100, "large", () => new Uint8Array(50_000)), { kv: source });
  const command = [
    Deno.execPath(),
    "run",
    "-A",
    "--quiet",
    "--no-code-cache",
    `${ROOT}cli/mod.ts`,
    "backup",
    server.url,
    file.path,
  ];
  const limited = new Deno.Command("sh", {
    args: ["-c", `trap "" XFSZ; ulimit -f 2000; exec "$@"`, "sh", ...command],
    stdin: "piped",
    stdout: "piped",
    stderr: "piped",
  });
  const { code, stderr } = await finished(limited.spawn());
  assert.equal(code, 1);
  assert.match(stderr, /disk/);
  assert.deepEqual(await entriesAt(file.path), numbered(10));
  assert.equal((await backup(source, file.path)).count, 100);
});

Deno.test("it says when the source was wiped, rolled back or replaced, and keeps the earlier points", async () => {
  await using file = await tempBackup();
  const storePath = `${file.folder}/app.db`;
  async function step(work: (kv: Deno.Kv) => Promise<unknown>) {
    using kv = await openKv(storePath);
    await work(kv);
    return await backup(kv, file.path);
  }
  const { at } = await step((kv) => multiSet(numbered(50), { kv }));
  const older = await Deno.readFile(storePath);
  assert.equal((await step((kv) => kv.set(["n", 1], "newer"))).warning, undefined);
  await Deno.writeFile(storePath, older);
  // These writes take its versionstamps past the recorded ones.
  const rolledBack = await step((kv) => Promise.all([1, 2, 3].map((n) => kv.set(["later", n], n))));
  assert.match(rolledBack.warning!, /rolled back/);
  assert.match((await step((kv) => wipe({ kv }))).warning!, /wiped: of 53 .* 0 are left/);
  await Deno.rename(storePath, `${storePath}.old`);
  assert.match((await step((kv) => kv.set(["fresh"], 1))).warning!, /another database/);
  assert.equal(backupHistory(file.path).warnings.length, 3);
  assert.deepEqual(await entriesAt(file.path, at), numbered(50));
});

Deno.test("a server that has lost only new keys, and has been written to since, is noticed", async () => {
  await using server = await startValkey();
  await using file = await tempBackup();
  async function step(work: (kv: Deno.Kv) => Promise<unknown>) {
    using kv = await openKv(server.url);
    await work(kv);
    return (await backup(kv, file.path)).warning;
  }
  await step((kv) => multiSet(numbered(3), { kv }));
  assert.equal(await step((kv) => kv.delete(["n", 0])), undefined);
  // The restart goes back to this state.
  await server.client.save();
  await step((kv) => kv.set(["lost"], 1));
  await server.restart();
  assert.match((await step((kv) => kv.set(["new"], 1)))!, /rolled back/);
});

Deno.test("a recorder outlasts an outage of its server", async () => {
  await using server = await behindProxy("Valkey");
  await using file = await tempBackup();
  await multiSet(numbered(20), { kv: server.direct });
  await using recorder = record(server.kv, file.path, { timeout: 5 });
  const at = await recorder.caughtUp();
  await server.proxy.stop();
  await server.direct.set(["n", 1], "during");
  await recorder.pass(({ error }) => error);
  await server.proxy.start();
  await recorder.caughtUp();
  assert.deepEqual(await entriesAt(file.path), await listed(server.direct));
  assert.deepEqual(recorder.passes.filter(({ warning }) => warning), []);
  assert.deepEqual(await entriesAt(file.path, at), numbered(20));
});

Deno.test("large values are recorded and read back in pages", async () => {
  const entries = numbered(250, "n", (n) => new Uint8Array(60_000).fill(n));
  await using kv = await tempKv(entries);
  await using file = await tempBackup();
  await using recorder = record(kv, file.path);
  await recorder.pass(({ whole }) => whole);
  await multiSet(
    entries.slice(0, 120).map(([key], n) => entries[n] = [key, "x".repeat(30_000 + n)]),
    { kv },
  );
  await recorder.finish();
  using point = await openBackup(file.path);
  await using restored = await tempKv();
  await copy(point, restored);
  assert.deepEqual(await listed(restored), entries);
});

Deno.test("a recorder goes on with the database that replaces a flushed one", async () => {
  await using server = await startValkey();
  using kv = await openKv(server.client, { onError() {} });
  await using file = await tempBackup();
  await multiSet(numbered(20), { kv });
  await using recorder = record(kv, file.path);
  const at = await recorder.caughtUp();
  await server.client.flushall();
  await recorder.pass(({ error }) => /gone/.test(`${error}`));
  const warned = recorder.pass(({ warning }) => warning);
  using app = await openKv(server.client);
  await app.set(["fresh"], 1);
  assert.match((await warned).warning!, /another database/);
  await recorder.finish();
  assert.deepEqual(await entriesAt(file.path), [[["fresh"], 1]]);
  assert.deepEqual(await entriesAt(file.path, at), numbered(20));
});

Deno.test("a remote and a store in memory are recorded too", async () => {
  await using remote = await startRemoteKv(numbered(1500));
  await using memory = await memoryKv(numbered(1500));
  await memory.enqueue("job", { delay: HOUR });
  for (const [kv, messages] of [[remote.kv, 0], [memory, 1]] as const) {
    await using file = await tempBackup();
    await backup(kv, file.path);
    await kv.atomic().set(["n", 1], "new").delete(["n", 1200]).commit();
    const { count, deleted } = await backup(kv, file.path);
    assert.deepEqual([count, deleted], [1, 1]);
    assert.deepEqual(await entriesAt(file.path), await listed(kv));
    assert.equal((await messagesAt(file.path)).length, messages);
    const { hasQueue, isExact } = backupHistory(file.path);
    assert.deepEqual([hasQueue, isExact], [messages > 0, messages > 0]);
  }
});

Deno.test("a CryptoKey in a file is restored, and its deletion undone", async () => {
  const key = await crypto.subtle.generateKey({ name: "HMAC", hash: "SHA-256" }, true, ["sign"]);
  await using kv = await tempKv();
  await using restored = await tempKv();
  await using file = await tempBackup();
  await kv.set(["signing"], { key });
  // Deno 2.5 stores an empty object in its place.
  const stored = await listed(kv);
  const { at } = await backup(kv, file.path);
  await kv.delete(["signing"]);
  await backup(kv, file.path);
  using point = await openBackup(file.path, { at });
  assert((await copy(point, restored)).ok && (await undoChanges(file.path, kv, { from: at })).ok);
  for (const store of [restored, kv]) assert(sameValue(await listed(store), stored));
});

Deno.test("a key's versions, and the changes over time", async () => {
  await using kv = await tempKv(numbered(5));
  await using file = await tempBackup();
  const times = [(await backup(kv, file.path)).at];
  for (
    const write of [
      () => kv.set(["n", 1], "b"),
      () => kv.delete(["n", 1]),
      () => kv.set(["n", 1], "c"),
    ]
  ) {
    await write();
    times.push((await backup(kv, file.path)).at);
    await backup(kv, file.path);
  }
  const versions = await Array.fromAsync(listVersions(file.path, ["n", 1]));
  assert.deepEqual(
    versions.map(({ at, kind, value }) => [at, kind, value]),
    [[times[0], "added", 1], [times[1], "changed", "b"], [times[2], "deleted", undefined], [
      times[3],
      "added",
      "c",
    ]],
  );
  const { from, points, steps } = backupHistory(file.path);
  const sums = (["added", "changed", "deleted"] as const).map((kind) =>
    steps.reduce((sum, step) => sum + step[kind], 0)
  );
  assert.deepEqual([from, points, sums], [times[0], 7, [1, 1, 1]]);
});

Deno.test("a handle that kvkit did not open has only its changes recorded", async () => {
  await using folder = await tempDir();
  const path = `${folder.path}/app.backup`;
  using kv = await Deno.openKv(":memory:");
  await kv.atomic().set(["a"], { tags: new Set([1n]) }).set(["b"], "a\\b").commit();
  assert.equal((await backup(kv, path)).count, 2);
  assert.equal((await backup(kv, path)).count, 0);
  await kv.set(["b"], "changed");
  assert.equal((await backup(kv, path)).count, 1);
});
