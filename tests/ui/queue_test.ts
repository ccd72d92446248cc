import assert from "node:assert/strict";
import { startValkey, tempKv } from "@scope/kvkit/fixtures";
import { countMessages, openKv, processQueue } from "@scope/kvkit/kv";
import { visitor } from "./visitor.ts";

Deno.test("messages are counted, searched, retried and deleted, and only those that were chosen", async () => {
  await using valkey = await startValkey();
  await using kv = await openKv(valkey.client, { onError() {} });
  for (const id of [1, 2, 3, 4, 5]) await kv.enqueue({ id }, { backoffSchedule: [] });
  await processQueue(
    ({ id }: { id: number }) => Promise.reject(new Error(id > 3 ? "Timeout" : "Bounced")),
    { kv },
  );
  await kv.enqueue({ id: 1 }, { delay: 3 * 3_600_000 });
  const counts = async () =>
    Object.entries(await countMessages({ kv })).filter(([, count]) => count).sort().join(" ");

  const queue = await visitor(kv, { writable: true }).open({ view: "queue" });
  assert.match(queue.text, /all 6 waiting 0 delayed 1 running 0 failed 5/);
  assert.match(queue.text, /due in 3 h/);
  const failed = await queue.follow("failed 5");
  const one = await failed.press("Search", { q: "id = 1" });
  assert.match(one.text, /Error: Bounced.*Messages 1 to 1/);
  assert.match((await one.press("Retry")).text, /1 message retried/);
  assert.match((await one.press("Retry")).text, /No message was retried/);

  const question = await (await failed.press("Search", { q: "timeout" })).press(
    "Delete all matching",
  );
  assert.match(question.text, /Delete 2 failed messages\?/);
  assert.equal(await counts(), "delayed,1 failed,4 waiting,1");
  await question.press("Yes, delete them");
  await (await failed.press("Retry all failed")).press("Yes, retry them");
  await (await (await queue.follow("delayed 1")).press("Delete")).press("Yes, delete it");
  assert.equal(await counts(), "waiting,3");
});

Deno.test("a file's messages come in pages", async () => {
  await using kv = await tempKv();
  await Promise.all(
    Array.from({ length: 120 }, (_, id) => kv.enqueue(`job-${id}.`, { delay: 60_000 })),
  );
  const pages = [await visitor(kv).open({ view: "queue" })];
  for (const index of [0, 1]) pages.push(await pages[index].follow("Next"));
  const jobs = pages.map(({ text }) => [...new Set(text.match(/job-\d+\./g))]);
  assert.deepEqual([jobs.map(({ length }) => length), new Set(jobs.flat()).size], [
    [50, 50, 20],
    120,
  ]);
  assert.match((await pages[2].follow("Previous")).text, /Messages 51 to 100/);
});

Deno.test("a store whose queue is out of reach says so", async () => {
  using kv = await Deno.openKv(":memory:");
  assert.match((await visitor(kv).open({ view: "queue" })).text, /shows no queue/);
});
