import assert from "node:assert/strict";
import { kvHandler, multiSet, openKv, Valkey } from "@scope/kvkit";
import { startRemoteKv, startValkey } from "@scope/kvkit/fixtures";
import { startFaultProxy } from "../../../support/fault_proxy.ts";
import { listed, numbered } from "../../../support/kv.ts";

const LOOPBACK = { hostname: "127.0.0.1", port: 0, onListen() {} };

Deno.test("both clients reach a handler behind a proxy that strips a prefix", async () => {
  // It puts a token where Deno's client looks for one.
  await using remote = await startRemoteKv();
  await using valkey = await startValkey();
  const handler = kvHandler(valkey.client, { token: remote.token });
  await using proxy = Deno.serve(LOOPBACK, async (request) => {
    const { pathname, search } = new URL(request.url);
    if (!/^\/api\/kv(\/|$)/.test(pathname)) return new Response(null, { status: 404 });
    const inner = `http://upstream${pathname.slice("/api/kv".length) || "/"}${search}`;
    const { method, headers } = request;
    const response = await handler(
      new Request(inner, { method, headers, body: await request.bytes() }),
    );
    const isStream = response.headers.get("content-type") === "application/octet-stream";
    // nginx would otherwise wait for the end of the stream.
    if (isStream) assert.equal(response.headers.get("x-accel-buffering"), "no");
    return response;
  });
  await using _ = handler;
  for (const path of ["/api/kv", "/api/kv/", "/api/kv/watch"]) {
    for (const open of [Deno.openKv, openKv]) {
      using kv = await open(`http://127.0.0.1:${proxy.addr.port}${path}`);
      const { versionstamp } = await kv.set(["a"], path);
      assert.equal((await kv.get(["a"])).versionstamp, versionstamp);
      const updates = kv.watch([["a"]]).getReader();
      assert.equal((await updates.read()).value![0].versionstamp, versionstamp);
      await updates.cancel();
    }
  }
});

Deno.test("the health route needs no token, and asks nothing of the store", async () => {
  await using client = new Valkey({ lazyConnect: true });
  const handler = kvHandler(client, { token: "secret" });
  const ask = async (path: string, method = "GET") => {
    const response = await handler(new Request(`http://localhost${path}`, { method }));
    return `${response.status} ${await response.text()}`;
  };
  assert.equal(await ask("/health"), "200 ok");
  assert.equal(await ask("/mounted/health?probe", "HEAD"), "200 ok");
  assert.match(await ask("/health", "POST"), /^401/);
  assert.match(await ask("/"), /^401/);
  assert.equal(client.status, "wait");
  await handler[Symbol.asyncDispose]();
  assert.equal(await ask("/health"), "503 closed");
});

Deno.test("in an outage, reads and watches get a 503, commits a 400, and kvkit's client waits", async () => {
  await using valkey = await startValkey();
  await using link = await startFaultProxy(valkey.port);
  await using client = new Valkey(link.port, { retryStrategy: () => 5, maxRetriesPerRequest: 1 });
  const handler = kvHandler(client, { token: "secret" });
  const failures = new Set<string>();
  const allHaveFailed = Promise.withResolvers<void>();
  await using server = Deno.serve(LOOPBACK, async (request) => {
    const response = await handler(request);
    if (!response.ok) failures.add(`${request.url.split("/").at(-1)} ${response.status}`);
    if (failures.size === 3) allHaveFailed.resolve();
    return response;
  });
  await using _ = handler;
  await using kv = await openKv(`http://127.0.0.1:${server.addr.port}`, { token: "secret" });
  await kv.set(["a"], 1);

  const noticed = new Promise((resolve) => client.once("close", resolve));
  await Promise.all([link.stop(), noticed]);
  const updates = kv.watch([["a"]]).getReader();
  const calls = Promise.all([kv.get(["a"]), updates.read(), multiSet(numbered(3), { kv })]);
  await allHaveFailed.promise;
  await link.start();
  const [entry, update, { count }] = await calls;
  assert.deepEqual([entry.value, update.value![0].value, count], [1, 1, 3]);
  assert.deepEqual([...failures].sort(), ["atomic_write 400", "snapshot_read 503", "watch 503"]);
  assert.deepEqual(await listed(kv), [[["a"], 1], ...numbered(3)]);
});

Deno.test("a store that refuses gets no 5xx, which Deno would retry for ever", async () => {
  await using valkey = await startValkey({ config: ["maxmemory-policy allkeys-lru"] });
  await using handler = kvHandler(valkey.client, { token: "secret" });
  await using server = Deno.serve(LOOPBACK, handler);
  await using kv = await openKv(`http://127.0.0.1:${server.addr.port}`, { token: "secret" });
  await assert.rejects(kv.set(["a"], 1), { code: "REFUSED", message: /status=400.*evict/ });
});
