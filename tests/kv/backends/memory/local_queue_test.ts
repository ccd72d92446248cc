import assert from "node:assert/strict";
import { copy, countMessages, openKv, processQueue } from "@scope/kvkit";
import { runProgram } from "../../../support/run_deno.ts";
import { counts, enqueueAll, messagesOf, range } from "../../queue/stores.ts";

const fail = () => Promise.reject(new Error("no luck"));
const outcomeOf = (call: () => Promise<unknown>) =>
  Promise.resolve().then(call).then(() => "ok", (error) => `${error.name}: ${error.message}`);

Deno.test(":memory: delivers each value as Deno's own does", async () => {
  using ours = await openKv(":memory:");
  using denos = await Deno.openKv(":memory:");
  const key = await crypto.subtle.generateKey({ name: "HMAC", hash: "SHA-256" }, true, ["sign"]);
  const values = [{ key }, new Blob(["a"]), [new URL("http://a")], new Uint8Array(2), undefined];
  const [seen, expected] = await Promise.all([ours, denos].map(async (kv) => {
    let next = Promise.withResolvers();
    kv.listenQueue((value) => next.resolve(value));
    const seen = [];
    for (const value of values) {
      next = Promise.withResolvers();
      await kv.enqueue(value);
      seen.push(Deno.inspect(await next.promise));
    }
    return seen;
  }));
  assert.deepEqual(seen, expected);
});

Deno.test(":memory: refuses and shows a commit as Deno's own does", async () => {
  using ours = await openKv(":memory:");
  using denos = await Deno.openKv(":memory:");
  const calls: ((kv: Deno.Kv) => Promise<unknown>)[] = [
    (kv) => kv.enqueue(() => {}),
    (kv) => kv.enqueue("x".repeat(70_000)),
    (kv) => kv.enqueue(1, { delay: -1 }),
    (kv) => kv.enqueue(1, { backoffSchedule: [1, 2, 3, 4, 5, 6] }),
    (kv) => range(1000).reduce((all, n) => all.delete([n]), kv.atomic()).enqueue(1).commit(),
    (kv) => kv.atomic().enqueue(1).set([], 1).commit(),
    (kv) => kv.atomic().enqueue(1).check({ key: ["a"], versionstamp: "0".repeat(20) }).commit(),
  ];
  for (const call of calls) {
    assert.equal(await outcomeOf(() => call(ours)), await outcomeOf(() => call(denos)));
  }
  assert.deepEqual(await countMessages({ kv: ours }), counts());
  for (
    const build of [
      (kv: Deno.Kv) => kv.atomic().enqueue(1),
      (kv: Deno.Kv) => kv.atomic().enqueue(1).set([1], 2),
    ]
  ) {
    assert.equal(Deno.inspect(build(ours)), Deno.inspect(build(denos)));
  }
});

Deno.test(":memory: keeps 10,000 failed messages, and writes their keys in one commit", async () => {
  using kv = await openKv(":memory:", { onError() {} });
  await kv.enqueue("oldest", { backoffSchedule: [], keysIfUndelivered: [["a"], ["b"]] });
  await processQueue(fail, { kv });
  const [a, b] = await kv.getMany([["a"], ["b"]]);
  assert(a.value === "oldest" && a.versionstamp === b.versionstamp);
  await enqueueAll(kv, range(10_000), { backoffSchedule: [] });
  await processQueue(fail, { kv });
  const failed = await messagesOf(kv);
  assert(failed.length === 10_000 && failed.every(({ value }) => value !== "oldest"));
});

Deno.test("a message that only :memory: can hold is not moved as something else", async () => {
  using from = await openKv(":memory:");
  using to = await openKv(":memory:");
  await from.enqueue(new Blob(["a"]));
  await assert.rejects(copy(from, to, { queue: true }), /cannot leave/);
});

Deno.test(":memory: needs no permission, and only a listener keeps the process alive", async () => {
  const { stdout, stderr } = await runProgram(
    `import { openKv, stopListening } from "@scope/kvkit/kv";
    const kv = await openKv(":memory:");
    await kv.enqueue("never", { delay: 60_000 });
    const other = await openKv(":memory:");
    Deno.unrefTimer(setTimeout(() => other.enqueue("job"), 50));
    await other.listenQueue((job) => { console.log(job); stopListening({ kv: other }); });`,
    ["--quiet"],
  );
  assert.deepEqual([stdout, stderr], ["job\n", ""]);
});
