import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import {
  countMessages,
  deleteMessages,
  listMessages,
  openKv,
  processQueue,
  retryMessages,
  stopListening,
} from "@scope/kvkit";
import { tempKv } from "@scope/kvkit/fixtures";
import { runProgram } from "../../support/run_deno.ts";
import { until } from "../../support/valkey.ts";
import { counts, enqueueAll, messagesOf, onEveryStore, range, untilCounts } from "./stores.ts";
import { openSqlite } from "../../support/sqlite.ts";

const HOUR = 3_600_000;
const fail = () => Promise.reject(new RangeError("no luck\n\u{1F340}"));
const ascending = (numbers: unknown[]) => (numbers as number[]).toSorted((a, b) => a - b);

onEveryStore({
  async "shows each message's state, due time, failures and last error"({ open, errors }) {
    const kv = await open({ queueConcurrency: 1 });
    await kv.enqueue("fails", { backoffSchedule: [HOUR] });
    await processQueue(fail, { kv });
    await kv.enqueue("runs");
    const gate = Promise.withResolvers<void>();
    kv.listenQueue(() => gate.promise);
    await untilCounts(kv, { delayed: 1, running: 1 });
    await kv.enqueue(new Map([[1n, "waits"]]));
    const before = Date.now();
    await kv.enqueue("later", { delay: 2 * HOUR });
    const after = Date.now();

    assert.deepEqual(await countMessages({ kv }), counts({ waiting: 1, delayed: 2, running: 1 }));
    const [failed, later] = await messagesOf(kv, "delayed");
    assert.deepEqual(
      [failed.value, failed.failures, failed.error, later.failures, "error" in later],
      ["fails", 1, "RangeError: no luck\n\u{1F340}", 0, false],
    );
    assert(later.dueAt >= before + 2 * HOUR - 1 && later.dueAt <= after + 2 * HOUR + 1);
    assert.deepEqual((await messagesOf(kv, "waiting"))[0].value, new Map([[1n, "waits"]]));
    assert.equal((await messagesOf(kv, "running"))[0].value, "runs");
    assert.equal(new Set((await messagesOf(kv)).map(({ id }) => id)).size, 4);
    assert(errors.length === 1 && errors[0] instanceof RangeError);
    gate.resolve();
    await untilCounts(kv, { delayed: 2 });
  },

  async "keeps a message that has used up its tries"({ open, errors, hasOneHandle }) {
    const kv = await open();
    await kv.enqueue("job", { backoffSchedule: [0], keysIfUndelivered: [["lost"]] });
    assert.deepEqual(await processQueue(fail, { kv }), { succeeded: 0, failed: 2 });
    assert.deepEqual([(await kv.get(["lost"])).value, errors.length], ["job", 2]);
    assert.deepEqual(await countMessages({ kv }), counts({ failed: 1 }));
    const [{ id, failures, dueAt }] = await messagesOf(kv, "failed");
    assert(failures === 2 && Math.abs(dueAt - Date.now()) < 60_000);
    assert.equal(await retryMessages([id, id, "unknown", "\u0100", `${id}:`], { kv }), 1);
    assert.deepEqual(await processQueue(fail, { kv }), { succeeded: 0, failed: 2 });

    const done = Promise.withResolvers();
    (hasOneHandle ? kv : await open()).listenQueue(done.resolve);
    assert.equal(await retryMessages("failed", { kv }), 1);
    assert.equal(await done.promise, "job");
    await untilCounts(kv);
  },

  async "cancels and hastens messages by id or by state"({ open }) {
    const kv = await open();
    await enqueueAll(kv, range(1200), { delay: HOUR });
    await kv.enqueue("due");
    const delayed = await messagesOf(kv, "delayed");
    assert.deepEqual(ascending(delayed.map(({ value }) => value)), range(1200));
    assert.equal(await deleteMessages([delayed[0].id, "unknown", "\u0100"], { kv }), 1);
    assert.equal(await deleteMessages([], { kv }), 0);
    assert.equal(await retryMessages([delayed[0].id, delayed[1].id], { kv }), 1);
    assert.equal(await deleteMessages("delayed", { kv }), 1198);
    const seen = new Set();
    await processQueue((value) => seen.add(value), { kv });
    assert.deepEqual(seen, new Set(["due", delayed[1].value]));
  },

  async "does not try a running message again once it is deleted"({ open }) {
    const kv = await open();
    await kv.enqueue("retried", { backoffSchedule: [0] });
    await kv.enqueue("given up", { backoffSchedule: [], keysIfUndelivered: [["lost"]] });
    const gate = Promise.withResolvers<void>();
    const processing = processQueue(() => gate.promise.then(fail), { kv });
    await untilCounts(kv, { running: 2 });
    assert.equal(await deleteMessages("running", { kv }), 2);
    gate.resolve();
    assert.deepEqual(await processing, { succeeded: 0, failed: 2 });
    assert.deepEqual([await messagesOf(kv), (await kv.get(["lost"])).value], [[], null]);
  },

  async "lists every message once while the one at its cursor is deleted"({ open }) {
    const kv = await open();
    await enqueueAll(kv, range(1700), { delay: HOUR });
    const seen = [];
    for await (const { id, value } of listMessages({ kv })) {
      if (seen.push(value) % 100 === 0) await deleteMessages([id], { kv });
    }
    assert.deepEqual(ascending(seen), range(1700));
  },

  async "counts the running among many that fall due soon, and takes large ones"({ open }) {
    const kv = await open({ queueConcurrency: 70 });
    for (const _ of range(7)) {
      await enqueueAll(kv, Array(10).fill(new Uint8Array(60_000).fill(200)));
    }
    const gate = Promise.withResolvers<void>();
    kv.listenQueue(() => gate.promise);
    await untilCounts(kv, { running: 70 });
    await enqueueAll(kv, range(1000), { delay: 14_000 });
    assert.deepEqual(await countMessages({ kv }), counts({ running: 70, delayed: 1000 }));
    assert.equal((await messagesOf(kv, "running")).length, 70);
    gate.resolve();
  },

  async "stopListening returns the rest at its timeout, with no failure"({ open }) {
    const kv = await open();
    await enqueueAll(kv, range(3), { backoffSchedule: [] });
    const gate = Promise.withResolvers<void>();
    let started = 0;
    const listening = kv.listenQueue(() => (started++, gate.promise.then(fail)));
    await until(() => started === 3);
    assert.deepEqual(await stopListening({ kv, timeout: 0.01 }), { unfinished: 3 });
    await listening;
    gate.resolve();
    const left = await messagesOf(kv);
    assert.deepEqual(left.map((one) => [one.state, one.failures]), Array(3).fill(["waiting", 0]));
    assert.deepEqual(await processQueue(() => {}, { kv }), { succeeded: 3, failed: 0 });
  },

  async "processQueue takes no more after its signal"({ open }) {
    const kv = await open({ queueConcurrency: 1 });
    await enqueueAll(kv, range(5));
    const stop = new AbortController();
    for (const succeeded of [1, 0]) {
      const result = await processQueue(() => stop.abort(), { kv, signal: stop.signal });
      assert.deepEqual(result, { succeeded, failed: 0 });
    }
    assert.deepEqual(await countMessages({ kv }), counts({ waiting: 4 }));
  },

  async "writes keysIfUndelivered of any size, where a watch sees them"({ open }) {
    const kv = await open();
    const keys = range(20).map((n) => ["lost", n]);
    const value = "x".repeat(60_000);
    const states = kv.watch([keys[19]]).values();
    assert.equal((await states.next()).value![0].value, null);
    await kv.enqueue(value, { backoffSchedule: [], keysIfUndelivered: keys });
    await processQueue(fail, { kv });
    assert.equal((await states.next()).value![0].value, value);
    await states.return!();
    const stored = await Array.fromAsync(kv.list({ prefix: ["lost"] }), (entry) => entry.value);
    assert.deepEqual(stored, Array(20).fill(value));
  },

  async "gives a retried message its whole schedule again, and deletes failed ones"({ open }) {
    const kv = await open();
    await kv.enqueue("job", { backoffSchedule: [HOUR / 2, HOUR] });
    for (const halves of [1, 2, 0, 1, 2, 0]) {
      await processQueue(fail, { kv });
      const [{ id, dueAt, state }] = await messagesOf(kv);
      assert.deepEqual(
        [Math.abs(Math.round((dueAt - Date.now()) / HOUR * 2)), state === "failed"],
        [
          halves,
          !halves,
        ],
      );
      assert.equal(await retryMessages(halves ? "failed" : "delayed", { kv }), 0);
      assert.equal(await retryMessages([id], { kv }), 1);
    }
    await deleteMessages("waiting", { kv });
    await enqueueAll(kv, range(3), { backoffSchedule: [] });
    await processQueue(fail, { kv });
    assert.equal(await deleteMessages([(await messagesOf(kv))[0].id], { kv }), 1);
    assert.equal(await deleteMessages("failed", { kv }), 2);
    assert.deepEqual(await countMessages({ kv }), counts());
  },
}, {
  async "shares work by queueConcurrency"({ open }) {
    const workers = [];
    for (const _ of range(3)) workers.push(await open({ queueConcurrency: 2 }));
    await enqueueAll(workers[0], range(60));
    const gate = Promise.withResolvers<void>();
    const [running, seen] = [[0, 0, 0], [] as number[]];
    let most = 0;
    workers.forEach((kv, index) =>
      kv.listenQueue(async (job) => {
        most = Math.max(most, ++running[index]);
        await gate.promise;
        seen.push(job);
        running[index]--;
      })
    );
    await untilCounts(workers[0], { waiting: 54, running: 6 });
    gate.resolve();
    await untilCounts(workers[0]);
    assert.deepEqual([most, ascending(seen)], [2, range(60)]);
  },

  async "stopListening lets handlers finish and use the store"({ open }) {
    const kv = await open({ queueConcurrency: 50 });
    await enqueueAll(kv, range(60));
    const gate = Promise.withResolvers<void>();
    let started = 0;
    const listening = kv.listenQueue(async (job) => {
      started++;
      await gate.promise;
      await kv.set(["done", job], true);
    });
    await until(() => started === 50);
    const stopping = stopListening({ kv });
    gate.resolve();
    assert.deepEqual([await stopping, await listening], [{ unfinished: 0 }, undefined]);
    assert.equal((await Array.fromAsync(kv.list({ prefix: ["done"] }))).length, 50);
    kv.close();
    assert.deepEqual(await countMessages({ kv: await open() }), counts({ waiting: 10 }));
  },

  async "a close under a handler fails nothing"({ open, errors }) {
    const kv = await open();
    await kv.enqueue("job", { backoffSchedule: [] });
    await kv.listenQueue(async () => (kv.close(), void await kv.get(["closed"])));
    await until(() => errors.length === 1);
    await assert.rejects(countMessages({ kv }), Deno.errors.BadResource);
    const other = await open();
    await until(async () => (await countMessages({ kv: other })).running === 0);
    const [{ failures, state }] = await messagesOf(other);
    assert(failures === 0 && state !== "failed");
  },

  async "processQueue runs in several instances, and follows what handlers enqueue"({ open }) {
    const instances = [await open({ queueConcurrency: 5 }), await open({ queueConcurrency: 5 })];
    await enqueueAll(instances[0], range(40));
    await instances[0].enqueue(-1, { delay: HOUR });
    const seen: number[] = [];
    await Promise.all(instances.map((kv) =>
      processQueue(async (job: number) => {
        seen.push(job);
        if (job < 40) await kv.enqueue(job + 40);
      }, { kv })
    ));
    assert.deepEqual(ascending(seen), range(80));
    assert.deepEqual(await countMessages({ kv: instances[0] }), counts({ delayed: 1 }));
  },
});

