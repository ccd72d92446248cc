import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import { openKv } from "@scope/kvkit/kv";
import { startValkeyServer } from "../../fixtures/valkey/server.ts";
import { DEFAULTS, startClusterGroup } from "../support/replicated.ts";
import { Resharder, slotOf } from "../support/resharding.ts";
import { until } from "../support/valkey.ts";
import { assertPending, startLedger } from "./ledger.ts";
import { startOldSide } from "./old_side.ts";

Deno.test("one replica is flagged as failed and replicates, the other loses its link, and the primary dies", async () => {
  await using group = await startClusterGroup({ config: DEFAULTS });
  const flagged = await group.addReplica();
  const { primary, replicas: [cut] } = await group.settled();
  await using ledger = await startLedger(group.address);
  await group.isolate(flagged);
  await until(async () => String(await primary.admin.cluster("NODES")).includes("slave,fail "));
  await ledger.advance();
  await cut.cutLink();
  await delay(3000);
  await primary.server.stop();
  await until(() => cut.isPrimary());
  await ledger.verify();
});

Deno.test("no other line of INFO stands in for a replica whose link is cut", async (t) => {
  const config = [...DEFAULTS, "dual-channel-replication-enabled yes"];
  await using group = await startClusterGroup({ config });
  const { primary, replicas: [replica] } = await group.settled();
  using kv = await openKv(group.address);
  const follow = `replicaof 127.0.0.1 ${primary.port}`;
  const strangers: Record<
    string,
    [line: RegExp, start: () => Promise<AsyncDisposable | Disposable>]
  > = {
    "a replica from outside the cluster": [
      /state=online,offset=[1-9]/,
      () => startValkeyServer({ config: [follow] }),
    ],
    "a dual-channel sync": [
      /type=rdb-channel/,
      () => startValkeyServer({ config: [...config, follow] }),
    ],
    "valkey-cli --rdb": [/port=0,/, async () => {
      const socket = await Deno.connect({ hostname: "127.0.0.1", port: primary.port });
      await socket.write(new TextEncoder().encode("REPLCONF capa eof rdb-only 1\r\n"));
      await socket.read(new Uint8Array(5));
      await socket.write(new TextEncoder().encode("SYNC\r\n"));
      return socket;
    }],
  };
  for (const [name, [line, start]] of Object.entries(strangers)) {
    await t.step({
      name,
      sanitizeOps: false,
      sanitizeResources: false,
      async fn() {
        await kv.set(["a"], 1);
        await replica.cutLink();
        await using _stranger = await start();
        await until(async () => line.test(await primary.info()));
        const commit = kv.set(["a"], 2);
        await assertPending(commit, 2500);
        await replica.mendLink();
        assert.ok((await commit).ok);
      },
    });
  }
});

Deno.test("a primary that is cut from the other nodes gives no stale read", async () => {
  await using group = await startClusterGroup({ config: DEFAULTS });
  const { primary, replicas: [replica] } = await group.settled();
  await using oldSide = await startOldSide(`valkey://127.0.0.1:${primary.port}`);
  // It then goes on serving for long after the others have replaced it.
  await primary.admin.config("SET", "cluster-node-timeout", "60000");
  await group.isolate(primary);
  await until(() => replica.isPrimary());
  using kv = await openKv(replica.server.url);
  await kv.atomic().set(["stock"], "new").set(["added"], 1).commit();
  await oldSide.assertNothingStale();
  await group.isolate();
});

Deno.test("a replica may have another address in INFO, and the database may move to another shard", async () => {
  await using group = await startClusterGroup({
    config: [...DEFAULTS, "replica-announce-ip nat.invalid"],
  });
  const { replicas: [replica] } = await group.settled();
  await using ledger = await startLedger(group.address);
  await replica.cutLink();
  await assertPending(ledger.kv.set(["a"], 1), 2500);
  await replica.mendLink();
  await ledger.advance();
  await using resharder = await Resharder.of(group.cluster);
  await resharder.move([slotOf("{default}")]);
  await ledger.verify();
});
