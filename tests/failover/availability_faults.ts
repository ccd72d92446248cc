// How long commits pause. The bounds leave room for a busy machine.
import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import {
  DEFAULTS,
  type Group,
  startClusterGroup,
  startSentinelGroup,
} from "../support/replicated.ts";
import { until } from "../support/valkey.ts";
import { startLedger } from "./ledger.ts";

/** A replica with these takes some seconds to load the entries that `staysAvailable` adds. */
const SLOW = ["key-load-delay 2000", "loading-process-events-interval-bytes 1024"];

async function staysAvailable(t: Deno.TestContext, group: Group, barred: string): Promise<void> {
  const { primary, replicas: [first] } = await group.settled();
  await primary.admin.mset(Array.from({ length: 2000 }, (_, i) => [`{default}${i}`, i]).flat());
  await using ledger = await startLedger(group.address);
  const step = (name: string, longestMs: number, event: () => Promise<unknown>) =>
    t.step({
      name,
      sanitizeOps: false,
      sanitizeResources: false,
      async fn() {
        const pauseMs = await ledger.pauseOf(event);
        assert.ok(pauseMs < longestMs, `Commits paused for ${pauseMs} ms`);
      },
    });

  await step("a replica is added", 1500, () => group.addReplica(...SLOW).then(group.settled));
  await step("one is added that may not be elected, and it freezes", 1000, async () => {
    const added = await group.addReplica(barred);
    await group.settled();
    await delay(1000);
    await added.freeze();
    await delay(500);
    await ledger.advance();
    added.thaw();
  });
  await step("a replica dies", 7000, () => first.server.stop());
  await step("it returns, and resyncs", 1500, () => first.server.restart().then(group.settled));
  await step("it freezes", 7000, () => first.freeze());
  first.thaw();
  await until(async () => !(await primary.info()).match(/lag=[2-9]/));
  await ledger.verify();
}

Deno.test("under sentinels", async (t) => {
  await using group = await startSentinelGroup({ config: DEFAULTS });
  await staysAvailable(t, group, "replica-priority 0");
});

Deno.test("under sentinels that hide the replicas", async (t) => {
  await using group = await startSentinelGroup({ config: [...DEFAULTS, "replica-announced no"] });
  await staysAvailable(t, group, "replica-priority 0");
});

Deno.test("on a cluster", async (t) => {
  await using group = await startClusterGroup({ config: DEFAULTS });
  await staysAvailable(t, group, "cluster-replica-no-failover yes");
});
