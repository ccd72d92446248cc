import assert from "node:assert/strict";
import * as fc from "fast-check";
import { startRemoteKv, tempKv } from "@scope/kvkit/fixtures";
import {
  copy,
  importEntries,
  multiDelete,
  multiSet,
  replaceLocalDataWithRemote as pull,
  wipe,
} from "@scope/kvkit/kv";
import { bulkError } from "../../../support/bulk_error.ts";
import { anyKey, listed, numbered } from "../../../support/kv.ts";
import { assertExpiry, backupOf, HOUR, tamper } from "../../../support/kv_backup.ts";
import { onEveryStore } from "../../stores.ts";

type Options = { dryRun?: boolean; allowEmpty?: boolean; onDelete?(key: Deno.KvKey): void };

const MIRRORS = {
  copy: (from: Deno.Kv, kv: Deno.Kv, options: Options = {}) =>
    copy(from, kv, { mirror: true, ...options }),
  import: async (from: Deno.Kv, kv: Deno.Kv, options: Options = {}) =>
    importEntries(await backupOf(from), { kv, mirror: true, ...options }),
  pull: (from: Deno.Kv, kv: Deno.Kv, options: Options = {}) =>
    pull(from, { prefix: [] }, { kv, ...options }),
};

onEveryStore("a mirror writes what differs and deletes the rest", async ({ kv, revealsExpiry }) => {
  const expiresAt = Date.now() + HOUR;
  await using from = await tempKv([
    ...numbered(1200),
    [["order"], new Map([[1, 1], [2, 2]])],
    [["persists"], 1],
    { key: ["expires"], value: 1, expiresAt },
    { key: ["later"], value: 1, expiresAt },
  ]);
  for (const mirror of Object.values(MIRRORS)) {
    await multiSet([
      ...numbered(1500).slice(2),
      [["n", 7], "changed"],
      [["order"], new Map([[2, 2], [1, 1]])],
      { key: ["persists"], value: 1, expiresAt },
      [["expires"], 1],
      { key: ["later"], value: 1, expiresAt: expiresAt + HOUR },
    ], { kv });
    await kv.atomic().delete(["n", 0]).delete(["n", 1]).commit();
    const [before, same] = [await listed(kv), await kv.get(["n", 8])];
    const doomed: Deno.KvKey[] = [];
    const plan = await mirror(from, kv, { dryRun: true, onDelete: (key) => doomed.push(key) });
    assert.deepEqual(await listed(kv), before);
    assert.deepEqual(new Set(doomed), new Set(numbered(1500).slice(1200).map(([key]) => key)));

    const result = await mirror(from, kv);
    assert.deepEqual(result, plan);
    assert.deepEqual([result.ok, result.count, result.deleted], [
      true,
      revealsExpiry ? 7 : 1204,
      300,
    ]);
    assert.deepEqual(await listed(kv), await listed(from));
    assert.deepEqual([...(await kv.get<Map<number, number>>(["order"])).value!.keys()], [1, 2]);
    if (!revealsExpiry) continue;
    assert.deepEqual(await kv.get(["n", 8]), same);
    await assertExpiry(kv, ["persists"], undefined);
    await assertExpiry(kv, ["expires"], expiresAt);
    await assertExpiry(kv, ["later"], expiresAt);
  }
});

Deno.test("a mirror changes the selected keys and no others, whatever the keys are", async () => {
  await using from = await tempKv();
  await using to = await tempKv();
  using plain = await Deno.openKv(to.path);
  const entries = fc.array(fc.tuple(anyKey, fc.nat(1)), { maxLength: 25 });
  const check = fc.asyncProperty(
    entries,
    entries,
    anyKey,
    fc.boolean(),
    async (a, b, hole, raw) => {
      await Promise.all([wipe({ kv: from }), wipe({ kv: to })]);
      await Promise.all([multiSet(a, { kv: from }), multiSet([...a.slice(10), ...b], { kv: to })]);
      const exclude = { prefix: hole.slice(0, 1) };
      const kept = await listed(to, exclude);
      const { ok } = await copy(from, raw ? to : plain, {
        mirror: true,
        allowEmpty: true,
        exclude,
      });
      assert(ok);
      assert.deepEqual(await listed(to, exclude), kept);
      await Promise.all([multiDelete(exclude, { kv: from }), multiDelete(exclude, { kv: to })]);
      assert.deepEqual(await listed(to), await listed(from));
    },
  );
  await fc.assert(check, { seed: 19, numRuns: 30 });
});

Deno.test("nothing is deleted unless the whole source was read", async () => {
  await using from = await tempKv(numbered(3000));
  await using kv = await tempKv([[["junk"], 1]]);
  const backup = await backupOf(from);
  const lines = backup.split("\n");
  for (const damaged of [backup.slice(0, -20), lines.slice(0, 2000), lines.toSpliced(5, 1)]) {
    const result = await importEntries([damaged].flat().join("\n"), { kv, mirror: true });
    assert.deepEqual([result.ok, result.deleted], [false, 0]);
  }

  await using remote = await startRemoteKv(numbered(3000));
  remote.fault = ({ kind, number }) =>
    kind === "read" && number > 6 ? { status: 400, message: "cut" } : undefined;
  await bulkError(copy(remote.kv, kv, { mirror: true }), /cut/);

  // The number 1 in version 127 of V8's format.
  tamper(from, "UPDATE kv SET v = x'ff7f4902' WHERE k = (SELECT min(k) FROM kv)");
  for (const mirror of [MIRRORS.copy, MIRRORS.pull]) {
    const { failedKeys, deleted } = await mirror(from, kv);
    assert.deepEqual([failedKeys, deleted], [[["n", 0]], 0]);
  }
  assert.deepEqual(await listed(kv), [[["junk"], 1], ...numbered(3000)]);
});

Deno.test("an empty source needs allowEmpty, and unreadable junk is replaced", async () => {
  await using empty = await tempKv();
  await using from = await tempKv(numbered(2));
  for (const mirror of Object.values(MIRRORS)) {
    await using kv = await tempKv(numbered(4));
    tamper(kv, "UPDATE kv SET v = x'ff7f4902'");
    const { count, deleted } = await mirror(from, kv);
    assert.deepEqual([count, deleted], [2, 2]);
    await bulkError(mirror(empty, kv), /allowEmpty/);
    assert.deepEqual(await listed(kv), numbered(2));
    assert.equal((await mirror(empty, kv, { allowEmpty: true })).deleted, 2);
  }
  await bulkError(
    copy(from, empty, { mirror: true, selector: { prefix: ["typo"] } }),
    /allowEmpty/,
  );
  assert.deepEqual(await copy(from, from, { mirror: true }), {
    ok: true,
    count: 0,
    skipped: 2,
    deleted: 0,
  });
});

Deno.test("an entry that expires on its way does not leave an older one in place", async () => {
  await using from = await tempKv([{ key: ["a"], value: "new", expireIn: 500 }, [["b"], 1]]);
  await using kv = await tempKv([[["a"], "old"]]);
  const expireIn = ({ expiresAt = 0 }) => {
    // The entry has been read, and its commit is yet to be built.
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, expiresAt - Date.now() + 5);
    return undefined;
  };
  await copy(from, kv, { mirror: true, expireIn });
  assert.notEqual((await kv.get(["a"])).value, "old");
});
