import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import * as fc from "fast-check";
import { Valkey } from "@scope/kvkit";
import { memoryKv, startRemoteKv, startValkey, tempKv } from "@scope/kvkit/fixtures";
import {
  countMessages,
  kvHandler,
  multiSet,
  openKv,
  processQueue,
  scan,
  wipe,
} from "@scope/kvkit/kv";
import { fromByteText } from "../../../kv/database/codec/byte_text.ts";
import { bytesField, integerField } from "../../../kv/backends/remote/protobuf.ts";
import { startFaultProxy } from "../../support/fault_proxy.ts";
import { listed, numbered } from "../../support/kv.ts";
import { onEveryClient, open } from "../backends/redis/clients.ts";

/** The token that every server of this process takes. */
const token = await startRemoteKv().then(async (remote) => {
  await remote[Symbol.asyncDispose]();
  return remote.token;
});

async function serve(client: Parameters<typeof kvHandler>[0], name?: string) {
  const own = new AsyncDisposableStack();
  const handler = kvHandler(client, { token, name });
  const server = own.use(Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, handler));
  own.use(handler);
  const remote = own.use(await Deno.openKv(`http://127.0.0.1:${server.addr.port}/mounted/here/`));
  return { remote, [Symbol.asyncDispose]: () => own.disposeAsync() };
}

function post(path: string, body: BodyInit | Uint8Array, headers = {}) {
  return new Request(`http://localhost/kv-connect/${path}`, {
    method: "POST",
    body: body as BodyInit,
    headers: { authorization: `Bearer ${token}`, ...headers },
  });
}

const KEY = "\x02a\0";
const value = (data: string, encoding: number) => bytesField(1, data) + integerField(2, encoding);
const mutation = (key: string, stored: string, type = 1) =>
  bytesField(2, bytesField(1, key) + bytesField(2, stored) + integerField(3, type));
const ENQUEUE = bytesField(
  3,
  bytesField(1, '\xff\x0f"\x03job') + integerField(2, 1) + bytesField(3, KEY) +
    bytesField(4, "\x01\x02"),
);

onEveryClient({
  async "an unchanged Deno.openKv(url) reaches the database"({ client, open }) {
    await using served = await serve(client, "served");
    await using kv = await open("served");
    const { remote } = served;
    const big = numbered(120, "big", (i) => new Uint8Array(60_000).fill(i));
    await multiSet([...big, ...numbered(1200)], { kv: remote });
    assert.deepEqual(await listed(remote), [...big, ...numbered(1200)]);
    assert.deepEqual(
      (await remote.list({ prefix: ["n"] }, { reverse: true }).next()).value,
      await kv.get(["n", 1199]),
    );

    const updates = remote.watch([["sum"], ["gone"]]).getReader();
    await updates.read();
    const result = await remote.atomic().check(await remote.get(["n", 0])).sum(["sum"], 2n)
      .set(["gone"], 1, { expireIn: 0 }).set(["log", remote.commitVersionstamp()], "a").commit();
    assert(result.ok);
    assert.deepEqual((await updates.read()).value, await kv.getMany([["sum"], ["gone"]]));
    await updates.cancel();
    assert.equal((await kv.get(["log", result.versionstamp])).value, "a");
    assert.deepEqual(await remote.atomic().check({ key: ["sum"], versionstamp: null }).commit(), {
      ok: false,
    });
    await assert.rejects(remote.atomic().sum(["n", 0], 1n).commit(), /status=400.*non-U64/);
  },

  async "a client that can enqueue reaches the queue"({ client, open }) {
    await using handler = kvHandler(client, { token, name: "jobs" });
    await using kv = await open("jobs");
    assert.equal((await handler(post("atomic_write", fromByteText(ENQUEUE)))).status, 200);
    const tries: unknown[] = [];
    kv.listenQueue((job) => Promise.reject(tries.push(job)));
    for await (const [{ value }] of kv.watch([["a"]])) if (value === "job") break;
    assert.deepEqual(tries, ["job", "job", "job"]);
  },

  async "a message without a backoff schedule gets the usual one"({ client, open }) {
    await using handler = kvHandler(client, { token, name: "usual" });
    await using kv = await open("usual");
    const message = bytesField(3, bytesField(1, '\xff\x0f"\x03job') + bytesField(3, KEY));
    await handler(post("atomic_write", fromByteText(message)));
    let tries = 0;
    kv.listenQueue(async () => void await (++tries < 2 ? Promise.reject() : kv.set(["a"], "done")));
    for await (const [{ value }] of kv.watch([["a"]])) if (value) break;
    assert.equal(tries, 2);
  },
});

