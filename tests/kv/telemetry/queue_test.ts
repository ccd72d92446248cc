import assert from "node:assert/strict";
import { copy, listMessages, openKv, processQueue } from "../../../kv/mod.ts";
import { Kind, startCollector, type Tools } from "../../support/collector.ts";
import { tempDir } from "../../support/run_deno.ts";
import { startStores, type Store } from "./stores.ts";

/** Enqueues in `producer` and listens in `consumer`. Without the one or the other, it leaves that out. */
async function runJobs(
  { request, until }: Tools,
  pairs: Record<string, { producer?: Store; consumer?: Store }>,
) {
  const { openKv, retryMessages, countMessages, stopListening } = await import("@scope/kvkit/kv");
  const values: Record<string, unknown> = {
    object: { to: "PLANTED", at: new Date(5), tags: new Set([1n]), bytes: new Uint8Array([1]) },
    text: "PLANTED \u2603",
    buffer: new ArrayBuffer(3),
    nothing: undefined,
    twin: ["same"],
    "other twin": ["same"],
    flaky: "flaky",
  };
  await Promise.all(
    Object.entries(pairs).map(async ([name, { producer, consumer }]) => {
      using kv = await openKv(...(producer ?? consumer)!);
      for (const [label, value] of Object.entries(producer ? values : {})) {
        await request(
          `${name} ${label}`,
          () =>
            label === "text"
              ? kv.atomic().set(["orders", 1], 1).enqueue(value, { delay: 20 }).commit()
              : kv.enqueue(value, { backoffSchedule: [1] }),
        );
      }
      if (!consumer) return;
      let [tries, handled] = [0, 0];
      request(`${name} listens`, () =>
        void kv.listenQueue(async (value) => {
          const label = Object.keys(values).find((label) =>
            Deno.inspect(values[label]) === Deno.inspect(value)
          );
          assert.deepEqual(value, values[label!]);
          await kv.get([name, 1]);
          await kv.get([label!, 1]);
          if (label === "flaky" && ++tries < 3) throw new RangeError("PLANTED failure");
          handled++;
        }));
      await until(async () => (await countMessages({ kv })).failed === 1);
      await retryMessages("failed", { kv });
      await until(() => handled === 7);
      await stopListening({ kv });
    }),
  );
}

Deno.test("a handler's span links to the call that enqueued, across processes and retries", async () => {
  await using servers = await startStores();
  await using collector = startCollector();
  const { memory, file, valkey, upstash, served, behind } = servers.stores;
  await collector.run(runJobs, {
    file: { producer: file },
    valkey: { producer: valkey },
    upstash: { producer: upstash },
    served: { producer: served },
  });
  const { stderr } = await collector.run(runJobs, {
    memory: { producer: memory, consumer: memory },
    file: { consumer: file },
    valkey: { consumer: valkey },
    upstash: { consumer: upstash },
    served: { consumer: behind },
  });
  // The default onError still shows the error, where it is not exported.
  assert.deepEqual([...new Set(stderr.match(/^\w*Error: .*/gm))], ["RangeError: PLANTED failure"]);

  const spans = collector.spans();
  const byId = new Map(spans.map((span) => [span.spanId, span]));
  const jobs = spans.filter(({ kind }) => kind === Kind.consumer).map((job) => {
    assert.equal(job.parentSpanId, undefined);
    assert.match(job.name, /^process (shop|served)$/);
    assert.equal(job.attributes["messaging.operation.type"], "process");
    assert.equal(job.links.length, 1);
    const enqueue = byId.get(job.links[0].spanId)!;
    assert.equal(enqueue.traceId, job.links[0].traceId);
    assert.equal(enqueue.attributes["messaging.operation.type"], "send");
    const [store, label] = spans.filter(({ parentSpanId }) => parentSpanId === job.spanId)
      .map(({ attributes }) => attributes["db.collection.name"]);
    const request = byId.get(enqueue.parentSpanId!)!.name;
    assert.equal(request.replace("other ", ""), `${store} ${label}`);
    assert.equal(job.failed, "error.type" in job.attributes);
    return `${request} ${job.attributes["error.type"] ?? "ok"}`;
  });
  const labels = ["object", "text", "buffer", "nothing", "twin", "other twin", "flaky"];
  const outcomes = [
    ...labels.map((label) => `${label} ok`),
    "flaky RangeError",
    "flaky RangeError",
  ];
  assert.deepEqual(
    jobs.sort(),
    ["memory", "file", "valkey", "upstash", "served"]
      .flatMap((name) => outcomes.map((outcome) => `${name} ${outcome}`)).sort(),
  );
  assert.equal(collector.total("messaging.process.duration"), 5 * 9);
  assert.equal(
    collector.total("messaging.process.duration", { "error.type": "RangeError" }),
    5 * 2,
  );
});

