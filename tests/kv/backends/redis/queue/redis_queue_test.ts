import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { openKv, Valkey } from "@scope/kvkit";
import { startUpstash, startValkey } from "@scope/kvkit/fixtures";
import { timing } from "../../../../../kv/backends/redis/timing.ts";
import { drop, onlyOnce } from "../../../../support/fault_proxy.ts";
import { until } from "../../../../support/valkey.ts";
import { behindProxy, onEveryClient, open } from "../clients.ts";

timing.poll.valkey = 50;

const range = (length: number) => Array.from({ length }, (_, i) => i);

function watcher(kv: Deno.Kv, keys: Deno.KvKey[], options?: { raw: boolean }) {
  const reader = kv.watch(keys, options).getReader();
  return { reader, next: async () => (await reader.read()).value?.map(({ value }) => value) };
}

onEveryClient({
  async "shares messages among listeners, each once and in order"({ open, call }) {
    await using a = await open("shared");
    await using b = await open("shared");
    const seen: number[][] = [[], []];
    const listening = [a, b].map((kv, i) => kv.listenQueue((n) => void seen[i].push(n)));
    await Promise.all(range(300).map((n) => a.enqueue(n)));
    await until(async () => await call("HLEN", "kvkit:{shared}:messages") === 1);
    const ascending = (numbers: number[]) => numbers.toSorted((x, y) => x - y);
    assert.deepEqual([ascending(seen.flat()), seen], [range(300), seen.map(ascending)]);
    a.close();
    b.close();
    await Promise.all(listening);
  },

  async "keeps the delay and the backoff schedule, then writes keysIfUndelivered"({ client }) {
    await using kv = await openKv(client, { name: "backoff", onError() {} });
    const times = [Date.now()];
    const message = { at: new Date(0), bytes: new Uint8Array([255, 10]) };
    kv.listenQueue(() => Promise.reject(times.push(Date.now())));
    await kv.atomic().check({ key: ["a"], versionstamp: "0".repeat(20) }).enqueue("never").commit();
    await kv.enqueue(message, {
      delay: 60,
      backoffSchedule: [30, 90],
      keysIfUndelivered: [["lost"]],
    });
    await until(async () => (await kv.get(["lost"])).value);
    assert.deepEqual((await kv.get(["lost"])).value, message);
    const waits = times.slice(1).map((time, i) => time - times[i]);
    assert(waits.length === 3 && [60, 30, 90].every((ms, i) => waits[i] >= ms - 1), `${waits}`);
  },

  async "takes 100 messages at a time"({ open }) {
    await using kv = await open("bounded");
    await using other = await open("bounded");
    await Promise.all(range(130).map((n) => kv.enqueue(n)));
    const gate = Promise.withResolvers<void>();
    const held = [0, 0];
    kv.listenQueue(() => (held[0]++, gate.promise));
    await until(() => held[0] === 100);
    other.listenQueue(() => void held[1]++);
    await until(() => held[1] === 30);
    assert.equal(held[0], 100);
    gate.resolve();
  },

  async "watches writes, deletes and expiry from another handle"({ open }) {
    await using kv = await open("watched");
    await using other = await open("watched");
    const { next } = watcher(kv, [["a"], ["b"]]);
    assert.deepEqual(await next(), [null, null]);
    await other.set(["unwatched"], 0);
    await other.delete(["a"]);
    await other.atomic().set(["a"], 1).set(["b"], 2).commit();
    assert.deepEqual(await next(), [1, 2]);
    await other.set(["b"], 2);
    assert.deepEqual(await next(), [1, 2]);
    await other.delete(["a"]);
    assert.deepEqual(await next(), [null, 2]);
    await other.set(["b"], 3, { expireIn: 200 });
    await until(async () => (await next())![1] === null);
    const cancelled = watcher(kv, [["a"]]);
    await cancelled.next();
    await cancelled.reader.cancel();
    kv.close();
    assert.equal(await next(), undefined);
  },
});

