import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { Valkey } from "../../../valkey/mod.ts";
import { startValkey } from "../../../fixtures/valkey/start_valkey.ts";
import { pass } from "../../support/fault_proxy.ts";
import { startProxied } from "../../support/valkey.ts";

const BYTES = Buffer.from([255, 0, 1, 128]);
const padded = new Uint8Array([9, 9, ...BYTES, 9, 9]);
const FORMS = [
  new Uint8Array(BYTES),
  padded.subarray(2, 6),
  new DataView(padded.buffer, 2, 4),
  new Uint16Array(padded.buffer, 2, 2),
  new Uint8Array(BYTES).buffer,
];

/** Calls a method as untyped code would. */
function loosely(target: object, method: string, ...args: unknown[]): Promise<unknown> {
  return Reflect.get(target, method).apply(target, args);
}

Deno.test("views and ArrayBuffers are sent as their bytes, wherever they stand", async () => {
  await using server = await startValkey();
  await using valkey = server.client.duplicate({ keyPrefix: "p:" });
  valkey.defineCommand("put", { numberOfKeys: 1, lua: "redis.call('set', KEYS[1], ARGV[1])" });
  const key = Buffer.concat([Buffer.from("p:"), BYTES]);
  for (const bytes of FORMS) {
    for (
      const write of [
        () => valkey.set(bytes, bytes),
        () => new Promise((done) => valkey.set(bytes, bytes, done)),
        () => valkey.call("SET", [bytes, bytes]),
        () => valkey.mset(new Map([[bytes, bytes]])),
        () => valkey.pipeline().set(bytes, bytes).exec(),
        () => valkey.multi([["set", bytes, bytes]]).exec(),
        () => loosely(valkey, "put", bytes, bytes),
      ]
    ) {
      await write();
      assert.deepEqual(await server.client.getdelBuffer(key), BYTES, String(write));
    }
    await valkey.hset("hash", { field: bytes });
    await valkey.mset({ record: bytes });
    assert.deepEqual(await valkey.hgetBuffer("hash", "field"), BYTES);
    assert.deepEqual(await valkey.getBuffer("record"), BYTES);
  }
  const typed: string | null = await valkey.get(FORMS[0]);
  assert.equal(typed, null);
});

Deno.test("bytes are sent as they were at the call, however they are reused", async () => {
  await using server = await startValkey();
  const valkey = server.client;
  for (const scratch of [Buffer.alloc(4), new Uint8Array(100_000)]) {
    const fills = [1, 1, 2, 3];
    await Promise.all(fills.map((byte, index) => valkey.set(`k${index}`, scratch.fill(byte))));
    const stored = await valkey.mgetBuffer(fills.map((_, index) => `k${index}`));
    assert.deepEqual(stored, fills.map((byte) => Buffer.alloc(scratch.length, byte)));
  }
  const transferred = new Uint8Array(4);
  transferred.buffer.transfer();
  await assert.rejects(valkey.set("k", transferred), /set: argument 2 is a detached buffer/);
});