Deno.test("bad input, and a store whose queue is out of reach, are TypeErrors", async () => {
  await using kv = await tempKv();
  using plain = await Deno.openKv(kv.path);
  using memory = await Deno.openKv(":memory:");
  await kv.enqueue("stays");
  const calls: [() => Promise<unknown>, RegExp][] = [
    [() => countMessages(kv as never), /goes in as \{ kv \}/],
    [() => countMessages({ kv: plain }), /out of reach/],
    [() => stopListening({ kv: memory }), /out of reach/],
    [() => stopListening({ kv, timeout: -1 }), /number of seconds/],
    [() => listMessages({ kv, state: "dead" as never }).next(), /state is one of/],
    [() => deleteMessages("an id" as never, { kv }), /array of message ids/],
    [() => deleteMessages("waiting", { kv, dryRun: true } as never), /Unknown option "dryRun"/],
    [() => retryMessages("running", { kv }), /Only failed and delayed/],
    [() => processQueue("handler" as never, { kv }), /must be a function/],
    [() => kv.listenQueue("handler" as never), /must be a function/],
  ];
  for (const [call, message] of calls) await assert.rejects(call, { name: "TypeError", message });
  assert.deepEqual(await countMessages({ kv }), counts({ waiting: 1 }));
});

Deno.test("a handler's failure is printed once by default", async () => {
  const { stderr, code } = await runProgram(
    `import { tempKv } from "@scope/kvkit/fixtures";
    import { processQueue } from "@scope/kvkit/kv";
    await using kv = await tempKv();
    await kv.enqueue(1, { backoffSchedule: [] });
    await processQueue(() => { throw new Error("no luck"); }, { kv });`,
    ["-A"],
  );
  assert.deepEqual([code, stderr.match(/Error: no luck/g)?.length], [0, 1]);
});

