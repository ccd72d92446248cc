import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { startRemoteKv, tempKv } from "@scope/kvkit/fixtures";
import { multiGet, multiSet, updateEach } from "@scope/kvkit/kv";
import { bulkError } from "../../support/bulk_error.ts";
import { onlyOnce, startFaultProxy } from "../../support/fault_proxy.ts";
import { listed, numbered } from "../../support/kv.ts";
import { finished, spawnDeno } from "../../support/run_deno.ts";
import { until } from "../../support/valkey.ts";
import { onEveryStore, program } from "../stores.ts";

const N = { prefix: ["n"] };
const plusOne = ({ value }: Deno.KvEntry<number>) => ({ value: value + 1 });

onEveryStore(
  "leaves, deletes, replaces and moves, and a dry run tells the same",
  async ({ kv }) => {
    await multiSet([...numbered(11), [["taken"], "kept"]], { kv });
    const answers = [
      () => undefined,
      () => null,
      () => Promise.resolve({ value: "new" }),
      () => ({ key: ["moved"], value: 3 }),
      () => ({ key: ["moved"], value: 4 }),
      () => ({ key: ["taken"], value: 5 }),
      () => Promise.reject(new Error("no such order")),
      () => ({ value: 7, expiresIn: 1 }),
      () => ({ value: "x".repeat(70_000) }),
      () => ({ cents: 9 }),
      (entry: Deno.KvEntry<number>) => ({ ...entry, value: undefined }),
    ];
    const before = await listed(kv);
    for (const dryRun of [true, false]) {
      assert.deepEqual(await listed(kv), before);
      const result = await updateEach<number>(N, (entry) => answers[entry.value](entry) as never, {
        kv,
        dryRun,
      });
      assert(!result.ok);
      assert.deepEqual([result.count, result.skipped, result.errors.length], [4, 1, 6]);
      const reasons = {
        4: /taken/,
        5: /taken/,
        6: /no such order/,
        7: /expiresIn/,
        8: /too large/,
        9: /must give/,
      };
      result.failedKeys.forEach(([, id], i) =>
        assert.match(result.errors[i].message, reasons[id as 4])
      );
    }
    assert.deepEqual(await listed(kv), [
      [["moved"], 3],
      [["n", 0], 0],
      [["n", 2], "new"],
      ...numbered(10).slice(4),
      [["n", 10], undefined],
      [["taken"], "kept"],
    ]);
  },
);

onEveryStore(
  "asks again about just the entries that changed, and a hot key fails alone",
  async ({ kv }) => {
    await multiSet(numbered(300), { kv });
    const asked: number[] = [];
    const result = await updateEach<number>(N, async (entry) => {
      const id = entry.key[1] as number;
      asked[id] = (asked[id] ?? 0) + 1;
      if (id === 5 && asked[id] === 1) await kv.set(entry.key, 500);
      if (id === 6) await kv.delete(entry.key);
      if (id === 7) await kv.set(entry.key, -asked[id]);
      return plusOne(entry);
    }, { kv });
    assert.deepEqual([result.count, result.skipped, result.failedKeys], [298, 1, [["n", 7]]]);
    assert.match(result.errors![0].message, /Another writer/);
    assert.deepEqual(asked, Array(300).fill(1).with(5, 2).with(7, 15));
    const expected = numbered(300, "n", (i) => ({ 5: 501, 7: -15 })[i] ?? i + 1);
    assert.deepEqual(await listed(kv), expected.toSpliced(6, 1));
  },
);

onEveryStore(
  "an entry moved ahead of the scan is not asked about again, even if the app rewrote it",
  async ({ kv }) => {
    await multiSet(numbered(4000), { kv });
    let asked = 0;
    const result = await updateEach<number>(N, async ({ key, value }) => {
      if (++asked === 500) await kv.set(["n", 10_000], "the app's");
      return { key: ["n", Number(key[1]) + 10_000], value };
    }, { kv, concurrency: 1 });
    assert.deepEqual([result, asked], [{ ok: true, count: 4000, skipped: 0 }, 4000]);
    const moved = numbered(4000).map(([, i]) => [["n", Number(i) + 10_000], i || "the app's"]);
    assert.deepEqual(await listed(kv), moved);
  },
);

