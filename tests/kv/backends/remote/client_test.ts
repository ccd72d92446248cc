import assert from "node:assert/strict";
import { openKv } from "@scope/kvkit/kv";
import { fromByteText } from "../../../../kv/database/codec/byte_text.ts";
import { bytesField, integerField } from "../../../../kv/backends/remote/protobuf.ts";
import { watchFrame } from "../../../../kv/backends/remote/replies.ts";
import { Session } from "../../../../kv/backends/remote/session.ts";
import { drop, onlyOnce, startFaultProxy } from "../../../support/fault_proxy.ts";
import { runProgram } from "../../../support/run_deno.ts";
import { type Script, startScriptedServer, status } from "./scripted_server.ts";

const UNKNOWN = { name: "KvStoreError", code: "OUTCOME_UNKNOWN", outcomeUnknown: true };
const protobuf = (message: string) => new Response(new Uint8Array(fromByteText(message)));
const increment = (kv: Deno.Kv) => kv.atomic().sum(["n"], 1n).commit();
const counter = async (kv: Deno.Kv) => (await kv.get<Deno.KvU64>(["n"])).value?.value ?? 0n;

function withMetadata(change: object | (() => object), otherwise?: Script): Script {
  return async (request, serve) => {
    if (request.kind !== "open") return await otherwise?.(request, serve);
    const changed = typeof change === "function" ? change() : change;
    return Response.json({ ...await (await serve()).json(), ...changed });
  };
}

Deno.test("one program holds two remotes, each with its token", async () => {
  await using a = startScriptedServer("token-of-a");
  await using b = startScriptedServer("token-of-b");
  await increment(await a.open());
  assert.deepEqual([await counter(await a.open()), await counter(await b.open())], [1n, 0n]);
  await assert.rejects(openKv(a.url, { token: b.token }), { code: "UNAUTHORIZED" });
  await assert.rejects(openKv("http://me:secret@127.0.0.1:1", { token: "a" }), (error: Error) => {
    return error instanceof TypeError && !error.message.includes("secret");
  });
});

Deno.test("a commit that may have run is never sent again", async () => {
  await using server = startScriptedServer();
  const kv = await server.open();
  const answers = [500, 502, 503, 504, 408].map((code) => status(code));
  answers.push(status(307, "", { location: "/" }), status(200, "<html>"), protobuf(""));
  for (const [index, answer] of answers.entries()) {
    server.script = ({ kind }, serve) =>
      kind === "atomic_write" ? serve().then(() => answer) : serve();
    await assert.rejects(increment(kv), UNKNOWN);
    assert.equal(await counter(kv), BigInt(index + 1));
  }
});

Deno.test("fetch does not resend a commit when a reused connection drops", async () => {
  await using server = startScriptedServer();
  await using proxy = await startFaultProxy(server.port);
  const kv = await server.open({}, `http://127.0.0.1:${proxy.port}`);
  await increment(kv);
  proxy.replies = onlyOnce(drop);
  await assert.rejects(increment(kv), UNKNOWN);
  assert.deepEqual([await counter(kv), server.count("atomic_write")], [2n, 2]);
});

Deno.test("a commit that cannot have run is sent again", async () => {
  await using server = startScriptedServer();
  const kv = await server.open();
  const answers = [
    status(401),
    protobuf(integerField(1, 5)),
    status(429, "", { "retry-after": "1" }),
  ];
  server.script = ({ kind }) => kind === "atomic_write" ? answers.shift() : undefined;
  assert((await increment(kv)).ok);
  assert.deepEqual([await counter(kv), server.count("open")], [1n, 4]);
});

Deno.test("a commit follows its database to a new endpoint", async () => {
  await using server = startScriptedServer();
  await using gone = await startFaultProxy(server.port);
  await gone.stop();
  const urls = [`http://127.0.0.1:${gone.port}/kv-connect`, "/kv-connect"];
  server.script = withMetadata(() => ({
    endpoints: [{ url: urls.shift(), consistency: "strong" }],
  }));
  const kv = await server.open();
  assert((await increment(kv)).ok);
  assert.equal(await counter(kv), 1n);
});

