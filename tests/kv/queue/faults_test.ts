import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { countMessages, openKv, processQueue, stopListening, Valkey } from "@scope/kvkit";
import { startUpstash, startValkey } from "@scope/kvkit/fixtures";
import { FAILED } from "../../../kv/backends/redis/queue/message.ts";
import { timing } from "../../../kv/backends/redis/timing.ts";
import { until } from "../../support/valkey.ts";
import { counts, enqueueAll, messagesOf, range, untilCounts } from "./stores.ts";

timing.lease = 1500;
timing.poll = { valkey: 50, upstash: 50 };

const [QUEUE, MESSAGES] = ["kvkit:{default}:queue", "kvkit:{default}:messages"];
const fail = () => Promise.reject(new Error("no luck"));
const quiet = { onError() {} };

Deno.test("a slow handler keeps its message, and so does one whose lease was lost", async () => {
  await using server = await startValkey();
  await using kv = await openKv(server.client);
  await kv.enqueue("job");
  const gate = Promise.withResolvers<void>();
  let deliveries = 0;
  kv.listenQueue(() => (deliveries++, gate.promise));
  await untilCounts(kv, { running: 1 });
  const [{ id, dueAt }] = await messagesOf(kv);
  await until(async () => (await messagesOf(kv))[0].dueAt > dueAt);

  // As after an outage of a whole lease.
  const status = await server.client.hget(MESSAGES, `${id}:`);
  await until(async () => {
    await server.client.zadd(QUEUE, 1, id);
    await server.client.publish("kvkit:{default}:enqueued", "");
    return await server.client.hget(MESSAGES, `${id}:`) !== status;
  });
  gate.resolve();
  await untilCounts(kv);
  assert.equal(deliveries, 1);
});

Deno.test("a message that has seen two deaths runs alone, but stops the others for a lease at most", async () => {
  await using server = await startValkey();
  await using kv = await openKv(server.client);
  await enqueueAll(kv, ["restarted", "suspect", "another suspect", "fresh"]);
  const ids = (await messagesOf(kv)).map(({ id }) => `${id}:`);
  // The first as kvkit 0.2 leaves a claim.
  await server.client.hset(MESSAGES, ids[0], "0 dead", ids[1], "0 dead 1 ", ids[2], "0 dead 1 ");
  const gate = Promise.withResolvers<void>();
  const events: string[] = [];
  kv.listenQueue(async (job) => {
    events.push(job);
    await (job === "suspect" ? gate.promise : sleep(20));
    events.push(`${job} done`);
  });
  await until(() => events.includes("fresh done"));
  gate.resolve();
  await untilCounts(kv);
  assert.deepEqual(events, [
    "restarted",
    "restarted done",
    "suspect",
    "fresh",
    "fresh done",
    "suspect done",
    "another suspect",
    "another suspect done",
  ]);
});

Deno.test("failed messages are kept up to 10,000 and for 30 days, and are never due", async () => {
  await using server = await startValkey();
  await using kv = await openKv(server.client, { ...quiet, queueConcurrency: 1000 });
  await kv.enqueue("oldest", { backoffSchedule: [] });
  await processQueue(fail, { kv });
  await enqueueAll(kv, range(10_000), { backoffSchedule: [] });
  await processQueue(fail, { kv });
  const failed = await messagesOf(kv);
  assert(failed.length === 10_000 && failed.every(({ value }) => value !== "oldest"));
  assert.equal(await server.client.hlen(MESSAGES), 2 * 10_000 + 1);
  // What a worker of kvkit 0.2 would claim in the next thousand years.
  assert.equal(await server.client.zcount(QUEUE, "-inf", Date.now() + 3.2e13), 0);

  await server.client.zadd(QUEUE, FAILED + Date.now() - 31 * 86_400_000, failed[0].id);
  await processQueue(fail, { kv });
  assert.deepEqual(await countMessages({ kv }), counts({ failed: 9999 }));
});

Deno.test("another worker writes the keysIfUndelivered that a full server refused", async () => {
  await using server = await startValkey();
  const errors: unknown[] = [];
  await using kv = await openKv(server.client, { onError: (error) => errors.push(error) });
  await kv.enqueue("job", { backoffSchedule: [], keysIfUndelivered: [["lost"]] });
  await server.client.config("SET", "maxmemory", "1");
  assert.deepEqual(await processQueue(fail, { kv }), { succeeded: 0, failed: 1 });
  assert.match(`${errors[1]}`, /keysIfUndelivered will be written later: OOM/);
  await server.client.config("SET", "maxmemory", "0");
  await until(async () => {
    assert.deepEqual(await processQueue(fail, { kv }), { succeeded: 0, failed: 0 });
    return (await kv.get(["lost"])).value === "job";
  });
  assert.deepEqual(await countMessages({ kv }), counts({ failed: 1 }));
});

for (const [what, keys] of [["database", undefined], ["record", [MESSAGES]]] as const) {
  Deno.test(`a full ${what} on Upstash drains, and says so`, async () => {
    await using upstash = await startUpstash();
    const errors: unknown[] = [];
    const onError = (error: unknown) => errors.push(error);
    await using kv = await openKv(upstash.client, { onError, queueConcurrency: 7 });
    await enqueueAll(kv, ["bad", ...range(50)], { backoffSchedule: [] });
    const seen: unknown[] = [];
    {
      await using _full = await upstash.fill(keys);
      kv.listenQueue((job) => (seen.push(job), job === "bad" ? fail() : undefined));
      await untilCounts(kv, { waiting: 1 });
      await until(() => errors.some((error) => /could not be stored/.test(`${error}`)));
      assert.match(`${errors[0]}`, /server is full, so messages run without a lease/);
    }
    await untilCounts(kv, { failed: 1 });
    assert.deepEqual([seen.length, new Set(seen).size], [51, 51]);
  });
}

Deno.test("stopListening ends, and processQueue rejects, when the server is gone", async () => {
  await using server = await startValkey();
  await using patient = new Valkey(server.port, { maxRetriesPerRequest: null });
  await using hasty = new Valkey(server.port, { retryStrategy: () => 5, maxRetriesPerRequest: 1 });
  using kv = await openKv(patient, quiet);
  using other = await openKv(hasty, quiet);
  await kv.enqueue("job");
  const listening = kv.listenQueue(() => new Promise(() => {}));
  await untilCounts(kv, { running: 1 });
  await server.stop();
  assert.deepEqual(await stopListening({ kv, timeout: 0 }), { unfinished: 1 });
  await listening;
  await assert.rejects(processQueue(() => {}, { kv: other }), { name: /Error/ });
  patient.disconnect();
});

const ENDINGS: Record<string, (server: { client: Valkey }, client: Valkey) => unknown> = {
  "database is dropped": (server) => server.client.flushall(),
  "scripts are forbidden": (server) => server.client.acl("SETUSER", "default", "-@scripting"),
  "client is closed": (_, client) => client.disconnect(),
};
for (const [what, end] of Object.entries(ENDINGS)) {
  Deno.test(`a listener whose ${what} tells onError, and ends`, async () => {
    await using server = await startValkey();
    await using client = new Valkey(server.port);
    const errors: unknown[] = [];
    using kv = await openKv(client, { onError: (error) => errors.push(error) });
    await kv.enqueue("first");
    const listening = kv.listenQueue(() => {});
    await untilCounts(kv);
    await kv.enqueue("later", { delay: 1000 });
    await end(server, client);
    assert.equal(await listening, undefined);
    assert(errors.length > 0);
  });
}
