// Failovers under sentinels, in which the server that is promoted had every acknowledged commit.
import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import { openKv } from "@scope/kvkit/kv";
import { DEFAULTS, type Member, startSentinelGroup } from "../support/replicated.ts";
import { until } from "../support/valkey.ts";
import { assertPending, startLedger } from "./ledger.ts";

/** A sentinel abandons a failover that is slow, and does not try a requested one again. */
function failOver({ admin }: Member, to: Member): Promise<void> {
  return until(async () => {
    const [, port] = await admin.call("sentinel", "get-master-addr-by-name", "main") as string[];
    if (Number(port) === to.port) return true;
    await admin.call("sentinel", "failover", "main").catch(() => {});
  });
}

Deno.test("two planned failovers, the second while the old primary resyncs", async () => {
  await using group = await startSentinelGroup({ config: DEFAULTS });
  const { primary, replicas: [replica] } = await group.settled();
  await using ledger = await startLedger(group.address);
  await failOver(group.sentinels[1], replica);
  await until(async () => (await replica.info()).includes("state=wait_bgsave"));
  await delay(2000);
  await failOver(group.sentinels[1], primary);
  await group.settled();
  await ledger.verify();
});

Deno.test("the primary restarts from its log, and is killed again while its replica resyncs", async () => {
  await using group = await startSentinelGroup({ config: DEFAULTS, downAfterMs: 3000 });
  const { primary, replicas: [replica] } = await group.settled();
  await using ledger = await startLedger(group.address);
  await primary.server.restart();
  await until(async () => (await primary.info()).includes("state=wait_bgsave"));
  await delay(3000);
  await primary.server.stop();
  await until(() => replica.isPrimary());
  await ledger.verify();
});

Deno.test("a planned failover to a replica that the sentinels hide", async () => {
  await using group = await startSentinelGroup({ config: [...DEFAULTS, "replica-announced no"] });
  const { replicas: [replica] } = await group.settled();
  await using ledger = await startLedger(group.address);
  await replica.cutLink();
  await delay(3000);
  await failOver(group.sentinels[1], replica);
  await replica.mendLink();
  await group.settled();
  await ledger.verify();
});

Deno.test("a replica that caught up and lost its link while nothing was committed is waited for", async () => {
  await using group = await startSentinelGroup({ config: DEFAULTS });
  using idle = await openKv(group.address);
  await idle.set(["a"], 1);
  const added = await group.addReplica();
  await group.settled();
  await added.cutLink();
  using late = await openKv(group.address);
  const commits = [idle.set(["a"], 2), late.set(["b"], 2)];
  await assertPending(Promise.race(commits), 3000);
  await added.mendLink();
  assert.ok((await Promise.all(commits)).every(({ ok }) => ok));
});