Deno.test("a value with no faithful form is a TypeError with its command and position", async () => {
  await using server = await startValkey();
  const valkey = server.client;
  valkey.defineCommand("put", { numberOfKeys: 1, lua: "redis.call('set', KEYS[1], ARGV[1])" });
  valkey.addBuiltinCommand("json.set");
  const cases: [string, unknown[], string][] = [
    ["set", ["k", undefined], "set: argument 2 is undefined"],
    ["set", [null, "v"], "set: argument 1 is null"],
    ["set", ["k", { a: 1 }], "set: argument 2 is an object"],
    ["set", ["k", new Date()], "set: argument 2 is an object"],
    ["set", ["k", NaN], "set: argument 2 is NaN"],
    ["set", ["k", Symbol()], "set: argument 2 is a symbol"],
    ["set", ["k", ["v"]], "set: argument 2 is an array"],
    ["setBuffer", ["k", ["v", "NX"]], "set: argument 2 is an array"],
    ["setex", ["k", 5, ["v"]], "setex: argument 3 is an array"],
    ["call", ["SET", "k", ["v"]], "set: argument 2 is an array"],
    ["call", [undefined], "call: the command name"],
    ["hset", ["k", "f", ["a", "b", "c"]], "hset: argument 3 is an array"],
    ["hset", ["k", { a: 1, b: null }], "hset: argument 5 is null"],
    ["hset", ["k", { a: [1] }], "hset: argument 3 is an array"],
    ["hset", ["k", FORMS[0]], "hset: argument 2 is bytes"],
    ["mset", [new Map([["k", {}]])], "mset: argument 2 is an object"],
    ["sadd", ["k", ["a", ["b"]]], "sadd: argument 3 is an array"],
    ["put", [undefined, "v"], "put: argument 1 is undefined"],
    ["put", ["k", NaN], "put: argument 2 is NaN"],
    ["eval", ["return 1", 1, null], "eval: argument 3 is null"],
    ["eval", ["return 1", undefined, "v"], "eval: argument 2 is undefined"],
    ["json.set", ["k", "$", {}], "json.set: argument 3 is an object"],
  ];
  for (const [method, args, start] of cases) {
    const matches = (error: unknown) =>
      error instanceof TypeError && error.message.startsWith(start);
    await assert.rejects(loosely(valkey, method, ...args), matches);
    assert.ok(matches(await new Promise((done) => loosely(valkey, method, ...args, done))));
    await assert.rejects(valkey.pipeline([["incr", "n"], [method, ...args]]).exec(), matches);
  }
  assert.equal(await valkey.dbsize(), 0);
});

Deno.test("among a script's arguments, null and undefined are the empty string", async () => {
  await using server = await startValkey();
  const valkey = server.client;
  const lua = "return ARGV";
  valkey.defineCommand("fixed", { numberOfKeys: 1, lua });
  valkey.defineCommand("counted", { lua });
  await valkey.call(
    "function",
    "LOAD",
    "#!lua name=l\nredis.register_function('f', function(k, a) return a end)",
  );
  const calls: [string, ...unknown[]][] = [
    ["fixed", "k"],
    ["counted", 2, "k", "l"],
    ["eval", lua, 1, "k"],
    ["evalsha", await valkey.script("LOAD", lua), 0],
    ["fcall", "f", 1, "k"],
    ["call", "EVAL_RO", lua, 1, "k"],
  ];
  for (const [method, ...start] of calls) {
    const args = [...start, null, [undefined, "v"]];
    assert.deepEqual(await loosely(valkey, method, ...args), ["", "", "v"]);
    assert.deepEqual(await valkey.multi([[method, ...args]]).exec(), [[null, ["", "", "v"]]]);
  }
  await assert.rejects(loosely(valkey, "counted", 2, "k", null), /argument 3 is null/);
});

Deno.test("nothing of a pipeline or transaction with a bad argument is sent", async () => {
  await using setup = await startProxied();
  const { valkey, proxy } = setup;
  let sent = "";
  proxy.requests = (chunk, link) => (sent += chunk, pass(chunk, link));
  for (const start of [() => valkey.pipeline(), () => valkey.multi()]) {
    const told = Promise.withResolvers();
    const batch = start().incr("before", told.resolve).set("k", undefined as never).incr("after");
    await assert.rejects(batch.exec(), /set: argument 2/);
    assert.ok(await told.promise instanceof TypeError);
    const viaCallback = new Promise((done) => start().set("k", null as never).exec(done));
    assert.ok(await viaCallback instanceof TypeError);
  }
  await valkey.ping();
  assert.equal(sent, "*1\r\n$4\r\nping\r\n");
});

Deno.test("a bad argument keeps an unpipelined transaction from committing", async () => {
  await using server = await startValkey();
  const valkey = server.client;
  await valkey.multi({ pipeline: false });
  await valkey.incr("n");
  await assert.rejects(valkey.set("k", undefined as never), TypeError);
  await assert.rejects(valkey.exec(), TypeError);
  assert.equal(await valkey.get("n"), null);
});

