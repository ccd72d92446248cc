import assert from "node:assert/strict";
import { startRemoteKv, tempKv } from "@scope/kvkit/fixtures";
import {
  copy,
  countAll,
  diff,
  exportEntries,
  importEntries,
  multiGet,
  multiSet,
  replaceLocalDataWithRemote as pull,
  scan,
  wipe,
} from "@scope/kvkit/kv";
import { listed, numbered } from "../../../support/kv.ts";
import { ALL, assertExpiry, backupOf, expireUnswept, HOUR } from "../../../support/kv_backup.ts";

const ENTRIES = [
  { key: ["session"], value: "s", expireIn: HOUR },
  { key: ["user"], value: "u" },
];

const MOVES: Record<string, (from: Deno.Kv, kv: Deno.Kv, options?: object) => Promise<unknown>> = {
  import: (from, kv, options) =>
    importEntries(exportEntries(ALL, { kv: from }), { kv, ...options }),
  copy,
  pull: (from, kv, options) => pull(from, undefined, { kv, ...options }),
};

for (const [name, move] of Object.entries(MOVES)) {
  Deno.test(`${name} keeps expiry as a point in time, and leaves out what has expired`, async () => {
    await using from = await tempKv([...ENTRIES, [["gone"], 1]]);
    expireUnswept(from, ["gone"]);
    const [{ expiresAt }] = await multiGet([["session"]], { kv: from });
    await using kv = await tempKv();
    await move(from, kv);
    assert.deepEqual(await listed(kv), [[["session"], "s"], [["user"], "u"]]);
    await assertExpiry(kv, ["session"], expiresAt);
    await assertExpiry(kv, ["user"], undefined);
  });

  Deno.test(`${name}: a number from expireIn wins, and undefined keeps the entry's own`, async () => {
    await using from = await tempKv(ENTRIES);
    const now = Date.now();
    await using all = await tempKv();
    await move(from, all, { expireIn: 5 * HOUR });
    await assertExpiry(all, ["session"], now + 5 * HOUR);
    await using some = await tempKv();
    const expireIn = ({ expiresAt }: { expiresAt?: number }) => expiresAt ? undefined : 9 * HOUR;
    await move(from, some, { expireIn });
    await assertExpiry(some, ["session"], now + HOUR - 60_000);
    await assertExpiry(some, ["user"], now + 9 * HOUR);
  });
}

Deno.test("a pull that goes through its temporary file keeps expiry", async () => {
  await using from = await tempKv([
    ...numbered(400, "big", () => new Uint8Array(60_000)),
    ...ENTRIES,
  ]);
  const [{ expiresAt }] = await multiGet([["session"]], { kv: from });
  await using kv = await tempKv();
  assert.deepEqual(await pull(from, undefined, { kv }), { ok: true, count: 402, deleted: 0 });
  await assertExpiry(kv, ["session"], expiresAt);
});

Deno.test("an import counts what has expired since, and expireIn does not bring it back", async () => {
  await using from = await tempKv(ENTRIES);
  const backup = (await backupOf(from)).replace(/"expiresAt":\d+/, '"expiresAt":1000');
  for (const options of [{ dryRun: true }, {}, { expireIn: HOUR }]) {
    await using kv = await tempKv();
    const result = await importEntries(backup, { kv, ...options });
    assert.deepEqual(result, { ok: true, count: 1, expired: 1, skipped: 0 });
    assert.equal((await kv.get(["session"])).value, null);
  }
});

Deno.test("an entry that has expired and is not swept does not exist", async () => {
  await using kv = await tempKv([...numbered(1000, "n", () => "old"), [["user"], 1]]);
  expireUnswept(kv, ["n"]);
  assert.equal((await listed(kv)).length, 1001);
  assert.equal(await countAll({ kv }), 1);
  assert.equal((await Array.fromAsync(scan(ALL, { kv }))).length, 1);
  assert.deepEqual(await multiGet([["n", 1]], { kv }), [
    { key: ["n", 1], value: null, versionstamp: null },
  ]);

  await using from = await tempKv([...numbered(1000), [["user"], 1]]);
  assert.equal((await Array.fromAsync(diff(from, kv))).length, 1000);
  const result = await importEntries(await backupOf(from), { kv });
  assert.deepEqual(result, { ok: true, count: 1000, skipped: 1 });
  assert.deepEqual(await listed(kv), await listed(from));
  await assertExpiry(kv, ["n", 999], undefined);
});

Deno.test("a wipe and a pull remove unswept entries too, without counting them", async () => {
  await using remote = await startRemoteKv([[["user"], 1]]);
  await using kv = await tempKv(numbered(600));
  expireUnswept(kv, ["n"]);
  assert.deepEqual(await pull(remote.kv, undefined, { kv }), { ok: true, count: 1, deleted: 0 });
  assert.deepEqual(await listed(kv), [[["user"], 1]]);
  await multiSet(numbered(600), { kv });
  expireUnswept(kv, ["n"]);
  assert.deepEqual(await wipe({ kv }), { ok: true, count: 1 });
  assert.deepEqual(await listed(kv), []);
});

Deno.test("a scan into multiSet keeps expiry, unless expireIn is given", async () => {
  await using from = await tempKv(ENTRIES);
  const [{ expiresAt }] = await multiGet([["session"]], { kv: from });
  await using kv = await tempKv(scan(ALL, { kv: from }));
  await assertExpiry(kv, ["session"], expiresAt);
  const now = Date.now();
  await multiSet(scan(ALL, { kv: from }), { kv, expireIn: 3 * HOUR });
  await assertExpiry(kv, ["session"], now + 3 * HOUR);
});
