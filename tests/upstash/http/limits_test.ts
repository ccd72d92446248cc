import assert from "node:assert/strict";
import { kindOf } from "../../../core/failure.ts";
import { type RawCommand, redisStoreOf } from "../../../redis/store.ts";
import { startUpstash } from "../../../fixtures/upstash/start_upstash.ts";
import { eventually, failure, recordedClient, serveReplies } from "../../support/upstash.ts";

const SIX_MB = "x".repeat(6_000_000);
const REPLY = { message: /^The reply is too large: ERR max request size/ };
const UNKNOWN = { ...REPLY, outcomeUnknown: true };

Deno.test("a reply over the cap", async (t) => {
  await using upstash = await startUpstash([["a", SIX_MB], ["b", SIX_MB]]);
  const { client } = upstash;
  const length = async (value: Promise<string | null>) => (await value)?.length;

  await t.step("its reads succeed apart, and its writes have an unknown outcome", async () => {
    const [a, , b, n] = await Promise.all([
      length(client.get("a")),
      failure(client.incr("n"), "COMMAND_FAILED", UNKNOWN),
      length(client.get("b")),
      client.get("n"),
    ]);
    assert.deepEqual([a, b, n], [6_000_000, 6_000_000, "1"]);
  });

  await t.step("even without retries, and for reads alone", async () => {
    const { client } = recordedClient(upstash, { retries: 0 });
    const reads = ["a", "none", "b"].map((key) => length(client.get(key)));
    assert.deepEqual(await Promise.all(reads), [6_000_000, undefined, 6_000_000]);
  });

  await t.step("a read never sees a write that was issued after it", async () => {
    const writes = [
      () => client.del("n"),
      () => client.eval("return redis.call('INCR', 'n')"),
    ];
    for (const write of writes) {
      await Promise.all([
        failure(client.mget("other", "n"), "COMMAND_FAILED", REPLY),
        failure(client.dbsize(), "COMMAND_FAILED", REPLY),
        failure(write(), "COMMAND_FAILED", UNKNOWN),
        client.get("a"),
        client.get("b"),
      ]);
    }
  });

  await t.step("a later write that only stores a key's name does not stop its read", async () => {
    const [a, b] = await Promise.all([
      length(client.get("a")),
      length(client.get("b")),
      failure(client.sadd("seen", "a", "b"), "COMMAND_FAILED", UNKNOWN),
      failure(client.publish("read", "a"), "COMMAND_FAILED", UNKNOWN),
    ]);
    assert.deepEqual([a, b], [6_000_000, 6_000_000]);
  });

  await t.step("a command whose own reply is too large fails alone", async () => {
    const script = "redis.call('INCR', KEYS[1]) return redis.call('MGET', 'a', 'b')";
    await failure(client.mget("a", "b"), "COMMAND_FAILED", REPLY);
    await failure(client.eval(script, ["runs"]), "COMMAND_FAILED", UNKNOWN);
    const [, , runs] = await Promise.all([
      failure(client.mget("a", "b"), "COMMAND_FAILED", REPLY),
      failure(client.eval(script, ["runs"]), "COMMAND_FAILED", UNKNOWN),
      client.incr("runs"),
    ]);
    assert.equal(runs, 3);
    const [{ error }] = await client.pipeline([["EVAL", script, 1, "runs"]]);
    assert.match(error!, /may have been applied/);
  });

  await t.step("a pipeline of reads is cut; with a write, or atomic, it is not", async () => {
    const reads = [["GET", "a"], ["GET", "b"]];
    const results = await client.pipeline(reads);
    assert.deepEqual(results.map(({ result }) => result === SIX_MB), [true, true]);
    await failure(client.transaction(reads), "COMMAND_FAILED", REPLY);
    await failure(client.pipeline([...reads, ["INCR", "m"]]), "COMMAND_FAILED", UNKNOWN);
    await failure(client.transaction([...reads, ["INCR", "m"]]), "COMMAND_FAILED", UNKNOWN);
    assert.equal(await client.get("m"), "2");
  });

  await t.step("the shared code learns its kind", async () => {
    const store = redisStoreOf(client)!;
    const kind = (...command: RawCommand) => store.send(command).then(() => "ok", kindOf);
    assert.deepEqual(
      await Promise.all([kind("GET", "a"), kind("INCR", "o"), kind("DUMP", "b"), kind("GET", "b")]),
      ["ok", "outcome-unknown", "ok", "ok"],
    );
    assert.equal(await kind("MGET", "a", "b"), "too-large");
    assert.equal(await kind("EVAL_RO", "return redis.call('MGET', 'a', 'b')", "0"), "too-large");
    assert.equal(await kind("EVAL", "return redis.call('MGET', 'a', 'b')", "0"), "outcome-unknown");
    assert.equal(await kind("SET", "c", SIX_MB + SIX_MB), "too-large");
    upstash.fault = () => ({ status: 403, message: "not available in this region" });
    assert.equal(await kind("PING"), "fault");
  });
});