onEveryStore(
  "keeps expiry where it can be read, and moves onto a key that has expired",
  async (store) => {
    const { kv } = store;
    await multiSet(numbered(4), { kv, expireIn: 900_000 });
    await kv.set(["gone"], "expired", { expireIn: 0 });
    const extras = [{}, { key: ["gone"] }, { expireIn: null }, { expireIn: 60_000 }];
    assert((await updateEach<number>(N, ({ value }) => ({ value, ...extras[value] }), { kv })).ok);
    const entries = await multiGet([["n", 0], ["gone"], ["n", 2], ["n", 3]], { kv });
    assert.deepEqual(
      entries.map((
        { value, expiresAt },
      ) => [value, expiresAt && Math.ceil((expiresAt - Date.now()) / 60_000)]),
      [15, 15, undefined, 1].map((
        minutes,
        value,
      ) => [value, store.revealsExpiry ? minutes : undefined]),
    );
  },
);

onEveryStore(
  "migrates 20,000 entries beside four writing processes, and loses no write",
  async (store) => {
    const { kv } = store;
    await multiSet(numbered(20_000, "n", () => ({ hits: 0 })), { kv });
    const writers = [1, 2, 3, 4].map((writer) =>
      finished(spawnDeno(program(
        store,
        `
      const hits = {};
      for (let id = ${writer}; !(await kv.get(["stop"])).value; id = (id * 31 + 7919) % 20_000) {
        const entry = await kv.get(["n", id]);
        const { ok } = await kv.atomic().check(entry).set(["started", ${writer}], true)
          .set(entry.key, { ...entry.value, hits: entry.value.hits + 1 }).commit()
          .catch((error) => /locked/.test(error.message) ? {} : Promise.reject(error));
        if (ok) hits[id] = (hits[id] ?? 0) + 1;
        await new Promise((done) => setTimeout(done, 5));
      }
      console.log(JSON.stringify(hits))`,
      )))
    );
    let result;
    try {
      await until(async () => (await listed(kv, { prefix: ["started"] })).length === 4);
      result = await updateEach<{ version?: number }>(N, ({ value }) => (
        { value: { ...value, version: (value.version ?? 1) + 1 } }
      ), { kv });
    } finally {
      await multiSet([[["stop"], true]], { kv });
      await Promise.all(writers);
    }
    assert.deepEqual(result, { ok: true, count: 20_000, skipped: 0 });
    const expected = Array.from({ length: 20_000 }, () => ({ hits: 0, version: 2 }));
    for (const { code, stdout, stderr } of await Promise.all(writers)) {
      assert.equal(code, 0, stderr);
      for (const [id, hits] of Object.entries<number>(JSON.parse(stdout))) {
        expected[Number(id)]
          .hits += hits;
      }
    }
    assert.deepEqual(await listed(kv, N), numbered(20_000, "n", (id) => expected[id]));
  },
);

Deno.test("when Deno repeats a commit whose reply was lost, no result is updated twice", async () => {
  await using remote = await startRemoteKv(numbered(50));
  await using proxy = await startFaultProxy(Number(new URL(remote.url).port));
  using kv = await Deno.openKv(`http://127.0.0.1:${proxy.port}`);
  remote.fault = ({ kind, number }) => {
    if (kind !== "write" || number !== 1) return;
    proxy.replies = onlyOnce(async (_chunk, link) => {
      await remote.kv.set(["n", 0], 100);
      link.drop();
    });
  };
  assert.deepEqual(await updateEach(N, plusOne, { kv }), { ok: true, count: 50, skipped: 0 });
  assert.deepEqual(await listed(remote.kv), numbered(50, "n", (i) => i === 0 ? 100 : i + 1));
});

