import assert from "node:assert/strict";
import * as fc from "fast-check";
import { startUpstash } from "../../fixtures/upstash/start_upstash.ts";
import type { UpstashRedis } from "../../upstash/mod.ts";
import { failure, recordedClient } from "../support/upstash.ts";

const RUNS = { seed: 20261, numRuns: 100 };
const ALL_BYTES = Uint8Array.from({ length: 256 }, (_, byte) => 255 - byte);

Deno.test("values come back as they were stored", async (t) => {
  await using upstash = await startUpstash();
  const { client, sent } = recordedClient(upstash);

  await t.step("strings, however much they look like something else", async () => {
    const texts = [
      "123",
      "null",
      '{"a":1}',
      "",
      "OK",
      "T0s=",
      "\ufeffbom",
      "9007199254740993",
      "\0",
    ];
    const roundTrip = async (text: string) => {
      await client.set(text, text);
      assert.equal(await client.get(text), text);
      // Beside getBytes, the whole request is answered in base64.
      const [shared, bytes] = await Promise.all([client.mget(text), client.getBytes(text)]);
      assert.deepEqual([shared, bytes], [[text], new TextEncoder().encode(text)]);
    };
    const examples = texts.map((text): [string] => [text]);
    await fc.assert(fc.asyncProperty(fc.string({ unit: "binary" }), roundTrip), {
      ...RUNS,
      examples,
    });
  });

  await t.step("numbers, as the text that JavaScript gives them", async () => {
    for (const value of [0.1, 1e21, 1e-7, -5, 2 ** 53, 2n ** 70n]) {
      await client.set("n", value);
      assert.equal(await client.get("n"), String(value));
    }
  });

  await t.step("fields named like the properties of Object", async () => {
    const fields = JSON.parse('{"__proto__":"a","constructor":"b","toString":"c"}');
    await client.hset("h", fields);
    assert.deepEqual(await client.hgetall("h"), fields);
    await client.xadd("x", "1-1", fields);
    assert.deepEqual(await client.xrange("x", "-", "+"), [{ id: "1-1", fields }]);
  });

  await t.step("any bytes, under any key", async () => {
    const keys = ["", ".", "..", "a/b?c=d#e", "%2e", "é 😀+", "k".repeat(20_000), "pipeline"];
    for (const key of keys) {
      assert.equal(await client.setBytes(key, ALL_BYTES), "OK");
      assert.deepEqual(await client.getBytes(key), ALL_BYTES);
    }
    await fc.assert(
      fc.asyncProperty(fc.string({ unit: "binary" }), fc.uint8Array(), async (key, bytes) => {
        await client.setBytes(key, bytes);
        assert.deepEqual(await client.getBytes(key), bytes);
      }),
      RUNS,
    );
    assert.equal(await client.getBytes("missing"), null);
  });

  await t.step("a large value, a view, and a buffer that is reused at once", async () => {
    const large = new Uint8Array(3_000_000).map((_, index) => index * 7);
    await client.setBytes("large", large);
    assert.deepEqual(await client.getBytes("large"), large);
    const storing = client.setBytes("view", large.subarray(1, 3));
    large.fill(0);
    await storing;
    assert.deepEqual(await client.getBytes("view"), Uint8Array.of(7, 14));
  });

  await t.step("setBytes takes the options of set", async () => {
    assert.equal(await client.setBytes("b", ALL_BYTES, { xx: true }), null);
    assert.equal(await client.setBytes("b", ALL_BYTES, { ex: 900 }), "OK");
    assert.equal(sent.at(-1)!.path, "/set/b?EX=900");
    assert.equal(await client.setBytes("b", ALL_BYTES, { nx: true, px: 5 }), null);
    assert.equal(await client.setBytes("b", Uint8Array.of(0, 200), { keepTtl: true }), "OK");
    assert.deepEqual(await client.getBytes("b"), Uint8Array.of(0, 200));
    assert(await client.ttl("b") > 800);
    // Around the blocks in which the script decodes.
    for (const length of [511, 512, 513, 1_000_001]) {
      const bytes = Uint8Array.from({ length }, (_, index) => index % 257);
      assert.equal(await client.setBytes(`new:${length}`, bytes, { nx: true }), "OK");
      assert.deepEqual(await client.getBytes(`new:${length}`), bytes);
    }
  });

  await t.step("JSON, on request", async () => {
    assert.equal(await client.setJson("j", { a: [1, "2"] }, { ex: 900 }), "OK");
    assert.deepEqual(await client.getJson("j"), { a: [1, "2"] });
    assert.equal(await client.getJson("missing"), null);
    await client.set("j", "private words");
    const error = await failure(client.getJson("j"), "INVALID_RESPONSE", { message: /not JSON/ });
    assert.doesNotMatch(Deno.inspect(error), /private/);
  });

  await t.step("64-bit integers", async () => {
    const int64 = fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n);
    await fc.assert(
      fc.asyncProperty(int64, async (value) => {
        const expected = Number.isSafeInteger(Number(value)) ? Number(value) : value;
        const results = await client.pipeline([["SET", "i", value], ["INCRBY", "i", 0], [
          "GET",
          "i",
        ]]);
        assert.deepEqual(results.map(({ result }) => result), ["OK", expected, String(value)]);
      }),
      { ...RUNS, examples: [[2n ** 53n - 1n], [2n ** 53n], [10n ** 18n], [-(10n ** 18n) - 7n]] },
    );
    await client.set("i", 2n ** 53n);
    assert.equal(await client.execute(["INCR", "i"]), 2n ** 53n + 1n);
    assert.deepEqual(await client.transaction([["INCR", "i"]]), [{ result: 2n ** 53n + 2n }]);
    assert.deepEqual(await client.eval("return {1, {2^60}}"), [1, [2n ** 60n]]);
  });

  await t.step("a method typed number does not round", async () => {
    await client.set("i", 2n ** 53n);
    const error = await failure(client.incr("i"), "UNSAFE_INTEGER", { message: /command ran/ });
    assert.equal(error.value, 2n ** 53n + 1n);
    assert.match(JSON.stringify(error), /UNSAFE_INTEGER/);
    assert.equal(
      (await failure(client.incrbyfloat("i", 2), "UNSAFE_INTEGER")).value,
      2n ** 53n + 3n,
    );
    await client.bitfield("f", { type: "i64", offset: 0, set: 2n ** 62n + 1n });
    const field = await failure(
      client.bitfieldRo("f", { type: "i64", offset: 0 }),
      "UNSAFE_INTEGER",
    );
    assert.equal(field.value, 2n ** 62n + 1n);
  });
});