Deno.test("file: Deno's own listener goes on where ours has left a message", async () => {
  await using file = await tempKv();
  using kv = await openKv(file.path, { onError() {} });
  await kv.enqueue("job", { backoffSchedule: [HOUR, 0] });
  await processQueue(fail, { kv });
  await retryMessages("delayed", { kv });
  using denos = await Deno.openKv(file.path);
  assert.equal(await new Promise((resolve) => denos.listenQueue(resolve)), "job");
  await untilCounts(kv);
});

Deno.test("file: a value that only Deno reads is still delivered", async () => {
  await using kv = await tempKv();
  const key = await crypto.subtle.generateKey({ name: "HMAC", hash: "SHA-256" }, true, ["sign"]);
  await kv.enqueue({ key });
  await kv.set(["key"], key);
  // Deno 2.5 keeps an empty object in its place.
  const isKept = (await kv.get(["key"])).value instanceof CryptoKey;
  const values = (await messagesOf(kv)).map(({ value }) => value);
  assert.deepEqual(values, [isKept ? undefined : { key: {} }]);
  if (isKept) await assert.rejects(processQueue(() => {}, { kv }), /only listenQueue can read/);
  const delivered = await new Promise<{ key: unknown }>((resolve) => kv.listenQueue(resolve));
  assert.equal(delivered.key instanceof CryptoKey, isKept);
  if (isKept) await assert.rejects(stopListening({ kv }), /out of reach/);
});

