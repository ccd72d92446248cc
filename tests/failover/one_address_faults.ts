import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import { startValkey } from "@scope/kvkit/fixtures";
import { openKv } from "@scope/kvkit/kv";
import { startFaultProxy } from "../support/fault_proxy.ts";
import { DEFAULTS, startReplicated } from "../support/replicated.ts";
import { startLedger } from "./ledger.ts";

for (const isGivenUp of [false, true]) {
  const name = "a handle that has only read follows its address before it writes";
  Deno.test(isGivenUp ? `${name}, also once another has given the replica up` : name, async () => {
    await using group = await startReplicated({ config: DEFAULTS });
    const { primary, replicas: [replica] } = await group.settled();
    await using address = await startFaultProxy(primary.port);
    using direct = await openKv(group.address);
    await direct.set(["a"], 1);
    using reader = await openKv(`valkey://127.0.0.1:${address.port}`);
    await reader.get(["a"]);
    await replica.admin.replicaof("NO", "ONE");
    address.targetPort = replica.port;
    if (isGivenUp) await direct.set(["a"], 2);
    for (const id of [1, 2, 3]) await reader.set(["n", id], id);
    using promoted = await openKv(replica.server.url);
    assert.equal((await Array.fromAsync(promoted.list({ prefix: ["n"] }))).length, 3);
  });
}

Deno.test("one server that syncs its log every second is killed forty times", async () => {
  await using server = await startValkey({ config: DEFAULTS });
  await using ledger = await startLedger(server.url, { padding: 40_000, restMs: 3 });
  for (let kills = 0; kills < 40; kills++) {
    // The moment of danger is while an fsync runs. A new server starts one at its first write.
    const deadline = performance.now() + 1500;
    const isSyncing = async () =>
      /aof_pending_bio_fsync:[1-9]/.test(await server.client.info("persistence"));
    await delay(300);
    while (performance.now() < deadline && !await isSyncing()) await delay(1);
    await server.restart();
    await ledger.advance();
  }
  await ledger.verify();
});