Deno.test("after a 5xx, each kind of call follows its database to a new endpoint", async () => {
  await using server = startScriptedServer();
  let live = 0;
  server.script = withMetadata(
    () => ({ endpoints: [{ url: `/${live}/kv-connect`, consistency: "strong" }] }),
    ({ path }) => path.startsWith(`/${live}/`) ? undefined : status(502),
  );
  const kv = await server.open();
  live++;
  assert.equal(await counter(kv), 0n);
  live++;
  await assert.rejects(increment(kv), UNKNOWN);
  assert((await increment(kv)).ok);
  live++;
  for await (const [{ value }] of kv.watch([["n"]])) if (value) break;
  assert.equal(server.count("open"), 4);
});

Deno.test("the old endpoint is tried again while no new metadata can be had", async () => {
  await using server = startScriptedServer();
  const kv = await server.open();
  server.script = ({ kind, number }) => kind === "open" || number === 1 ? status(503) : undefined;
  assert.equal(await counter(kv), 0n);
});

Deno.test("a read is tried again after whatever may pass", async () => {
  await using server = startScriptedServer();
  const kv = await server.open();
  await increment(kv);
  const notStrong = bytesField(1, "") + integerField(8, 1);
  const answers = [status(502), protobuf(integerField(8, 2)), protobuf(notStrong)];
  server.script = ({ kind }) => kind === "snapshot_read" ? answers.shift() : undefined;
  assert.deepEqual([await counter(kv), answers], [1n, []]);
});