Deno.test("file: the app's checked commits go on beside the listener", async () => {
  await using kv = await tempKv();
  await enqueueAll(kv, range(300));
  await processQueue(async (job: number) => {
    const check = { key: ["done", job], versionstamp: null };
    assert((await kv.atomic().check(check).set(check.key, true).commit()).ok);
  }, { kv }).then((result) => assert.deepEqual(result, { succeeded: 300, failed: 0 }));
});

Deno.test("file: a message that kills its worker takes no other along", async () => {
  await using kv = await tempKv();
  await enqueueAll(kv, ["before", "poison", "after"]);
  await runProgram(
    `import { openKv } from "@scope/kvkit/kv";
    const kv = await openKv(${JSON.stringify(kv.path)});
    kv.listenQueue((job) => void (job === "poison" && Deno.kill(Deno.pid, "SIGKILL")));`,
    ["-A"],
  );
  const left = (await messagesOf(kv)).map(({ value, state }) => `${value} ${state}`);
  assert.deepEqual(left, ["poison running", "after waiting"]);
});

Deno.test("file: the neighbours of a message that kills later are done, and lose no try", async () => {
  await using kv = await tempKv();
  await kv.enqueue("poison", { backoffSchedule: [], keysIfUndelivered: [["lost"]] });
  await enqueueAll(kv, range(5), { backoffSchedule: [] });
  const worker = `import { openKv, processQueue } from "@scope/kvkit/kv";
    const kv = await openKv(${JSON.stringify(kv.path)}, { onError: (e) => console.log(e.message) });
    let hasPoison = false;
    await processQueue(async (job) => {
      hasPoison ||= job === "poison";
      await new Promise((resolve) => setTimeout(resolve, 100));
      if (hasPoison) Deno.kill(Deno.pid, "SIGKILL");
      await kv.atomic().sum(["done"], 1n).commit();
    }, { kv });`;
  const runs = [];
  do {
    // The leases end, and Deno requeues their messages as the next worker opens the file.
    const sqlite = openSqlite(kv.path);
    sqlite.exec("UPDATE queue_running SET deadline = 0");
    sqlite.close();
    runs.push(await runProgram(worker, ["-A"]));
  } while (runs.at(-1)!.code !== 0 && runs.length < 9);
  assert.equal(runs.length, 5);
  assert.match(runs[4].stdout, /4 workers in a row died/);
  const stored = await kv.getMany([["done"], ["lost"]]);
  assert.deepEqual(stored.map(({ value }) => value), [new Deno.KvU64(5n), "poison"]);
  assert.deepEqual(await countMessages({ kv }), counts({ failed: 1 }));
});

