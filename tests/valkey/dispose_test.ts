// The op and resource sanitizers are half of each assertion here.
import assert from "node:assert/strict";
import { Valkey } from "../../valkey/mod.ts";
import { startValkey } from "../../fixtures/valkey/start_valkey.ts";
import { makeCertificate } from "../support/certificate.ts";
import { swallow } from "../support/fault_proxy.ts";
import { blockedClients, failure, next, startProxied } from "../support/valkey.ts";

Deno.test("pending commands finish first, even those issued before the connection", async () => {
  await using server = await startValkey();
  const valkey = new Valkey(server.url);
  const replies = Promise.all([valkey.incr("n"), valkey.multi().incr("n").exec()]);
  await valkey[Symbol.asyncDispose]();
  assert.equal(valkey.status, "end");
  assert.deepEqual(await replies, [1, [[null, 2]]]);
  await valkey[Symbol.asyncDispose]();
});

Deno.test("a client closes when the server is gone", async () => {
  await using setup = await startProxied({ maxRetriesPerRequest: null });
  await setup.goOffline();
  const waiting = failure(setup.valkey.incr("n"));
  await setup.valkey[Symbol.asyncDispose]();
  assert.equal((await waiting).outcomeUnknown, false);
});

Deno.test("disconnect during a reconnect ends the client", async () => {
  await using setup = await startProxied({ retryStrategy: () => 60_000 });
  await setup.goOffline();
  const waiting = failure(setup.valkey.get("n"));
  const ended = next(setup.valkey, "end");
  setup.valkey.disconnect();
  await ended;
  assert.equal((await waiting).message, "Connection is closed.");
});

Deno.test("a reconnect that is due in the same tick does not revive a closed client", async () => {
  await using setup = await startProxied({ retryStrategy: () => 1 });
  const { valkey, admin } = setup;
  await admin.ping();
  await Promise.all([next(valkey, "reconnecting"), valkey.stream.destroy()]);
  const closed = admin.ping().then(() => valkey[Symbol.asyncDispose]());
  await Promise.resolve();
  // Stalls the thread until both the reply and the timer wait for the event loop.
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
  await closed;
  await admin.ping();
  assert.equal(valkey.status, "end");
});

Deno.test("a client closes when the server is silent", async () => {
  await using setup = await startProxied({ socketTimeout: 500 });
  setup.proxy.replies = swallow;
  const write = failure(setup.valkey.incr("n"));
  await setup.valkey[Symbol.asyncDispose]();
  assert.equal((await write).outcomeUnknown, true);
});

for (const secure of [false, true]) {
  Deno.test(`a client closes in every state${secure ? ", over TLS" : ""}`, async () => {
    await using server = await startValkey({ tls: secure ? makeCertificate() : undefined });
    for (const state of ["wait", "new", "connecting", "connect", "ready"]) {
      const valkey = server.client.duplicate({ lazyConnect: state === "wait" });
      if (state !== "new") await next(valkey, state);
      await valkey[Symbol.asyncDispose]();
      assert.equal(valkey.status, "end", state);
    }
  });

  Deno.test(`a client closes when a command is blocked${secure ? ", over TLS" : ""}`, async () => {
    await using server = await startValkey({ tls: secure ? makeCertificate() : undefined });
    const valkey = server.client.duplicate();
    const [before, blocked] = [valkey.incr("n"), failure(valkey.blpop("list", 0))];
    await blockedClients(server.client, 1);
    await valkey[Symbol.asyncDispose]();
    assert.deepEqual([await before, (await blocked).outcomeUnknown], [1, true]);
    await blockedClients(server.client, 0);
  });

  Deno.test(`no timer is left after a 2 MB reply${secure ? ", over TLS" : ""}`, async () => {
    await using server = await startValkey({ tls: secure ? makeCertificate() : undefined });
    const value = "0123456789abcdef".repeat(128 * 1024);
    await server.client.set("big", value);
    assert.deepEqual(await server.client.mget("big", "big"), [value, value]);
  });
}

Deno.test("quit answers what came before it, and sends nothing after", async () => {
  await using server = await startValkey();
  await using valkey = new Valkey(server.url);
  const replies = [valkey.incr("n"), valkey.quit(), failure(valkey.incr("n"))] as const;
  const [before, quit, after] = await Promise.all(replies);
  assert.deepEqual([before, quit, after.outcomeUnknown], [1, "OK", false]);
  assert.equal(valkey.status, "end");
});
