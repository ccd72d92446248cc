import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import { Valkey } from "@scope/kvkit";
import { startUpstash } from "@scope/kvkit/fixtures";
import { startRespProxy } from "../../../../fixtures/valkey/resp_proxy.ts";
import { timing } from "../../../../kv/backends/redis/timing.ts";
import { open } from "./clients.ts";

Deno.test("Upstash over TCP is treated as Upstash", async (t) => {
  await using upstash = await startUpstash();
  const sent: string[][] = [];
  await using proxy = startRespProxy(Number(new URL(upstash.tcpUrl).port), ({ bytes, strings }) => {
    sent.push(strings.slice(0, 2).map(String));
    return bytes;
  });
  await using client = new Valkey(proxy.port, { enableReadyCheck: false });
  await using kv = await open(client);
  await using overRest = await open(upstash.client);

  await t.step("a page larger than its cap on a reply is read in parts", async () => {
    const value = new Uint8Array(60_000).fill(200);
    await Promise.all(Array.from({ length: 100 }, (_, i) => kv.set(["large", i], value)));
    const entries = await Array.fromAsync(kv.list({ prefix: ["large"] }, { batchSize: 100 }));
    assert.deepEqual(entries.map((entry) => entry.value), Array(100).fill(value));
  });

  await t.step("watches and queues work between TCP and REST", async () => {
    for (const [index, [writer, watcher]] of [[kv, overRest], [overRest, kv]].entries()) {
      const changes = watcher.watch([["watched", index]]).getReader();
      await changes.read();
      await writer.set(["watched", index], "new");
      assert.equal((await changes.read()).value![0].value, "new");
      await changes.cancel();
    }
    const delivered = new Promise((resolve) => kv.listenQueue(resolve));
    await overRest.enqueue("job");
    assert.equal(await delivered, "job");
  });

  await t.step("an idle watch polls at Upstash's rate", async () => {
    using restore = new DisposableStack();
    restore.adopt(timing.poll, (poll) => timing.poll = poll);
    timing.poll = { valkey: 5, upstash: 600_000 };
    await using own = new Valkey(upstash.tcpUrl);
    await using idle = await open(own, "idle");
    const changes = idle.watch([["k"]]).getReader();
    await changes.read();
    const before = await upstash.billedCommands();
    await delay(300);
    // Subscribing, and one look after it, may come this late.
    assert(await upstash.billedCommands() - before < 10);
    await changes.cancel();
  });

  await t.step("no script takes the global lock, and no write waits for replicas", () => {
    const scripts = sent.filter(([name]) => /^eval(_ro)?$/i.test(name));
    assert(scripts.length > 3);
    for (const [, source] of scripts) assert.match(source, /^#!lua flags=\S*allow-key-locking\n/);
    assert.deepEqual(sent.filter(([name]) => /^wait/i.test(name)), []);
  });
});
