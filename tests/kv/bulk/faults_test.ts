import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { startRemoteKv, tempKv } from "@scope/kvkit/fixtures";
import { BulkError, countAll, multiGet, multiSet, scan, wipe } from "@scope/kvkit/kv";
import { bulkError } from "../../support/bulk_error.ts";
import { listed, numbered } from "../../support/kv.ts";
import { tempDir } from "../../support/run_deno.ts";
import { openSqlite } from "../../support/sqlite.ts";

/** The entries of a full commit to a remote, which also holds a receipt. */
const FULL = 999;

Deno.test("a closed store is one BulkError, not a failed key for each entry", async () => {
  const kv = await tempKv();
  kv.close();
  const calls = [
    () => multiSet(numbered(50_000), { kv }),
    () => multiGet([["a"]], { kv }),
    () => wipe({ kv }),
    () => countAll({ kv }),
    () => Array.fromAsync(scan({ prefix: [] }, { kv })),
  ];
  for (const call of calls) {
    const error = await bulkError(call(), /store is closed/);
    assert.deepEqual([error.applied, error.unknown, error.failedKeys], [0, 0, []]);
  }
});

Deno.test("a quota fault says how many entries were applied", async () => {
  await using remote = await startRemoteKv([], {
    fault: ({ kind, number }) =>
      kind === "write" && number > 3 ? { status: 429, message: "Too many requests" } : undefined,
  });
  const error = await bulkError(multiSet(numbered(50_000), { kv: remote.kv }), /Too many requests/);
  assert.deepEqual([error.applied, error.unknown, error.failedKeys], [3 * FULL, 0, []]);
  assert.equal((await listed(remote.kv, { prefix: ["n"] })).length, 3 * FULL);
});

Deno.test("a silent remote times out, and unanswered commits are unknown", async () => {
  await using remote = await startRemoteKv([], {
    fault: ({ number }) => number > 2 ? "lose-reply" : undefined,
  });
  const options = { kv: remote.kv, timeout: 1, concurrency: 2 };
  const error = await bulkError(multiSet(numbered(9000), options), /not answered for 1 s/);
  assert.deepEqual([error.applied, error.unknown], [2 * FULL, 2 * FULL]);
  assert.equal((error.cause as Error).name, "TimeoutError");
  remote.fault = undefined;
  assert.equal((await listed(remote.kv, { prefix: ["n"] })).length, 4 * FULL);

  remote.fault = () => "hang";
  await bulkError(countAll({ kv: remote.kv, timeout: 0.1 }), /not answered/);
});

Deno.test("a slow source or consumer is not a timeout", async () => {
  await using kv = await tempKv();
  async function* slow(): AsyncGenerator<[Deno.KvKey, number]> {
    await sleep(700);
    yield [["a"], 1];
  }
  assert.equal((await multiSet(slow(), { kv, timeout: 0.5 })).count, 1);
  for await (const _ of scan({ prefix: [] }, { kv, timeout: 0.5 })) await sleep(700);
});

Deno.test("an abort waits for the commits in flight, so that the count is exact", async () => {
  await using kv = await tempKv();
  const controller = new AbortController();
  let closed = false;
  function* endless(): Generator<[Deno.KvKey, number]> {
    try {
      for (let i = 0;; i++) yield [["n", i], i];
    } finally {
      closed = true;
    }
  }
  const onProgress = () => controller.abort(new Error("enough"));
  const options = { kv, signal: controller.signal, onProgress, concurrency: 3 };
  const error = await bulkError(multiSet(endless(), options), /enough/);
  assert.deepEqual([error.applied, error.unknown, closed], [await countAll({ kv }), 0, true]);
});

Deno.test("an abort ends a call whose remote hangs or whose source is stuck", async () => {
  const controller = new AbortController();
  await using remote = await startRemoteKv([], { fault: () => (controller.abort(), "hang") });
  async function* stuck() {
    yield* numbered(1001);
    await new Promise(() => {});
  }
  const error = await bulkError(multiSet(stuck(), { kv: remote.kv, signal: controller.signal }));
  assert.deepEqual([error.applied, error.unknown], [0, FULL]);
});

Deno.test("a source that throws has everything before the throw applied", async () => {
  await using kv = await tempKv();
  const cause = new Error("disk gone");
  function* broken() {
    yield* numbered(2500);
    throw cause;
  }
  const error = await bulkError(multiSet(broken(), { kv }));
  assert.deepEqual([error.cause, error.applied, await countAll({ kv })], [cause, 2500, 2500]);
});

Deno.test("something that is no entry stops the call and says so", async () => {
  await using kv = await tempKv();
  for (const entry of [null, "text", [["a"]], { key: ["a"] }]) {
    await assert.rejects(multiSet([entry] as never, { kv }), BulkError);
  }
  assert.deepEqual(await listed(kv), []);
});

Deno.test("a value that a newer Deno wrote gives an error that says so", async () => {
  await using folder = await tempDir();
  using kv = await Deno.openKv(`${folder.path}/kv.db`);
  await kv.set(["a"], 1);
  const sqlite = openSqlite(`${folder.path}/kv.db`);
  // The number 1 in version 127 of V8's format.
  sqlite.exec("UPDATE kv SET v = x'ff7f4902'");
  sqlite.close();
  await bulkError(countAll({ kv }), /newer Deno wrote it/);
  await bulkError(multiGet([["a"]], { kv }), /newer Deno wrote it/);
});