Deno.test("a traced message is the same value without telemetry, and may be of the largest size", async () => {
  await using servers = await startStores();
  await using collector = startCollector();
  const { file, valkey } = servers.stores;
  await collector.run(async (_, stores) => {
    const { openKv } = await import("@scope/kvkit/kv");
    for (const [address, options] of stores) {
      using kv = await openKv(address, options);
      await kv.enqueue(new Map([[1, "a"]]), { backoffSchedule: [], keysIfUndelivered: [["dead"]] });
      await kv.enqueue("x".repeat(65_530));
      // Together these fill a commit to its last byte.
      const atomic = kv.atomic();
      for (let n = 0; n < 16; n++) atomic.enqueue("y".repeat(51_194));
      await atomic.commit();
    }
  }, [file, valkey] as Store[]);

  // Deno's own listener gets the bytes that a server holds, as it would after a move of the queue.
  {
    using from = await openKv(...valkey);
    using to = await openKv(`${servers.folder}/own.db`);
    const [first] = await Array.fromAsync(listMessages({ kv: from }));
    assert.deepEqual(first.value, new Map([[1, "a"]]));
    assert.equal((await copy(from, to, { queue: true })).messages, 18);
  }
  using own = await Deno.openKv(`${servers.folder}/own.db`);
  const got: unknown[] = [];
  await new Promise<void>((resolve) =>
    own.listenQueue((value) => void (got.push(value) === 18 && resolve()))
  );
  assert.deepEqual(got.find((value) => value instanceof Map), new Map([[1, "a"]]));

  for (const [address, options] of [file, valkey] as Store[]) {
    await using kv = await openKv(address, { ...options, onError() {} }) as
      & Deno.Kv
      & AsyncDisposable;
    const lengths: number[] = [];
    await processQueue<string>((value) => {
      if (typeof value !== "string") throw new Error("undeliverable");
      lengths.push(value.length);
    }, { kv });
    assert.deepEqual(lengths.sort(), [...Array(16).fill(51_194), 65_530]);
    assert.deepEqual((await kv.get(["dead"])).value, new Map([[1, "a"]]));
  }
});

Deno.test("the link survives a remote in front of Deno's own store, and its listener has spans", async () => {
  await using folder = await tempDir();
  await using collector = startCollector();
  await collector.run(async ({ request }, paths) => {
    const { kvHandler, openKv, processQueue } = await import("@scope/kvkit/kv");
    for (const path of paths) {
      using kv = await openKv(path);
      await using handler = kvHandler(kv, { token: "t" });
      await using server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, handler);
      using remote = await openKv(`http://127.0.0.1:${server.addr.port}`, { token: "t" });
      await request(path, () => remote.enqueue({ to: "PLANTED" }));
      const handle = (value: unknown) => assert.deepEqual(value, { to: "PLANTED" });
      const { succeeded } = await request(`drains ${path}`, () => processQueue(handle, { kv }));
      assert.equal(succeeded, 1);
    }
  }, [":memory:", `${folder.path}/app.db`]);
  await collector.run(
    async ({ until }) => {
      // kvkit does not know where the default store lies, and leaves its queue to Deno.
      using kv = await (await import("@scope/kvkit/kv")).openKv();
      let got: unknown;
      kv.listenQueue((value) => void (got = value));
      await kv.enqueue("PLANTED");
      await until(() => got === "PLANTED");
    },
    undefined,
    { env: { DENO_KV_DB_MODE: "memory" } },
  );

  for (const path of [":memory:", `${folder.path}/app.db`]) {
    const [[enqueue], [job]] = [path, `drains ${path}`].map(collector.childrenOf);
    assert.deepEqual(job.links.map(({ spanId }) => spanId), [enqueue.spanId]);
  }
  assert.equal(collector.spans().filter(({ kind }) => kind === Kind.consumer).length, 3);
});
