import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { startRemoteKv, tempKv } from "@scope/kvkit/fixtures";
import { countAll, multiGet, multiSet } from "@scope/kvkit/kv";
import { listed, numbered, testOnBoth } from "../../support/kv.ts";

testOnBoth("multiSet takes whatever kv.set takes", async (kv) => {
  const cycle: Record<string, unknown> = { name: "loop" };
  cycle.self = cycle;
  const values = [
    2n ** 70n,
    undefined,
    null,
    new Deno.KvU64(7n),
    new Map([[{ a: 1 }, new Set([new Date(5)])]]),
    cycle,
    new Float64Array([1.5, -0]),
    new Uint8Array(200_000).subarray(10, 20),
    new Uint8Array(65_536),
    /a+/gi,
  ];
  const entries = numbered(values.length, "v", (i) => values[i]);
  for (const source of [entries, entries.values()]) {
    assert.deepEqual(await multiSet(source, { kv }), { ok: true, count: values.length });
    assert.deepEqual(await listed(kv), entries);
  }
});

testOnBoth("refused entries fail with their reasons, and all others are written", async (kv) => {
  const bad: [unknown, unknown, RegExp][] = [
    [["big"], "x".repeat(70_000), /too large/i],
    [["big", "two-byte"], "東".repeat(40_000), /too large/i],
    [["big", "underestimated"], Array(7000).fill("東京都千代"), /too large/i],
    [["big", "view"], { view: new Uint8Array(100_000).subarray(0, 1) }, /too large/i],
    [["function"], () => {}, /could not be cloned/],
    [["k".repeat(3000)], 1, /key too large/i],
    [[], 1, /empty/],
    [[{}], 1, /key part/],
    [["part", undefined], 1, /key part/],
    [[1n << 3000n], 1, /bigint/],
    ["bare", 1, /array/],
  ];
  const good = numbered(3000);
  const mixed = good.flatMap((entry, i) =>
    i % 250 || !bad[i / 250] ? [entry] : [bad[i / 250].slice(0, 2), entry]
  );
  const result = await multiSet(mixed as never, { kv });
  assert.deepEqual([result.ok, result.count, result.failedKeys!.length], [false, 3000, bad.length]);
  for (const [key, , reason] of bad) {
    assert.match(result.errors![result.failedKeys!.indexOf(key as never)].message, reason);
  }
  assert.deepEqual(await listed(kv), good);
});

Deno.test("the later value of a key wins when an earlier commit is slow", async () => {
  await using remote = await startRemoteKv([], {
    fault: ({ number }) => number === 1 ? sleep(100, undefined) : undefined,
  });
  const entries = [...numbered(3000, "n", () => "old"), ...numbered(3000, "n", () => "new")];
  assert.deepEqual(await multiSet(entries, { kv: remote.kv }), { ok: true, count: 6000 });
  assert.deepEqual(await listed(remote.kv), entries.slice(3000));
  // Seven commits of up to 999 entries and a receipt, and one that deletes the receipts.
  assert.equal(remote.requests.write, 8);
});

testOnBoth("a later value that is refused leaves the earlier one", async (kv) => {
  const result = await multiSet([[["a"], "kept"], [["a"], "x".repeat(70_000)]], { kv });
  assert.deepEqual([result.count, result.failedKeys], [1, [["a"]]]);
  assert.deepEqual(await listed(kv), [[["a"], "kept"]]);
});

testOnBoth("a generator may reuse its key, object and buffer", async (kv) => {
  function* rows(): Generator<[Deno.KvKey, unknown]> {
    const [key, flat, nested, bytes] = [["", 0], { i: 0 }, { list: [0] }, new Uint8Array(1)];
    for (let i = 0; i < 3; i++) {
      key[1] =
        flat.i =
        nested.list[0] =
        bytes[0] =
          i;
      for (const [name, value] of Object.entries({ bytes, flat, nested })) {
        key[0] = name;
        yield [key, value];
      }
    }
  }
  await multiSet(rows(), { kv });
  assert.deepEqual(await listed(kv), [
    ...numbered(3, "bytes", (i) => new Uint8Array([i])),
    ...numbered(3, "flat", (i) => ({ i })),
    ...numbered(3, "nested", (i) => ({ list: [i] })),
  ]);
});

testOnBoth("keys that end in the commit's versionstamp stay apart, in order", async (kv) => {
  const key = ["log", kv.commitVersionstamp()];
  assert.equal((await multiSet([[key, 1], [key, 2], [key, 3]], { kv })).count, 3);
  assert.deepEqual((await listed(kv)).map(([, value]) => value), [1, 2, 3]);
});

