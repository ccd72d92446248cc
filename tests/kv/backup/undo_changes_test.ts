import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { startRemoteKv, startValkey, tempKv } from "@scope/kvkit/fixtures";
import {
  backup,
  copy,
  getBlob,
  type KeyChange,
  multiSet,
  openKv,
  setBlob,
  undoChanges,
} from "@scope/kvkit/kv";
import { listed, numbered } from "../../support/kv.ts";
import { assertExpiry, HOUR } from "../../support/kv_backup.ts";
import { moment, tempBackup } from "./recorder.ts";

function onEveryStore(name: string, body: (kv: Deno.Kv, path: string) => Promise<void>) {
  for (const kind of ["file", "Valkey", "remote"]) {
    Deno.test(`${kind}: ${name}`, async () => {
      await using stack = new AsyncDisposableStack();
      const kv = kind === "file"
        ? stack.use(await tempKv())
        : kind === "remote"
        ? stack.use(await startRemoteKv()).kv
        : stack.use(await openKv(stack.use(await startValkey()).client));
      await body(kv, stack.use(await tempBackup()).path);
    });
  }
}

onEveryStore(
  "changes go back, a key that was written since stays, and a rerun does nothing",
  async (kv, path) => {
    await multiSet(numbered(10), { kv });
    const { at: from } = await backup(kv, path);
    await multiSet([...numbered(6, "n", () => "bad"), [["added"], "bad"]], { kv });
    await kv.atomic().delete(["n", 6]).delete(["n", 7]).delete(["n", 8]).commit();
    const { at: to } = await backup(kv, path);
    // The backup sees these, of which two leave the key as the damage did.
    await kv.atomic().set(["n", 0], "good").set(["n", 1], "bad").set(["n", 7], "brief").set([
      "n",
      9,
    ], "good").commit();
    await backup(kv, path);
    await kv.delete(["n", 7]);
    await backup(kv, path);
    // It has not seen these.
    await kv.atomic().set(["n", 2], "bad").delete(["n", 3]).set(["n", 8], "good").commit();

    const before = await listed(kv);
    const conflicts = [0, 1, 2, 3, 7, 8].map((n) => ["n", n]);
    for (const [dryRun, count, skipped] of [[true, 4, 0], [false, 4, 0], [false, 0, 4]] as const) {
      const result = await undoChanges(path, kv, { from, to, dryRun });
      assert.deepEqual([result.ok, result.count, result.skipped], [false, count, skipped]);
      assert.deepEqual(result.failedKeys!.sort(), conflicts);
      if (dryRun) assert.deepEqual(await listed(kv), before);
      await backup(kv, path);
    }
    assert.deepEqual(
      (await listed(kv)).map(([key, value]) => `${String(key[1])} ${value}`),
      ["0 good", "1 bad", "2 bad", "4 4", "5 5", "6 6", "8 good", "9 good"],
    );
  },
);

onEveryStore("a write between the look and the commit is not overwritten", async (kv, path) => {
  await multiSet(numbered(300), { kv });
  const { at: from } = await backup(kv, path);
  await multiSet(numbered(300, "n", () => "bad"), { kv });
  await backup(kv, path);
  const writes: Promise<unknown>[] = [];
  const { count, failedKeys } = await undoChanges(path, kv, {
    from,
    onChange({ key, outcome }) {
      if (outcome === "undo" && key[1] === 7) writes.push(kv.set(key, "good"));
    },
    // The commit leaves only after the next keys have been asked about.
    filter: async () => (await Promise.all(writes), true),
  });
  await Promise.all(writes);
  assert.deepEqual(await listed(kv), numbered(300, "n", (n) => n === 7 ? "good" : n));
  assert.equal(count + (failedKeys?.length ?? 0), 300);
});