Deno.test("arrays, records, Maps and transformers keep their meaning", async () => {
  await using server = await startValkey();
  const valkey = server.client;
  await loosely(valkey, "set", "a", 1n, ["EX", 60]);
  await loosely(valkey, "set", ["b", true]);
  await valkey.hset("hash", new Map([["x", 1]]));
  await loosely(valkey, "hset", "hash", ["y", 2]);
  await valkey.zadd("ranks", -Infinity, "last");
  assert.deepEqual(await valkey.mget(["a", "b"]), ["1", "true"]);
  assert.deepEqual(await valkey.hgetall("hash"), { x: "1", y: "2" });
  assert.equal(await valkey.zscore("ranks", "last"), "-inf");

  Valkey.Command.setArgumentTransformer("echo", ([value]) => [JSON.stringify(value)]);
  try {
    assert.equal(await loosely(valkey, "echo", { a: 1 }), '{"a":1}');
  } finally {
    Valkey.Command.setArgumentTransformer("echo");
  }
});

Deno.test("a record's undefined fields are left out", async () => {
  await using server = await startValkey();
  const valkey = server.client;
  const job = { attemptsMade: 1, failedReason: undefined };
  await valkey.multi().hmset("job", job).hset("map", new Map(Object.entries(job))).exec();
  await loosely(valkey, "call", "HSET", "called", job, undefined);
  for (const key of ["job", "map", "called"]) {
    assert.deepEqual(await valkey.hgetall(key), { attemptsMade: "1" });
  }
  await valkey.mset(job);
  assert.deepEqual(await valkey.mget(Object.keys(job)), ["1", null]);
  assert.ok("failedReason" in job);
});

Deno.test("undefined is an absent callback, where no key or value could stand", async () => {
  await using server = await startValkey();
  await using valkey = server.client.duplicate();
  const accepted: [unknown, string, ...unknown[]][] = [
    ["PONG", "ping"],
    ["hi", "ping", "hi"],
    ["OK", "set", "k", "v"],
    ["OK", "set", "k", "EX"],
    ["OK", "set", "k", "v", "EX", 60],
    ["v", "get", "k"],
    ["v", "call", "GET", "k"],
    [1, "expire", "k", 60],
    ["OK", "flushall"],
  ];
  for (const [reply, method, ...args] of accepted) {
    assert.equal(await loosely(valkey, method, ...args, undefined), reply);
    assert.deepEqual(await valkey.multi([[method, ...args, undefined]]).exec(undefined), [
      [null, reply],
    ]);
  }
  const refused: [string, ...unknown[]][] = [
    ["get"],
    ["set", "k"],
    ["set", "k", "v", "EX"],
    ["setex", "k", 60],
    ["rpush", "k", "a"],
    ["hset", "k", "f"],
    ["mset", "k", "v"],
    ["del", "k"],
    ["unsubscribe"],
    ["scan", 0, "MATCH"],
    ["config", "SET", "maxmemory"],
    ["call", "json.set", "k", "$"],
  ];
  for (const [method, ...args] of refused) {
    await assert.rejects(
      loosely(valkey, method, ...args, undefined),
      /^TypeError: .* is undefined/,
    );
  }
  assert.equal(await valkey.dbsize(), 0);
  assert.equal(await valkey.quit(undefined), "OK");
});

Deno.test("every name of the class is ours", () => {
  assert.deepEqual([Valkey.default, Valkey.Redis, Valkey.Valkey], [Valkey, Valkey, Valkey]);
  assert.ok(Valkey.createClient({ lazyConnect: true }) instanceof Valkey);
  const { constructor } = new Valkey({ lazyConnect: true }).pipeline();
  assert.equal(Reflect.get(Valkey, "Pipeline"), constructor);
});

Deno.test("text of any length and alphabet arrives whole", async () => {
  await using server = await startValkey();
  const valkey = server.client;
  const sizes = [
    0,
    9,
    10,
    99,
    100,
    128,
    129,
    999,
    1000,
    8192,
    8194,
    21_840,
    65_500,
    65_537,
    200_000,
  ];
  const texts = ["a", "é", "Ā", "€", "😀", "\r\n"].flatMap((unit) =>
    sizes.map((size) => "x".repeat(size / 2) + unit.repeat(size / 2))
  );
  assert.deepEqual(await Promise.all(texts.map((text) => valkey.echo(text))), texts);
  assert.equal(await valkey.echo("\ud800"), "\ufffd");
});
