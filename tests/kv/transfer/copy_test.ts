import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { startRemoteKv, tempKv } from "@scope/kvkit/fixtures";
import { copy, multiSet } from "@scope/kvkit/kv";
import { bulkError } from "../../support/bulk_error.ts";
import { listed, numbered } from "../../support/kv.ts";
import { tempDir } from "../../support/run_deno.ts";

Deno.test("a copy that was cut short resumes, and overwrites only when asked", async () => {
  await using from = await tempKv([...numbered(3000), [["other"], 1]]);
  await using to = await startRemoteKv([[["n", 7], "theirs"]], {
    fault: ({ kind, number }) =>
      kind === "write" && number === 9 ? { status: 400, message: "cut" } : undefined,
  });
  const selector = { prefix: ["n"] };
  const { applied } = await bulkError(copy(from, to.kv, { selector }), /cut/);
  assert.deepEqual(await copy(from, to.kv, { selector }), {
    ok: true,
    count: 2999 - applied,
    skipped: applied + 1,
  });
  assert.deepEqual(await listed(to.kv), numbered(3000).with(7, [["n", 7], "theirs"]));
  assert.equal((await copy(from, to.kv, { overwrite: true })).count, 3001);
  assert.deepEqual(await listed(to.kv), await listed(from));
});

Deno.test("a copy fits a server that takes ten checks, and takes expireIn", async () => {
  await using from = await tempKv(numbered(2000));
  await using to = await startRemoteKv([], { limits: { checks: 10 } });
  const expireIn = ({ value }: { value: unknown }) => (value as number) < 1000 ? undefined : 1;
  assert.equal((await copy(from, to.kv, { expireIn, concurrency: 1 })).count, 2000);
  assert(to.requests.write < 260, `${to.requests.write} requests`);
  await sleep(5);
  assert.deepEqual(await listed(to.kv), numbered(1000));
});

Deno.test("a key written at the destination during a copy is not overwritten", async () => {
  await using from = await tempKv(numbered(5));
  await using to = await startRemoteKv();
  to.fault = async ({ kind, number }) => {
    if (kind === "write" && number === 1) await to.kv.set(["n", 2], "just written");
  };
  assert.deepEqual(await copy(from, to.kv), { ok: true, count: 4, skipped: 1 });
  assert.equal((await to.kv.get(["n", 2])).value, "just written");
});

Deno.test("a copy onto the same store changes nothing, through any handle", async () => {
  await using folder = await tempDir();
  await using remote = await startRemoteKv();
  for (const location of [`${folder.path}/a.db`, remote.url]) {
    using one = await Deno.openKv(location);
    using two = await Deno.openKv(location);
    await multiSet(numbered(300), { kv: one });
    const before = await Array.fromAsync(one.list({ prefix: [] }));
    for (const to of [one, two]) {
      const result = await copy(one, to, { overwrite: true, expireIn: 1 });
      assert.deepEqual(result, { ok: true, count: 0, skipped: 300 });
    }
    assert.deepEqual(await Array.fromAsync(one.list({ prefix: [] })), before);
  }
});

Deno.test("a copy of a store's file is not taken for the same store", async () => {
  await using folder = await tempDir();
  using live = await Deno.openKv(`${folder.path}/live.db`);
  await multiSet(numbered(10), { kv: live });
  for (const suffix of ["", "-wal"]) {
    await Deno.copyFile(`${folder.path}/live.db${suffix}`, `${folder.path}/saved.db${suffix}`);
  }
  using saved = await Deno.openKv(`${folder.path}/saved.db`);
  await live.set(["n", 5], "a mistake");
  assert.equal((await copy(saved, live, { overwrite: true })).count, 10);
  assert.deepEqual(await listed(live), numbered(10));
});
