// The `checks` and `mutations` that the function of `updateEach` may give.
import assert from "node:assert/strict";
import { count, multiSet, type Replacement, updateEach } from "@scope/kvkit/kv";
import { listed, numbered } from "../../../support/kv.ts";
import { onEveryStore } from "../../stores.ts";

const N = { prefix: ["n"] };
const set = (key: Deno.KvKey, value: unknown) => ({ type: "set", key, value } as const);
const sum = (key: Deno.KvKey) => ({ type: "sum", key, value: new Deno.KvU64(1n) } as const);

onEveryStore("an index that is built beside a writer has no stale entry", async ({ kv }) => {
  await multiSet(numbered(400), { kv });
  const untouched = await kv.get(["n", 1]);
  const result = await updateEach<number>(N, async ({ key: [, id], value }) => {
    if (value % 20 === 0 && value === id) {
      const atomic = kv.atomic().delete(["by", value]);
      if (value % 40 === 0) await atomic.delete(["n", id]).commit();
      else await atomic.set(["n", id], -value).set(["by", -value], id).commit();
    }
    return { mutations: [set(["by", value], id), ...Array(14).fill(sum(["total"]))] };
  }, { kv });
  assert.deepEqual(result, { ok: true, count: 390, skipped: 10 });
  const expected = (await listed(kv, N)).map(([[, id], value]) => [["by", value], id]);
  assert.deepEqual(new Set(await listed(kv, { prefix: ["by"] })), new Set(expected));
  assert.deepEqual((await kv.get(["total"])).value, new Deno.KvU64(390n * 14n));
  assert.deepEqual(await kv.get(["n", 1]), untouched);
});

onEveryStore("checks hold between the entries of one call", async ({ kv }) => {
  await multiSet(numbered(45), { kv });
  await kv.set(["unique", 0], "expired", { expireIn: 0 });
  const unique = await updateEach<number>(N, ({ value }) => {
    const key = ["unique", value % 40];
    return { checks: [{ key, versionstamp: null }], mutations: [set(key, value)] };
  }, { kv });
  assert.deepEqual([unique.count, unique.errors!.length], [40, 5]);
  assert.match(unique.errors![0].message, /a check that the function gave fails/);

  const lists = await updateEach<number>(N, async ({ value }) => {
    const list = await kv.get<number[]>(["list", value % 2]);
    return { checks: [list], mutations: [set(list.key, [...list.value ?? [], value])] };
  }, { kv });
  assert.deepEqual(lists, { ok: true, count: 45, skipped: 0 });
  const ids = (await listed(kv, { prefix: ["list"] })).flatMap(([, ids]) => ids as number[]);
  assert.deepEqual(ids.sort((a, b) => a - b), [...Array(45).keys()]);
});

onEveryStore("what a store refuses fails its entry alone", async ({ kv }) => {
  const stamped = { mutations: [set(["log", kv.commitVersionstamp()], 1)] };
  const answers = [
    { value: "new", mutations: [set(["beside"], 1)] },
    { mutations: [{ type: "delete", key: ["n", 1] }] },
    stamped,
    stamped,
    { mutations: [] },
    { mutations: [set(["never"], 1), set(["large"], "x".repeat(70_000))] },
    { mutations: [{ type: "put", key: ["never"] }] },
    { value: 0, checks: [{ key: ["text"], versionstamp: null }] },
    { checks: Array(101).fill({ key: ["never"], versionstamp: null }) },
    { expireIn: 1, mutations: [set(["never"], 1)] },
    { mutations: [set(["never"], 1), sum(["text"])] },
  ] as Replacement[];
  await multiSet([...numbered(answers.length), [["text"], "a"]], { kv });
  for (const dryRun of [true, false]) {
    const result = await updateEach<number>(N, ({ value }) => answers[value], { kv, dryRun });
    const failed = result.failedKeys!.map(([, id]) => Number(id)).sort((a, b) => a - b);
    assert.deepEqual([failed, result.skipped], [[5, 6, 7, 8, 9, 10], 1]);
    assert.equal(await count({ prefix: ["log"] }, { kv }), dryRun ? 0 : 2);
  }
  const entries = await kv.getMany([["n", 0], ["beside"], ["n", 1], ["n", 7], ["never"]]);
  assert.deepEqual(entries.map(({ value }) => value), ["new", 1, null, 7, null]);
});
