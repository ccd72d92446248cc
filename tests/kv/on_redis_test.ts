// The functions of /kv on a Deno.Kv that lives on Valkey or Upstash.
import assert from "node:assert/strict";
import { startUpstash, startValkey, tempKv } from "@scope/kvkit/fixtures";
import {
  copy,
  count,
  diff,
  importEntries,
  multiDelete,
  multiGet,
  multiSet,
  openKv,
  replaceLocalDataWithRemote as pull,
  wipe,
} from "@scope/kvkit/kv";
import { bulkError } from "../support/bulk_error.ts";
import { listed, numbered } from "../support/kv.ts";
import { ALL, assertExpiry, backupOf, cryptoKey, HOUR } from "../support/kv_backup.ts";

const ENTRIES = [...numbered(2500), { key: ["session"], value: new Date(0), expireIn: HOUR }];

for (const [name, start] of Object.entries({ Valkey: startValkey, Upstash: startUpstash })) {
  Deno.test(`${name}: data goes in, across and out again, with its expiry`, async () => {
    await using server = await start();
    await using file = await tempKv(ENTRIES);
    const [{ expiresAt }] = await multiGet([["session"]], { kv: file });
    using one = await openKv(server.client);
    using two = await openKv(server.client, { name: "two" });
    await using back = await tempKv();

    assert.deepEqual(await copy(file, one), { ok: true, count: 2501, skipped: 0 });
    await two.set(["stale"], 1);
    assert.deepEqual(await pull(one, undefined, { kv: two }), {
      ok: true,
      count: 2501,
      deleted: 1,
    });
    const backup = await backupOf(two);
    assert.equal((await importEntries(backup, { kv: one })).skipped, 2501);
    assert.deepEqual(await importEntries(backup, { kv: back }), {
      ok: true,
      count: 2501,
      skipped: 0,
    });
    assert.deepEqual(await listed(back), await listed(file));
    await assertExpiry(back, ["session"], expiresAt);

    await two.set(["n", 7], "changed");
    for (const other of [file, one, backup]) {
      assert.deepEqual(await Array.fromAsync(diff(other, two)), [{
        key: ["n", 7],
        kind: "changed",
      }]);
    }
    const exclude = { prefix: ["n"], end: ["n", 100] };
    assert.equal(await count(ALL, { kv: two, exclude }), 2401);
    assert.equal((await multiDelete(ALL, { kv: two, exclude })).count, 2401);
    assert.equal((await wipe({ kv: two })).count, 100);
    assert.equal(await count(ALL, { kv: one }), 2501);
  });

  Deno.test(`${name}: two handles on one database are told from two databases`, async () => {
    await using server = await start();
    using one = await openKv(server.client);
    using same = await openKv(server.client);
    using other = await openKv(server.client, { name: "other" });
    assert.equal((await pull(one, undefined, { kv: other, allowEmpty: true })).ok, true);
    await multiSet(numbered(5), { kv: one });
    await bulkError(pull(one, undefined, { kv: same }), /are the same/);
    assert.deepEqual(await copy(one, same, { overwrite: true }), {
      ok: true,
      count: 0,
      skipped: 5,
    });
    assert.deepEqual(await copy(one, other), { ok: true, count: 5, skipped: 0 });
    assert.deepEqual([await listed(one), await listed(other)], [numbered(5), numbered(5)]);
  });

  Deno.test(`${name}: what cannot be stored is a failed key, and a misspelt field is refused`, async () => {
    await using server = await start();
    using kv = await openKv(server.client);
    const values = ["fine", [new Blob([])], { key: await cryptoKey() }, "x".repeat(70_000)];
    const result = await multiSet(numbered(4, "n", (i) => values[i]), { kv });
    assert.deepEqual([result.count, result.failedKeys!.map(([, i]) => i).sort()], [1, [1, 2, 3]]);
    const misspelt = { key: "session", value: "1", expiresIn: 1000 };
    await assert.rejects(server.client.multiSet([misspelt]), /Unknown entry field "expiresIn"/);
    assert.equal(await server.client.get("session"), null);
  });

  Deno.test(`${name}: pages of the largest values are read`, async () => {
    await using server = await start();
    using kv = await openKv(server.client);
    const large = numbered(150, "z", (i) => new Uint8Array(65_000).fill(255 - i));
    await multiSet([...numbered(100), ...large], { kv });
    await using file = await tempKv();
    assert.equal((await copy(kv, file)).count, 250);
    assert.deepEqual(await Array.fromAsync(diff(await backupOf(file), kv)), []);
    assert.equal((await multiGet(large.map(([key]) => key), { kv })).length, 150);
  });
}