Deno.test("bad input is refused before anything is sent", async () => {
  const { client, sent } = recordedClient({ url: "http://127.0.0.1:9", token: "unused" });
  const wrong = <Type>(value: unknown) => value as Type;
  const elements = [true, null, undefined, {}, [], NaN, Infinity, ALL_BYTES, Symbol(), "\ud800"];
  for (const element of elements.map(wrong<string>)) {
    const refused = (call: Promise<unknown>, message: RegExp) =>
      failure(call, "INVALID_REQUEST", { message });
    await refused(client.set("k", element), /\(SET\) has .* at position 2/);
    await refused(client.execute(["SET", "k", "v", element]), /position 3/);
    await refused(client.hset("k", { a: element }), /position 3/);
    await refused(client.eval("return 1", [], [element]), /position 3/);
    await refused(client.pipeline([["PING"], ["GET", element]]), /Command 1 .* position 1/);
    await refused(client.transaction([["PING"], ["GET", element]]), /Command 1 .* position 1/);
    await refused(client.setBytes(element, ALL_BYTES), /position/);
  }

  const circle = { from: "a", unit: "m", radius: 1 } as const;
  const cases: [(redis: UpstashRedis) => Promise<unknown>, RegExp][] = [
    [(r) => r.set("k", "v", { ex: 1, px: 1 }), /ex and px cannot/],
    [(r) => r.set("k", "v", { nx: true, xx: true }), /nx and xx cannot/],
    [(r) => r.set("k", "v", { ex: 0 }), /ex must be an integer, 1 or more/],
    [(r) => r.set("k", "v", { px: 1.5 }), /px must be an integer/],
    [(r) => r.set("k", "v", wrong<object>({ EX: 1 })), /no option "EX"/],
    [(r) => r.set("k", "v", wrong<object>({ nx: "yes" })), /nx must be a boolean/],
    [(r) => r.set("k", "v", wrong<object>("EX")), /options must be a plain object/],
    [(r) => r.setBytes("k", wrong("text")), /Uint8Array/],
    [(r) => r.setBytes("k", ALL_BYTES, { ex: 1, keepTtl: true }), /ex and keepTtl/],
    [(r) => r.setJson("k", undefined), /no JSON form/],
    [(r) => r.setJson("k", 1n), /BigInt/],
    [(r) => r.del([]), /empty/],
    [(r) => r.del(new Array(1)), /undefined at position 1/],
    [(r) => r.hset("k", {}), /empty/],
    [(r) => r.hset("k", wrong(new Map([["a", "b"]]))), /plain object/],
    [(r) => r.expire("k", 1, { nx: true, gt: true }), /nx and gt/],
    [(r) => r.hexpire("k", "f", 1, { xx: true, gt: true }), /xx cannot/],
    [(r) => r.zadd("k", { member: "a", score: NaN }), /NaN at position 2/],
    [(r) => r.zrange("k", 0, 1, { limit: { offset: 0, count: 1 } }), /needs byScore/],
    [(r) => r.zunion(["a", "b"], { weights: [1] }), /one number for each key/],
    [(r) => r.xtrim("k", {}), /maxLen or minId/],
    [(r) => r.xadd("k", "*", { a: 1 }, { maxLen: 1, limit: 1 }), /needs approximate/],
    [(r) => r.xread({ k: "$" }, wrong({ block: 0 })), /no option "block"/],
    [(r) => r.bitcount("k", { end: 1 }), /end needs start/],
    [(r) => r.geosearch("k", { ...circle, radius: undefined }), /radius or box/],
    [(r) => r.geosearch("k", { ...circle, unit: wrong("yd") }), /one of m, km/],
    [(r) => r.eval("return 1", wrong("key")), /array/],
    [(r) => r.execute([]), /starts with its name/],
    [(r) => r.execute(wrong("PING")), /must be an array/],
    [(r) => r.execute([5]), /position 0/],
    [(r) => r.pipeline(wrong(["PING"])), /Command 0 must be an array/],
    [(r) => r.scanKeys({ count: 0 }).next(), /count must be/],
  ];
  for (const [call, message] of cases) await failure(call(client), "INVALID_REQUEST", { message });
  assert.deepEqual(sent, []);
});

Deno.test("an object's undefined fields are left out", async () => {
  await using upstash = await startUpstash();
  assert.equal(await upstash.client.hset("job", { attempts: 1, reason: undefined }), 1);
  assert.deepEqual(await upstash.client.hgetall("job"), { attempts: "1" });
});

Deno.test("a write passes a fetch that holds to the standard on stream bodies", async () => {
  await using upstash = await startUpstash();
  let streams = 0;
  const { client } = recordedClient(upstash, {
    fetch(url, init) {
      if (init.body instanceof ReadableStream) {
        streams++;
        assert.equal(Reflect.get(init, "duplex"), "half");
      }
      return fetch(url, init);
    },
  });
  await client.incr("n");
  await client.setBytes("bytes", Uint8Array.of(255));
  assert.deepEqual([streams, await client.get("n")], [2, "1"]);
});
