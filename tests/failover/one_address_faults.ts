import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import { startValkey } from "@scope/kvkit/fixtures";
import { openKv } from "@scope/kvkit/kv";
import { startFaultProxy } from "../support/fault_proxy.ts";
import { Network } from "../support/network.ts";
import { DEFAULTS, startReplicated } from "../support/replicated.ts";
import { startLedger } from "./ledger.ts";

const WAYS = ["it is cut off", "another handle has given it up", "no handle ever saw it"] as const;

for (const way of WAYS) {
  Deno.test(`a handle that has only read follows its address to a replica, though ${way}`, async () => {
    await using network = new Network();
    const replicas = Number(way !== "no handle ever saw it");
    await using group = await startReplicated({ replicas, config: DEFAULTS, network });
    const { primary } = await group.settled();
    await using address = await startFaultProxy(primary.server.port);
    using direct = await openKv(group.address);
    await direct.set(["a"], 1);
    using reader = await openKv(`valkey://127.0.0.1:${address.port}`);
    if (replicas === 0) await group.addReplica();
    const { replicas: [replica] } = await group.settled();

    if (way === "it is cut off") network.part([primary], [replica]);
    await replica.admin.replicaof("NO", "ONE");
    await reader.get(["a"]);
    address.targetPort = replica.server.port;
    if (way === "another handle has given it up") await direct.set(["a"], 2);
    await delay(6000);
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