Deno.test("commits are as full as the limits allow", async (t) => {
  const cases: [string, [Deno.KvKey, unknown][], number][] = [
    ["999 small entries", numbered(9990), 10],
    ["818 keys of 100 bytes", numbered(8180, "k".repeat(89)), 10],
    ["13 values of 60 KB", numbered(1300, "n", () => new Uint8Array(60_000)), 103],
    ["around oversized values", numbered(10_000, "n", (i) => i % 100 ? i : "x".repeat(7e4)), 10],
    ["of underestimated values", numbered(5000, "n", () => Array(100).fill("東".repeat(20))), 35],
  ];
  for (const [name, entries, most] of cases) {
    await t.step(name, async () => {
      await using remote = await startRemoteKv();
      // The commits that delete the receipts come after the last progress.
      let loaded = 0;
      const onProgress = () => loaded = remote.requests.write;
      const { count, failedKeys = [] } = await multiSet(entries, { kv: remote.kv, onProgress });
      assert.equal(count + failedKeys.length, entries.length);
      assert.equal(await countAll({ kv: remote.kv }), count);
      assert(loaded <= most, `${loaded} commits`);
    });
  }
});

Deno.test("a server's lower limits are learnt from its refusals", async () => {
  for (const limits of [{ mutations: 300 }, { bytes: 8000 }]) {
    await using remote = await startRemoteKv([], { limits });
    const entries = numbered(30_000);
    assert.equal((await multiSet(entries, { kv: remote.kv, concurrency: 2 })).count, 30_000);
    assert(remote.requests.write < 150, `${remote.requests.write} requests`);
    assert.deepEqual(await listed(remote.kv), entries);
  }
});

Deno.test("expireIn applies to all entries, and an entry's own comes first", async () => {
  await using remote = await startRemoteKv();
  const { kv } = remote;
  const result = await multiSet([
    [["short"], 1],
    { key: ["long"], value: 2, expireIn: 600_000 },
    { key: ["bad"], value: 3, expireIn: Infinity },
  ], { kv, expireIn: 1 });
  assert.deepEqual(result.failedKeys, [["bad"]]);
  await sleep(5);
  assert.deepEqual(await listed(kv), [[["long"], 2]]);
  await assert.rejects(multiSet([], { kv, expireIn: -1 }), TypeError);
});

Deno.test("the source is read only as fast as the store takes it", async () => {
  const gate = Promise.withResolvers<void>();
  const full = Promise.withResolvers<void>();
  await using remote = await startRemoteKv([], {
    fault: ({ number }) => (number === 3 && full.resolve(), gate.promise),
  });
  let taken = 0;
  const source = numbered(20_000).values().map((entry) => (taken++, entry));
  const writing = multiSet(source, { kv: remote.kv, concurrency: 3 });
  await full.promise;
  await sleep(30);
  assert.deepEqual([taken, remote.requests.write], [3 * 999 + 1, 3]);
  gate.resolve();
  assert.equal((await writing).count, 20_000);
});

Deno.test("entries of a slow source are written without waiting for a full commit", async () => {
  await using kv = await tempKv();
  async function* live(): AsyncGenerator<[Deno.KvKey, number]> {
    yield [["first"], 1];
    while ((await kv.get(["first"])).value === null) await sleep(20);
    yield [["second"], 2];
  }
  assert.equal((await multiSet(live(), { kv, timeout: 5 })).count, 2);
});

testOnBoth("multiGet keeps the order asked, with gaps and repeats", async (kv) => {
  const keys = Array.from({ length: 1500 }, (_, i) => ["n", i * 7 % 1200]);
  const entries = await multiGet(keys, { kv });
  assert.deepEqual(entries.map(({ key }) => key), keys);
  assert.deepEqual(entries.map(({ value }) => value), keys.map(([, i]) => +i < 1000 ? i : null));
}, numbered(1000));

testOnBoth("a Blob or File at any depth is a failed key that points to setBlob", async (kv) => {
  const file = new File(["a"], "a.txt");
  const values = [
    new Blob(["a"]),
    { avatar: [file] },
    new Map([[file, 1]]),
    new Set([{ file }]),
    new Error("upload", { cause: file }),
    "fine",
  ];
  const entries = numbered(values.length, "n", (i) => values[i]);
  for (const source of [entries, entries.values()]) {
    const { count, errors } = await multiSet(source, { kv });
    assert.deepEqual([count, errors!.length], [1, 5]);
    for (const { message } of errors!) assert.match(message, /setBlob/);
  }
  assert.deepEqual(await listed(kv), entries.slice(5));
});

testOnBoth("an entry with a misspelt field is refused, and a listed one is not", async (kv) => {
  const misspelt = { key: ["session"], value: 1, expiresIn: 1000 };
  await assert.rejects(multiSet([misspelt], { kv }), /Unknown entry field "expiresIn".*expireIn/);
  assert.deepEqual(await multiSet(kv.list({ prefix: [] }), { kv }), { ok: true, count: 3 });
  assert.deepEqual(await listed(kv), numbered(3));
}, numbered(3));