Deno.test("without pub/sub, watches and listeners still get everything", async () => {
  await using server = await startValkey({ config: ["user app on >pw ~* resetchannels +@all"] });
  await using client = new Valkey({ port: server.port, username: "app", password: "pw" });
  await using kv = await open(client);
  const { next } = watcher(kv, [["job"]]);
  kv.listenQueue(async (job) => void await kv.set(["job"], job));
  assert.deepEqual(await next(), [null]);
  await kv.enqueue("done");
  assert.deepEqual(await next(), ["done"]);
});

Deno.test("a watch and a listener outlast an outage, and end with the client", async () => {
  await using server = await startValkey({ persistent: true });
  await using client = new Valkey(server.port, { retryStrategy: () => 5, maxRetriesPerRequest: 1 });
  const errors: unknown[] = [];
  await using kv = await openKv(client, { onError: (error) => errors.push(error) });
  const { next } = watcher(kv, [["job"]]);
  const listening = kv.listenQueue(async (job) => void await kv.set(["job"], job));
  await next();
  await server.stop();
  await until(() => errors.length > 0);
  await server.restart();
  await using direct = await open(server.client);
  await direct.enqueue("done");
  assert.deepEqual(await next(), ["done"]);
  client.disconnect();
  await Promise.all([listening, assert.rejects(next(), /is closed/)]);
  assert.match(`${errors.at(-1)}`, /is closed/);
});

Deno.test("a watch and a listener end with the store, though the server is gone", async () => {
  await using server = await startValkey();
  await using client = new Valkey(server.port, { maxRetriesPerRequest: null });
  const kv = await open(client);
  const [ended, cancelled] = [watcher(kv, [["a"]]), watcher(kv, [["a"]])];
  const listening = kv.listenQueue(() => {});
  await Promise.all([ended.next(), cancelled.next()]);
  await server.stop();
  // Each now waits for a poll that is never answered.
  await sleep(4 * timing.poll.valkey);
  await cancelled.reader.cancel();
  kv.close();
  assert.deepEqual(await Promise.all([listening, ended.next()]), [undefined, undefined]);
  client.disconnect();
  await kv[Symbol.asyncDispose]();
});

Deno.test("a claim whose reply is lost gets the same messages, and not others as well", async () => {
  await using stores = await behindProxy("Valkey");
  const { kv, direct, proxy } = stores;
  await Promise.all(range(40).map((n) => direct.enqueue(`job ${n}`)));
  proxy.replies = onlyOnce(drop, (chunk) => chunk.includes("job 0"));
  const seen: string[] = [];
  kv.listenQueue((job) => void seen.push(job));
  await until(() => seen.length === 40);
  assert.deepEqual(seen, range(40).map((n) => `job ${n}`));
});

Deno.test("an idle listener costs a command a poll", async () => {
  await using upstash = await startUpstash();
  const usual = timing.poll.upstash;
  using restore = new DisposableStack();
  restore.defer(() => timing.poll.upstash = usual);
  timing.poll.upstash = 50;
  await using idle = await open(upstash.client);
  await idle.enqueue("warm-up");
  idle.listenQueue(() => {});
  await until(async () =>
    upstash.requests.subscribe && await upstash.client.zcard("kvkit:{default}:queue") === 1
  );
  let polls = 0;
  upstash.fault = ({ commands }) => void (polls += Number(commands[0][0] === "HMGET"));
  await until(() => polls >= 5);
  const [pollsBefore, before] = [polls, await upstash.billedCommands()];
  await until(() => polls >= pollsBefore + 10);
  const billed = await upstash.billedCommands() - before;
  // One poll may have been under way.
  assert(billed <= polls - pollsBefore + 1, `${billed} commands`);
});

Deno.test("watches and listeners wake through pub/sub, and not by polling", async () => {
  await using upstash = await startUpstash();
  await using kv = await open(upstash.client);
  await using other = await open(upstash.client);
  // A poll of the queue is the only plain read, and comes before any poll of a watch could help.
  let polls = 0;
  upstash.fault = ({ commands }) => void (polls += Number(commands[0][0] === "ZRANGE"));
  const { next } = watcher(kv, [["job"]]);
  kv.listenQueue(async (job) => void await other.set(["job"], job));
  await next();
  for (const job of range(5)) {
    await upstash.client.scriptFlush();
    await other.enqueue(job);
    assert.deepEqual(await next(), [job]);
  }
  assert.equal(polls, 0);
});
