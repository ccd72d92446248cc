import assert from "node:assert/strict";
import {
  copy,
  countAll,
  exportToFile,
  openKv,
  processQueue,
  replaceLocalDataWithRemote,
  retryMessages,
} from "@scope/kvkit";
import { startUpstash, startValkey, tempKv } from "@scope/kvkit/fixtures";
import { enqueueAll, messagesOf, range } from "./stores.ts";

const [HOUR, queue] = [3_600_000, true];
const fail = () => Promise.reject(new Error("no luck"));

/** Messages that are due at the same time are listed in an order of the store's choosing. */
const byId = <Message extends { id: string }>(messages: Message[]) =>
  messages.toSorted((a, b) => a.id < b.id ? -1 : 1);

async function drain(kv: Deno.Kv): Promise<unknown[]> {
  const seen: unknown[] = [];
  await retryMessages("delayed", { kv });
  await processQueue((value) => seen.push(value), { kv });
  return seen.sort();
}

Deno.test("a copy with queue", async (t) => {
  await using valkey = await startValkey();
  await using upstash = await startUpstash();
  await using stores = new AsyncDisposableStack();
  const options = () => ({ name: crypto.randomUUID(), onError() {} });
  const open = {
    file: async () => stores.use(await openKv(stores.use(await tempKv()).path, options())),
    memory: async () => stores.use(await openKv(":memory:", options())),
    Valkey: async () => stores.use(await openKv(valkey.client, options())),
    Upstash: async () => stores.use(await openKv(upstash.client, options())),
  };
  const routes = [
    ["file", "Valkey"],
    ["Valkey", "Upstash"],
    ["Upstash", "file"],
    ["file", "file"],
    ["memory", "file"],
    ["Valkey", "memory"],
  ] as const;

  for (const [source, destination] of routes) {
    await t.step(`${source} to ${destination} keeps all there is to a message`, async () => {
      const [from, to] = [await open[source](), await open[destination]()];
      const value = { bytes: new Uint8Array([255, 10]), at: new Date(0) };
      const key = ["lost", new Uint8Array([200]), 1n];
      await from.enqueue(value, { backoffSchedule: [HOUR / 2, HOUR], keysIfUndelivered: [key] });
      await processQueue(fail, { kv: from });
      await enqueueAll(from, range(600), { delay: 7 * 24 * HOUR });
      const before = await messagesOf(from);
      assert.equal((await copy(from, to, { queue, dryRun: true })).messages, 601);
      assert.deepEqual(await copy(from, to, { queue }), {
        ok: true,
        count: 0,
        skipped: 0,
        messages: 601,
      });
      assert.deepEqual([await messagesOf(from), byId(await messagesOf(to))], [
        before,
        byId(before),
      ]);

      const [{ id }] = before;
      await retryMessages([id], { kv: to });
      await processQueue(fail, { kv: to });
      const [again] = await messagesOf(to);
      assert(again.failures === 2 && again.dueAt > Date.now() + 0.9 * HOUR);
      await retryMessages([id], { kv: to });
      await processQueue(fail, { kv: to });
      assert.deepEqual((await to.get(key)).value, value);
    });

    await t.step(`${source} to ${destination} doubles nothing, there or back`, async () => {
      const [from, to] = [await open[source](), await open[destination]()];
      await enqueueAll(from, ["a", "b"]);
      await from.enqueue("c", { delay: HOUR });
      await copy(from, to, { queue });
      assert.equal((await processQueue(() => {}, { kv: to })).succeeded, 2);
      await from.enqueue("d", { delay: HOUR });
      assert.equal((await copy(from, to, { queue })).messages, 1);
      await to.enqueue("e");
      assert.equal((await copy(to, from, { queue })).messages, 1);
      assert.deepEqual(await drain(from), ["c", "d", "e"]);
      assert.equal((await copy(to, from, { queue })).messages, 0);
      assert.deepEqual(await drain(from), []);
    });
  }

  for (const [source, destination] of routes) {
    await t.step(`${source} to ${destination} carries a failed message, and back`, async () => {
      const [from, to] = [await open[source](), await open[destination]()];
      await from.enqueue("failed here", { backoffSchedule: [0] });
      await processQueue(fail, { kv: from });
      await from.enqueue("failed there", { backoffSchedule: [] });
      assert.equal((await copy(from, to, { queue })).messages, 2);
      assert.deepEqual(await messagesOf(to, "failed"), await messagesOf(from, "failed"));
      await processQueue(fail, { kv: to });
      await copy(to, from, { queue });
      assert.deepEqual(await messagesOf(from), await messagesOf(to, "failed"));
      // A retry is not undone by the same copy again.
      await retryMessages("failed", { kv: from });
      assert.equal((await copy(to, from, { queue })).messages, 0);
      assert.deepEqual(await processQueue(fail, { kv: from }), { succeeded: 0, failed: 3 });
    });
  }

  await t.step("and mirror removes what the source has delivered since", async () => {
    const [from, to] = [await open.file(), await open.Valkey()];
    await from.set(["a"], 1);
    await from.enqueue("delivered");
    await from.enqueue("later", { delay: HOUR });
    await to.enqueue("its own");
    await copy(from, to, { queue });
    await processQueue(() => {}, { kv: from });
    await copy(from, to, { queue, mirror: true });
    assert.deepEqual(await drain(to), ["its own", "later"]);
  });

  await t.step("and follow carries the messages in every pass", async () => {
    const [from, to] = [await open.file(), await open.Valkey()];
    await from.set(["a"], 1);
    await from.enqueue("early");
    const [finish, caughtUp] = [new AbortController(), Promise.withResolvers()];
    const copying = copy(from, to, { queue, follow: finish.signal, onPass: caughtUp.resolve });
    await caughtUp.promise;
    assert.equal((await messagesOf(to)).length, 1);
    await from.enqueue("late");
    finish.abort();
    assert.deepEqual([(await copying).messages, await drain(to)], [2, ["early", "late"]]);
  });

  await t.step("left out says how many stay, as do a pull and an export", async () => {
    await using file = await tempKv();
    for (const from of [file, await open.Valkey()]) {
      await from.set(["a"], 1);
      await enqueueAll(from, range(200), { delay: HOUR });
      const results = [
        await copy(from, await open.file()),
        await replaceLocalDataWithRemote(from, undefined, { kv: await open.file() }),
        await exportToFile(`${file.path}.ndjson`, undefined, { kv: from }),
      ];
      assert.deepEqual(results.map(({ messagesLeft }) => messagesLeft), [200, 200, 200]);
    }
  });

  await t.step("is refused before anything is written if a queue is out of reach", async () => {
    await using from = await tempKv([[["a"], 1]]);
    using to = await Deno.openKv(":memory:");
    await assert.rejects(copy(from, to, { queue }), /out of reach/);
    await assert.rejects(copy(from, to, { queue: "yes" as never }), /true or false/);
    assert.equal(await countAll({ kv: to }), 0);
  });
});