Deno.test("file: a listener takes over a lease that has ended, and the old holder's success counts", async () => {
  await using kv = await tempKv();
  await kv.enqueue("job", { backoffSchedule: [HOUR] });
  const finish = Promise.withResolvers<void>();
  const slow = processQueue(() => finish.promise, { kv });
  await untilCounts(kv, { running: 1 });
  using other = await openKv(kv.path, { onError() {} });
  const sqlite = openSqlite(kv.path);
  sqlite.exec("UPDATE queue_running SET deadline = 0");
  sqlite.close();
  assert.deepEqual(await processQueue(fail, { kv: other }), { succeeded: 0, failed: 1 });
  assert.deepEqual(await countMessages({ kv }), counts({ delayed: 1 }));
  finish.resolve();
  await slow;
  assert.deepEqual(await countMessages({ kv }), counts());
});

Deno.test("file: a key in keysIfUndelivered that cannot be written holds up nothing", async () => {
  await using kv = await tempKv();
  using quiet = await openKv(kv.path, { onError() {} });
  const keysIfUndelivered = [[], ["x".repeat(3000)], ["lost"]];
  await kv.enqueue("job", { backoffSchedule: [], keysIfUndelivered });
  await processQueue(fail, { kv: quiet });
  assert.deepEqual([await countMessages({ kv }), (await kv.get(["lost"])).value], [
    counts({ failed: 1 }),
    "job",
  ]);
});

Deno.test("file: a listener hears of its own handle's enqueue before its next poll", async () => {
  await using kv = await tempKv();
  let onMessage = () => {};
  kv.listenQueue(() => onMessage());
  // A poll comes 250 ms after the last message, so it would lose every one of these races.
  let wins = 0;
  for (let round = 0; round < 8; round++) {
    await sleep(20);
    const delivered = new Promise<void>((resolve) => onMessage = resolve);
    const late = sleep(100, "late");
    await kv.enqueue("job");
    if (await Promise.race([delivered, late]) !== "late") wins++;
    await delivered;
    if (wins === 2) return void await late;
  }
  assert.fail(`Only ${wins} messages came before the poll`);
});

Deno.test("file: a listener waits for a lock that another handle holds", async () => {
  await using kv = await tempKv();
  await kv.enqueue("job");
  const other = openSqlite(kv.path);
  other.exec("BEGIN IMMEDIATE");
  const delivered = new Promise((resolve) => kv.listenQueue(resolve));
  await sleep(200);
  other.close();
  assert.equal(await delivered, "job");
});
