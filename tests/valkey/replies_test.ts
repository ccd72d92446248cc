import assert from "node:assert/strict";
import type { Buffer } from "node:buffer";
import * as fc from "fast-check";
import { UnsafeIntegerError } from "../../valkey/mod.ts";
import { startValkey } from "../../fixtures/valkey/start_valkey.ts";
import { startProxied } from "../support/valkey.ts";

const BIG = 2n ** 53n + 1n;

Deno.test("an integer beyond 2^53 is a bigint from call and scripts", async () => {
  await using server = await startValkey();
  const valkey = server.client;
  valkey.defineCommand("huge", { numberOfKeys: 0, lua: "return {1, {2^60}, -2^61}" });
  assert.equal(await valkey.call("incrby", "n", String(BIG)), BIG);
  assert.equal(await valkey.call("DECRBY", "m", String(BIG)), -BIG);
  assert.equal(await valkey.eval("return 2^60", 0), 2n ** 60n);
  assert.deepEqual(await Reflect.get(valkey, "huge").call(valkey), [1, [2n ** 60n], -(2n ** 61n)]);
  assert.deepEqual(
    await valkey.multi().call("incr", "n").incr("small").call("incr", "n").exec(),
    [[null, BIG + 1n], [null, 1], [null, BIG + 2n]],
  );
});

Deno.test("a method typed number rejects, saying that the command ran", async () => {
  await using server = await startValkey();
  const valkey = server.client;
  assert.equal(await valkey.incrby("n", Number.MAX_SAFE_INTEGER), Number.MAX_SAFE_INTEGER);
  await assert.rejects(valkey.incrby("n", 2), { value: BIG, message: /incrby: the command ran/ });
  for (const [index, batch] of [valkey.pipeline(), valkey.multi()].entries()) {
    const [[error], after] = (await batch.incr("n").exists("n").exec())!;
    assert.ok(error instanceof UnsafeIntegerError);
    assert.deepEqual([error.value, after], [BIG + BigInt(index + 1), [null, 1]]);
  }
});

Deno.test("stringNumbers gives every integer as exact text", async () => {
  await using server = await startValkey();
  await using valkey = server.client.duplicate({ stringNumbers: true });
  assert.equal(await valkey.incrby("n", String(BIG)), String(BIG));
  assert.equal(await valkey.incr("small"), "1");
});

Deno.test("replies are the same however the network cuts them", async () => {
  await using setup = await startProxied();
  const { valkey } = setup;
  const [receive] = valkey.stream.listeners("data");
  let sizes = [1];
  valkey.stream.removeAllListeners("data").on("data", (chunk: Buffer) => {
    for (let start = 0, turn = 0; start < chunk.length; turn++) {
      receive(chunk.subarray(start, start += sizes[turn % sizes.length]));
    }
  });
  const script =
    "return {ARGV[1], {2^60, false, {}, redis.status_reply('OK'), {ARGV[1]}}, -2^55, -1}";
  const anyText = fc.string({ unit: fc.constantFrom("\r\n", "$", ":", "9", "é", "-1") });
  const anySizes = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 });
  await fc.assert(
    fc.asyncProperty(anyText, anySizes, async (text, cuts) => {
      sizes = cuts;
      const expected = [text, [2n ** 60n, null, [], "OK", [text]], -(2n ** 55n), -1];
      assert.deepEqual(
        await Promise.all([valkey.eval(script, 0, text), valkey.get("none"), valkey.echo(text)]),
        [expected, null, text],
      );
    }),
    { seed: 1, numRuns: 200 },
  );
});

Deno.test("callbacks and promises hear of their replies in the order of the calls", async () => {
  await using server = await startValkey();
  await using valkey = server.client.duplicate({ showFriendlyErrorStack: true });
  const order: number[] = [];
  await Promise.all(
    [0, 1, 2, 3].map((n) =>
      n % 2 ? valkey.get("k", () => order.push(n)) : valkey.get("k").then(() => order.push(n))
    ),
  );
  assert.deepEqual(order, [0, 1, 2, 3]);
  const { stack } = await valkey.call("nonsense").catch((error) => error) as Error;
  assert.match(stack!, /^ReplyError: .*\n +at .*replies_test\.ts/);
});

Deno.test("a monitor starts on a server that is busy", async () => {
  await using setup = await startProxied();
  await setup.admin.ping();
  const line = '+1.0 [0 127.0.0.1:1] "ping"\r\n';
  setup.proxy.replies = (chunk, link) =>
    link.forward(`${chunk}`.replace(/^\+OK\r\n$/, `$&${line}`));
  await using monitor = await setup.valkey.monitor();
  const heard = new Promise((resolve) => monitor.once("monitor", (_time, args) => resolve(args)));
  await setup.admin.echo("hello");
  assert.deepEqual(await heard, ["echo", "hello"]);
});