Deno.test("the app writing the very value that the function gave is a conflict all the same", async () => {
  await using remote = await startRemoteKv(numbered(1));
  await updateEach<number>(N, async (entry) => {
    if (entry.value === 0) await remote.kv.set(entry.key, 1);
    return plusOne(entry);
  }, { kv: remote.kv });
  assert.deepEqual(await listed(remote.kv), [[["n", 0], 2]]);
});

Deno.test("it learns a store's lower limits", async () => {
  await using remote = await startRemoteKv(numbered(400), {
    limits: { checks: 10, bytes: 50_000 },
  });
  const big = "x".repeat(20_000);
  const result = await updateEach<number>(N, ({ value }) => (
    { key: ["m", value], value: value % 50 < 5 ? big : value }
  ), { kv: remote.kv });
  assert.deepEqual(result, { ok: true, count: 400, skipped: 0 });
  assert.deepEqual(await listed(remote.kv), numbered(400, "m", (i) => i % 50 < 5 ? big : i));
});

Deno.test("a value that cannot be stored fails alone; an abort and a silent store say what was applied", async () => {
  await using kv = await tempKv(numbered(500));
  const result = await updateEach<number>(
    N,
    ({ value }) => ({ value: value === 3 ? () => {} : value }),
    { kv },
  );
  assert.deepEqual([result.count, result.failedKeys], [499, [["n", 3]]]);

  const controller = new AbortController();
  const options = {
    kv,
    concurrency: 1,
    signal: controller.signal,
    onProgress: () => controller.abort(),
  };
  const { applied } = await bulkError(updateEach(N, plusOne, options), /abort/);
  assert.deepEqual([applied, await listed(kv)], [
    100,
    numbered(500, "n", (i) => i + Number(i < 100)),
  ]);

  await using remote = await startRemoteKv(numbered(3));
  remote.fault = ({ kind }) => kind === "write" ? "lose-reply" : undefined;
  assert.equal((await bulkError(updateEach(N, plusOne, { kv: remote.kv, timeout: 1 }))).unknown, 3);
  await assert.rejects(updateEach(N, { kv } as never, { kv }), TypeError);
});

Deno.test("moves that pass a store's lower limits do not fail the batches beside them", async () => {
  await using remote = await startRemoteKv(numbered(300), { limits: { checks: 10 } });
  // The first batch of 99 ends, and the third begins, while the second is being refused.
  const sent = Promise.withResolvers<void>();
  remote.fault = async ({ kind, number }) => {
    if (kind === "write" && number === 1) await (sent.resolve(), sleep(50));
  };
  const result = await updateEach<number>(N, ({ value }) => {
    return value < 99 ? sent.promise : { key: ["n", `${value}`], value };
  }, { kv: remote.kv, concurrency: 2 });
  assert.deepEqual(result, { ok: true, count: 201, skipped: 99 });
});

Deno.test("an abort ends a call whose function is stuck, and fails no key", async () => {
  await using kv = await tempKv(numbered(3));
  const stop = new AbortController();
  const stuck = () => new Promise<void>(() => stop.abort());
  await assert.rejects(updateEach(N, stuck, { kv, signal: stop.signal }), {
    applied: 0,
    failedKeys: [],
  });
});

onEveryStore("a long array that is near the limit can be written back", async ({ kv }) => {
  const value = JSON.parse(`{ "ids": [${Array(17_000).keys().toArray()}] }`);
  await kv.set(["n", 0], value);
  const result = await updateEach<object>(N, ({ value }) => ({ value: { ...value, v: 2 } }), {
    kv,
  });
  assert.deepEqual(result, { ok: true, count: 1, skipped: 0 });
  assert.deepEqual((await kv.get(["n", 0])).value, { ...value, v: 2 });
});

onEveryStore("commits are full, also where a receipt takes one of their checks", async ({ kv }) => {
  await multiSet(numbered(990), { kv });
  await updateEach(N, plusOne, { kv });
  const entries = await Array.fromAsync(kv.list(N));
  // The entries of one commit share a versionstamp.
  const commits = new Set(entries.map(({ versionstamp }) => versionstamp)).size;
  assert(commits <= 13, `${commits} commits`);
});