Deno.test("a request over a plan's lower limit did not run", async () => {
  const error = "ERR max request size exceeded. Limit: 100 bytes, Actual: 216 bytes";
  await using server = serveReplies(() => Response.json({ error }, { status: 413 }));
  const { client } = recordedClient(server);
  await failure(client.set("k", "x".repeat(200)), "COMMAND_FAILED", { message: /^ERR max/ });
});

Deno.test("the throttling text is RATE_LIMITED", async () => {
  const error = "ERR Your database has been temporarily rate-limited, please contact support";
  await using server = serveReplies((request) =>
    request.url.endsWith("/pipeline")
      ? Response.json([{ result: 1 }, { error }])
      : Response.json({ error }, { status: 400 })
  );
  const { client } = recordedClient(server);
  await failure(client.incr("n"), "RATE_LIMITED");
  await Promise.all([client.incr("n"), failure(client.incr("n"), "RATE_LIMITED")]);
});

Deno.test("a bulk call's timeout takes the place of the client's", async () => {
  await using upstash = await startUpstash({ delay: 100 });
  const { client: hasty } = recordedClient(upstash, { timeout: 0.01 });
  assert.equal(await redisStoreOf(hasty, { timeout: Infinity })!.send(["INCR", "n"]), 1);
  assert(hasty.readYourWritesSyncToken);
  await failure(hasty.ping(), "TIMEOUT");
  await failure(redisStoreOf(upstash.client, { timeout: 0.01 })!.send(["PING"]), "TIMEOUT");
});

Deno.test("a burst waits in the client", async (t) => {
  await using upstash = await startUpstash();
  /** Notes the most commands and requests that were ever unanswered together. */
  const watchedClient = (options = {}) => {
    const [now, most] = [{ commands: 0, requests: 0 }, { commands: 0, requests: 0 }];
    const { client } = recordedClient(upstash, {
      timeout: 600,
      async fetch(url, init) {
        const count = url.endsWith("/pipeline") ? JSON.parse(String(init.body)).length : 1;
        most.commands = Math.max(most.commands, now.commands += count);
        most.requests = Math.max(most.requests, ++now.requests);
        const response = await fetch(url, init);
        now.commands -= count;
        now.requests--;
        return response;
      },
      ...options,
    });
    return { client, most };
  };
  const times = <Result>(length: number, call: () => Result) => Array.from({ length }, call);

  await t.step("of one tick: writes in order, reads side by side", async () => {
    const { client, most } = watchedClient();
    const counts = await Promise.all(times(100_000, () => client.incr("n")));
    assert(counts.every((count, index) => count === index + 1));
    assert.deepEqual(most, { commands: 1000, requests: 1 });
    const [values] = await Promise.all([
      Promise.all(times(30_000, () => client.get("n"))),
      client.del("n"),
    ]);
    assert.deepEqual(new Set(values), new Set(["100000"]));
    assert.deepEqual(most, { commands: 10_000, requests: 10 });
  });

  await t.step("of many ticks", async () => {
    const { client, most } = watchedClient();
    const calls: Promise<number>[] = [];
    for (let tick = 0; tick < 60; tick++) {
      calls.push(...times(500, () => client.incr("m")));
      await Promise.resolve();
    }
    assert.equal(new Set(await Promise.all(calls)).size, 30_000);
    assert.deepEqual(most, { commands: 10_000, requests: 20 });
  });

  await t.step("and is not sent to a server that has gone silent", async () => {
    const { client, sent } = recordedClient(upstash, { timeout: 0.1 });
    upstash.fault = () => "hang";
    const pipelines: Promise<{ code: string; outcomeUnknown: boolean }>[] = [];
    for (let tick = 0; tick < 10; tick++) {
      pipelines.push(client.pipeline(Array(1000).fill(["INCR", "n"])).catch((error) => error));
      await Promise.resolve();
    }
    const errors = await Promise.all(pipelines);
    assert(errors.every(({ code }) => code === "TIMEOUT"));
    assert.equal(errors.filter(({ outcomeUnknown }) => outcomeUnknown).length, sent.length);
    assert(sent.length < 10);
    upstash.fault = undefined;
    await eventually(() => client.ping().then(() => true, () => false));
  });
});