Deno.test("selectors and the filter narrow it, and eachVersion keeps a good write before a bad one", async () => {
  await using kv = await tempKv([...numbered(3, "order", () => "open"), [["other"], "open"]]);
  await using file = await tempBackup();
  const { at: from } = await backup(kv, file.path);
  await multiSet(numbered(3, "order", () => "paid"), { kv });
  await backup(kv, file.path);
  await kv.atomic().set(["order", 0], "bad").delete(["order", 1]).set(["other"], "bad").commit();
  await backup(kv, file.path);

  const seen: KeyChange[] = [];
  const selector = { prefix: ["order"] };
  await undoChanges(file.path, kv, {
    from,
    selector,
    filter: (change) => (seen.push(change), false),
  });
  assert.deepEqual(seen, [
    { key: ["order", 0], kind: "changed", before: "open", after: "bad", last: "bad", writes: 2 },
    {
      key: ["order", 1],
      kind: "deleted",
      before: "open",
      after: undefined,
      last: "paid",
      writes: 2,
    },
    { key: ["order", 2], kind: "changed", before: "open", after: "paid", last: "paid", writes: 1 },
  ]);
  const filter = ({ after }: KeyChange) => after !== "paid";
  assert((await undoChanges(file.path, kv, { from, selector, filter, eachVersion: true })).ok);
  assert.deepEqual(await listed(kv), [...numbered(3, "order", () => "paid"), [["other"], "bad"]]);
});

Deno.test("expiry goes back too, also for a key that the damage made expire", async () => {
  await using kv = await tempKv([[["order"], 1]]);
  await using file = await tempBackup();
  const expiresAt = Date.now() + HOUR;
  await kv.atomic().set(["session"], 1, { expireIn: HOUR }).set(["code"], 1, { expireIn: 600 })
    .commit();
  const { at: from } = await backup(kv, file.path);
  await kv.atomic().set(["order"], 1, { expireIn: 600 }).set(["session"], 1).set(["code"], 1)
    .commit();
  await backup(kv, file.path);
  await sleep(650);
  assert.equal((await undoChanges(file.path, kv, { from })).count, 3);
  assert.deepEqual(await listed(kv), [[["order"], 1], [["session"], 1]]);
  await assertExpiry(kv, ["session"], expiresAt);
});

Deno.test("a blob goes back whole, or stays whole", async () => {
  await using kv = await tempKv();
  await using file = await tempBackup();
  const write = (name: string, byte: number) =>
    setBlob([name], new Uint8Array(200_000).fill(byte), { kv });
  await Promise.all([write("a", 1), write("b", 1)]);
  const { at: from } = await backup(kv, file.path);
  await Promise.all([write("a", 2), write("b", 2)]);
  await backup(kv, file.path);
  await write("b", 3);
  const keysOfB = await listed(kv, { prefix: ["b"] });
  await undoChanges(file.path, kv, { from });
  assert.equal((await (await getBlob(["a"], { kv }))!.bytes())[199_999], 1);
  assert.deepEqual(await listed(kv, { prefix: ["b"] }), keysOfB);
});

Deno.test("in a copy of the source, whose versionstamps are its own, the values decide", async () => {
  await using kv = await tempKv(numbered(2));
  await using file = await tempBackup();
  const early = await moment();
  const { at: from } = await backup(kv, file.path);
  await multiSet(numbered(2, "n", () => "bad"), { kv });
  await backup(kv, file.path);
  await using standby = await tempKv();
  await copy(kv, standby);
  await standby.set(["n", 1], "good");
  assert.deepEqual((await undoChanges(file.path, standby, { from })).failedKeys, [["n", 1]]);
  assert.deepEqual(await listed(standby), [[["n", 0], 0], [["n", 1], "good"]]);

  await assert.rejects(undoChanges(file.path, kv, { from: early }), /first point/);
  await assert.rejects(undoChanges(file.path, kv, { from, to: early }), RangeError);
  await assert.rejects(undoChanges(file.path, kv, {} as never), /from must be a valid Date/);
});