Deno.test("it needs a token, and refuses a bad request without touching the store", async () => {
  await using client = new Valkey({ lazyConnect: true });
  for (const options of [undefined, {}, { token: "" }, { token: "a b" }, { token, nmae: "a" }]) {
    assert.throws(() => kvHandler(client, options as never), TypeError);
  }
  await using handler = kvHandler(client, { token });
  let pulled = 0;
  const endless = () =>
    new ReadableStream({ pull: (c) => c.enqueue(new Uint8Array(++pulled && 65_536)) });
  const write = (message: string) => post("atomic_write", fromByteText(message));
  const cases: [Request, number, RegExp][] = [
    [post("atomic_write", endless(), { authorization: `Bearer ${token}x` }), 401, /not valid/],
    [
      new Request("http://localhost/", { headers: { authorization: `Bearer ${token}` } }),
      405,
      /POST/,
    ],
    [post("atomic_write", endless()), 413, /at most/],
    [post("watch", endless(), { "content-length": "99999999" }), 413, /at most/],
    [post("", "{}"), 400, /versions 2 and 3/],
    [write(mutation(KEY, value("a", 3)).slice(0, -1)), 400, /not a KV Connect message/],
    [write(mutation("\x02cut", value("a", 3))), 400, /not a Deno KV key/],
    [write(mutation(KEY, value("short", 2))), 400, /encoding/],
    [write(mutation(KEY, value("a", 3), 7)), 400, /mutation type/],
    [write(mutation(KEY, value("a".repeat(65_537), 3))), 400, /Value too large/],
    [write(bytesField(2, "").repeat(1_000_000)), 400, /Too many/],
    [
      post("snapshot_read", fromByteText(bytesField(1, integerField(3, 1001)))),
      400,
      /Too many entries/,
    ],
  ];
  for (const [request, status, message] of cases) {
    const response = await handler(request);
    assert.match(await response.text(), message);
    assert.equal(response.status, status);
  }
  assert(pulled < 50, `${pulled} chunks were read`);
  assert.equal(client.status, "wait");
});

Deno.test("a commit whose outcome is unknown gets no status that Deno would repeat it for", async () => {
  await using server = await startValkey();
  await using proxy = await startFaultProxy(server.port);
  await using client = new Valkey(proxy.port, { retryStrategy: () => 5, maxRetriesPerRequest: 1 });
  await using served = await serve(client);
  const increment = () => served.remote.atomic().sum(["n"], 1n).commit();
  await increment();
  proxy.replies = () => void proxy.stop();
  await assert.rejects(increment(), /unspecified/i);
  await assert.rejects(increment(), /status=400.*Cannot connect/);
  await using kv = await open(server.client);
  assert.deepEqual(await listed(kv), [[["n"], new Deno.KvU64(2n)]]);
});

Deno.test("any mutation of a request is answered with 200 or 400, and leaves the keys readable", async () => {
  await using server = await startValkey();
  await using handler = kvHandler(server.client, { token });
  const range = bytesField(1, bytesField(1, "") + bytesField(2, "\xff") + integerField(3, 5));
  const sound = fc.constantFrom(
    ["snapshot_read", range + range],
    ["watch", bytesField(1, bytesField(1, KEY))],
    [
      "atomic_write",
      bytesField(1, bytesField(1, "\x27")) + mutation(KEY, value("12345678", 2), 3) + ENQUEUE,
    ],
    ["atomic_write", mutation("\x15\x07\x01\0\xff\0", value("bytes", 3), 9) + mutation(KEY, "", 2)],
  );
  const edits = fc.array(fc.tuple(fc.nat(), fc.nat(2), fc.uint8Array({ maxLength: 3 })), {
    maxLength: 3,
  });
  const statuses = new Set<number>();
  await fc.assert(
    fc.asyncProperty(sound, edits, async ([path, message], edits) => {
      const bytes = [...fromByteText(message)];
      for (const [at, removed, added] of edits) bytes.splice(at % bytes.length, removed, ...added);
      const response = await handler(post(path, new Uint8Array(bytes)));
      statuses.add(response.status);
      if (response.ok) return await response.body!.cancel();
      assert.doesNotMatch(
        await response.text(),
        /Cannot read prop|is not a function|script|offset/i,
      );
    }),
    { seed: 12, numRuns: 2500 },
  );
  assert.deepEqual([...statuses].sort(), [200, 400]);
  await using kv = await open(server.client);
  assert((await wipe({ kv })).ok);
  assert.equal(await server.client.zcard("kvkit:{default}:index"), 1);
});