Deno.test("a refusal or a broken reply ends a call, and shows no token", async () => {
  await using server = startScriptedServer();
  const kv = await server.open();
  server.script = () => status(429, `over quota: ${server.token}\x1b[2J`);
  const message = /\(status=429.*\): over quota: \[token\] \[2J$/;
  await assert.rejects(increment(kv), { code: "REFUSED", outcomeUnknown: false, message });
  assert.equal(server.count("atomic_write"), 1);
  const entry = (fields: string) => bytesField(1, bytesField(1, bytesField(1, "\x27") + fields));
  const success = integerField(4, 1) + integerField(8, 1);
  const stamp = bytesField(4, "0123456789");
  for (
    const reply of [
      "\x0a\x7f",
      success,
      bytesField(1, "") + integerField(4, 1),
      entry(integerField(3, 3)) + success,
      entry(integerField(3, 2) + stamp) + success,
      entry(integerField(3, 9) + stamp) + success,
    ]
  ) {
    server.script = () => protobuf(reply);
    await assert.rejects(kv.get([true]), { code: "INVALID_RESPONSE" });
  }
});

Deno.test("retries end", async () => {
  await using server = startScriptedServer();
  server.script = () => status(503, "back soon");
  const session = new Session(server.url, server.token);
  const unavailable = { code: "UNAVAILABLE", outcomeUnknown: false, message: /503.*back soon/ };
  await assert.rejects(session.run(() => Promise.resolve(), { retryMs: 100 }), unavailable);
  assert(server.count("open") > 1);
});

Deno.test("opening follows redirects with the token, and endpoints resolve against the last", async () => {
  await using server = startScriptedServer();
  const endpoints = [{ url: "kv-connect", consistency: "strong" }];
  const serveMetadata = withMetadata({ endpoints });
  const moves: Record<string, [number, string]> = {
    "/": [302, "/a"],
    "/a": [307, "/b/"],
    "/loop": [301, "/loop"],
    "/file": [302, "file:///kv"],
  };
  server.script = (request, serve) => {
    const move = moves[request.path];
    return move ? status(move[0], "", { location: move[1] }) : serveMetadata(request, serve);
  };
  await increment(await server.open());
  assert.equal(server.requests.at(-1)!.path, "/b/kv-connect/atomic_write");
  await assert.rejects(server.open({}, `${server.url}/loop`), /more than 10 times/);
  await assert.rejects(server.open({}, `${server.url}/file`), /no http\(s\) URL/);
});

Deno.test("opening says what is wrong with the metadata", async () => {
  await using server = startScriptedServer();
  const cases: [Script, RegExp][] = [
    [() => status(200, "<html>"), /no KV Connect server/],
    [() => Response.json(null), /version 2 or 3/],
    [withMetadata({ version: 1 }), /version 2 or 3/],
    [withMetadata({ token: "a\nb" }), /incomplete/],
    [withMetadata({ expiresAt: "soon" }), /incomplete/],
    [withMetadata({ endpoints: [null, { url: "/a", consistency: "eventual" }] }), /strong/],
  ];
  for (const [script, message] of cases) {
    server.script = script;
    await assert.rejects(server.open(), { code: "INVALID_RESPONSE", message });
  }
});

Deno.test("metadata is kept until it expires, and callers share its renewal", async () => {
  await using server = startScriptedServer();
  const lifetimes = [0, 3_600_000];
  server.script = withMetadata(() => ({ expiresAt: new Date(Date.now() + lifetimes.shift()!) }));
  const kv = await server.open();
  await Promise.all([increment(kv), increment(kv), counter(kv)]);
  assert.deepEqual([await counter(kv), server.count("open")], [2n, 2]);
});

Deno.test("only eventual reads go to an eventual endpoint, until it fails", async () => {
  await using server = startScriptedServer();
  const endpoints = ["eventual", "strong"].map((level) => ({
    url: `/${level}`,
    consistency: level,
  }));
  let isDown = false;
  server.script = withMetadata({ endpoints }, ({ path }) => {
    if (isDown && path.startsWith("/eventual")) return status(503);
  });
  const kv = await server.open();
  const eventual = { consistency: "eventual" } as const;
  const route = async (call: Promise<unknown>) => {
    server.requests.length = 0;
    await call;
    return server.requests.map(({ path }) => path.split("/")[1]).join();
  };
  assert.equal(await route(increment(kv)), "strong");
  assert.equal(await route(kv.get(["n"])), "strong");
  assert.equal(await route(kv.get(["n"], eventual)), "eventual");
  assert.equal(await route(kv.getMany([["n"]], eventual)), "eventual");
  assert.equal(await route(kv.list({ prefix: [] }, eventual).next()), "eventual");
  isDown = true;
  assert.equal(await route(kv.get(["n"], eventual)), "eventual,strong");
  assert.equal(await route(kv.get(["n"], eventual)), "strong");
});

Deno.test("a thousand calls at once share a bounded number of requests", async () => {
  await using server = startScriptedServer();
  const kv = await server.open();
  const full = Promise.withResolvers<void>();
  let [inFlight, most] = [0, 0];
  server.script = async (_, serve) => {
    if (++inFlight > most && (most = inFlight) === 128) setTimeout(full.resolve, 20);
    await full.promise;
    return await serve().finally(() => inFlight--);
  };
  await Promise.all(Array.from({ length: 1000 }, () => increment(kv)));
  server.script = undefined;
  assert.deepEqual([await counter(kv), most], [1000n, 128]);
});

Deno.test("the gets of one tick share requests, and a refused key fails only its caller", async () => {
  await using server = startScriptedServer();
  const kv = await server.open();
  const ids = [...Array(25).keys()];
  await ids.reduce((atomic, id) => atomic.set([id], id), kv.atomic()).commit();
  const get = (key: Deno.KvKeyPart) => kv.get([key]).then(({ value }) => value, ({ code }) => code);
  const pair = kv.getMany([[24], ["none"]]);
  assert.deepEqual(await Promise.all(ids.map(get)), ids);
  assert.deepEqual((await pair).map(({ value }) => value), [24, null]);
  assert.equal(server.count("snapshot_read"), 3);

  server.script = ({ body }) =>
    new TextDecoder().decode(body).includes("bad") ? status(400) : undefined;
  assert.deepEqual(await Promise.all([1, "bad", 2].map(get)), [1, "REFUSED", 2]);

  const last = Promise.all([3, 4].map(get));
  kv.close();
  assert.deepEqual(await last, [3, 4]);
});

Deno.test("it enqueues, and says that it cannot listen", async () => {
  await using server = startScriptedServer();
  const kv = await server.open();
  await kv.enqueue("now");
  await kv.enqueue("later", {
    delay: 60_000.5,
    backoffSchedule: [300],
    keysIfUndelivered: [[true]],
  });
  const [messages] = await Array.fromAsync(server.backend.queue.list());
  assert.deepEqual(messages.map((m) => [m.state, m.backoffSchedule, m.keysIfUndelivered]), [
    ["waiting", [100, 1000, 5000, 30_000, 60_000], []],
    ["delayed", [300], ["\x27"]],
  ]);
  await assert.rejects(kv.listenQueue(() => {}), /KV Connect/);
});

Deno.test("a watch reconnects, repeats nothing, and misses no last state", async () => {
  await using server = startScriptedServer();
  await using proxy = await startFaultProxy(server.port);
  const [kv, direct] = [
    await server.open({}, `http://127.0.0.1:${proxy.port}`),
    await server.open(),
  ];
  const updates = kv.watch([["a"]], { raw: true }).getReader();
  const next = async () => (await updates.read()).value![0].value;
  assert.equal(await next(), null);

  const reconnected = Promise.withResolvers<void>();
  server.script = async ({ kind, number }, serve) => {
    if (kind === "watch" && number === 2) return status(503);
    if (kind === "watch") return await serve().finally(reconnected.resolve);
  };
  await proxy.dropAll();
  await reconnected.promise;
  await direct.set(["a"], 1);
  assert.equal(await next(), 1);

  await proxy.stop();
  await direct.set(["a"], 2);
  await proxy.start();
  assert.equal(await next(), 2);

  server.script = ({ kind }) => kind === "watch" ? status(402, "unpaid") : undefined;
  await proxy.dropAll();
  await assert.rejects(next(), { code: "REFUSED", message: /unpaid/ });
});

Deno.test("a watch reads frames in any pieces, with pings and unchanged keys", async () => {
  await using server = startScriptedServer();
  const kv = await server.open();
  const entry = {
    key: "\x27",
    data: new Uint8Array([7]),
    encoding: 3,
    versionstamp: "1".repeat(20),
  };
  const secondDeleted = integerField(1, 1) + bytesField(2, "") + bytesField(2, integerField(1, 1));
  const bytes = [
    ...watchFrame(),
    ...watchFrame([entry, entry]),
    ...watchFrame(),
    ...fromByteText(`${String.fromCharCode(secondDeleted.length)}\0\0\0${secondDeleted}`),
    ...[255, 255, 255, 255],
  ];
  server.script = () => new Response(ReadableStream.from(bytes.map((byte) => Uint8Array.of(byte))));
  const seen: unknown[] = [];
  await assert.rejects(async () => {
    for await (const entries of kv.watch([[true], [true]])) seen.push(entries.map((e) => e.value));
  }, { code: "INVALID_RESPONSE" });
  assert.deepEqual(seen.slice(0, 2), [[entry.data, entry.data], [entry.data, null]]);
});

Deno.test("a server of version 2 says that it has no watch", async () => {
  await using server = startScriptedServer();
  server.script = withMetadata({ version: 2 });
  await assert.rejects((await server.open()).watch([["a"]]).getReader().read(), /no watch/);
});

Deno.test("closing lets a commit in flight finish", async () => {
  await using server = startScriptedServer();
  const kv = await server.open();
  const pending = increment(kv);
  kv.close();
  assert((await pending).ok);
  await assert.rejects(kv.get(["n"]), Deno.errors.BadResource);
});

Deno.test("without --unstable-kv, closing ends retries, watches and hung calls, in silence", async () => {
  await using server = startScriptedServer();
  server.script = ({ kind, number }) => {
    if (kind === "snapshot_read" && number > 1) return status(503);
    if (kind === "atomic_write" && number > 1) return server.hang();
  };
  const entryPoint = import.meta.resolve("@scope/kvkit/kv");
  const { code, stdout, stderr } = await runProgram(
    `import { openKv } from "${entryPoint}";
     const open = () => openKv("${server.url}", { token: "${server.token}" });
     const [kv, leftOpen] = [await open(), await open()];
     await leftOpen.atomic().sum(["n"], 2n).commit();
     const updates = kv.watch([["n"]]).getReader();
     console.log(typeof Deno.openKv, (await leftOpen.get(["n"])).value.value);
     await updates.read();
     const calls = Promise.allSettled([kv.get(["a"]), kv.set(["a"], 1), updates.read()]);
     setTimeout(() => kv.close(), 100);
     console.log((await calls).map(({ reason, value }) => value?.done ?? reason.code ?? reason.name).join());`,
    ["--no-config", "--allow-net=127.0.0.1"],
  );
  assert.deepEqual([stdout, stderr, code], [
    "undefined 2n\nBadResource,OUTCOME_UNKNOWN,true\n",
    "",
    0,
  ]);
});