const STORES = {
  "a file": () => tempKv(),
  ":memory:": () => openKv(":memory:"),
  "Deno's own handle": () => Deno.openKv(":memory:"),
  memoryKv: () => memoryKv(),
};
for (const [kind, make] of Object.entries(STORES)) {
  Deno.test(`${kind} is served, and stays open`, async () => {
    await using kv = await make();
    {
      await using served = await serve(kv);
      const { remote } = served;
      await multiSet(numbered(1200), { kv: remote });
      assert.deepEqual(await listed(remote), numbered(1200));
      const updates = remote.watch([["sum"]]).getReader();
      await updates.read();
      const check = await remote.get(["n", 0]);
      assert((await remote.atomic().check(check).sum(["sum"], 2n).delete(check.key).commit()).ok);
      assert(!(await remote.atomic().check(check).commit()).ok);
      assert.deepEqual((await updates.read()).value, [await kv.get(["sum"])]);
      await updates.cancel();
      await assert.rejects(remote.atomic().sum(["n", 1], 1n).commit(), /status=400.*non-U64/);
    }
    const handler = kvHandler(kv, { token });
    const { body } = await handler(post("watch", fromByteText(bytesField(1, bytesField(1, KEY)))));
    const frames = Array.fromAsync(body!);
    await handler[Symbol.asyncDispose]();
    await frames;
    assert.equal((await handler(post("snapshot_read", ""))).status, 503);
    assert.equal((await kv.get(["n", 1])).key[1], 1);
    assert.throws(() => kvHandler(kv, { token, name: "other" }), /already open/);
  });
}

Deno.test("a wrapper is served through its methods, and its error is no outage", async () => {
  await using kv = await tempKv([[["a"], 1]]);
  const refuse = () => {
    throw new Error("not yours");
  };
  const get = (kv: Deno.Kv, name: string) =>
    ["getMany", "atomic"].includes(name) ? refuse : Reflect.get(kv, name);
  await using served = await serve(new Proxy(kv, { get }));
  await assert.rejects(served.remote.get(["a"]), /status=400.*not yours/);
  await assert.rejects(served.remote.set(["a"], 2), /status=400.*not yours/);
});

Deno.test("an entry of a file that has expired is missing to a check too", async () => {
  await using kv = await tempKv();
  await using served = await serve(kv.path);
  await kv.set(["lock"], "old", { expireIn: 1 });
  await sleep(5);
  const entry = await served.remote.get(["lock"]);
  const take = () => served.remote.atomic().check(entry).set(["lock"], "new").commit();
  assert.deepEqual([entry.value, (await take()).ok, (await take()).ok], [null, true, false]);
});

Deno.test("an empty backoff schedule means no retries, and an expiry of -1 means never", async () => {
  await using file = await tempKv();
  using kv = await openKv(file.path, { onError() {} });
  await using handler = kvHandler(kv, { token });
  await using server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, handler);
  await using remote = await openKv(`http://127.0.0.1:${server.addr.port}`, { token });
  await remote.atomic().enqueue("once", { backoffSchedule: [] }).enqueue("as usual").commit();
  await processQueue(() => Promise.reject(new Error("no luck")), { kv });
  assert.equal((await countMessages({ kv })).failed, 1);

  const expiring = (lowByte: string) => {
    const fields = bytesField(1, KEY) + bytesField(2, value("a", 3)) + integerField(3, 1);
    const message = bytesField(2, `${fields}\x20${lowByte}${"\xff".repeat(8)}\x01`);
    return handler(post("atomic_write", fromByteText(message)));
  };
  assert.deepEqual([(await expiring("\xfe")).status, (await expiring("\xff")).status], [400, 200]);
  const [entry] = await Array.fromAsync(scan({ prefix: [] }, { kv }));
  assert.deepEqual([entry.key, entry.expiresAt], [["a"], undefined]);
});
