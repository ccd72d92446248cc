// Sentinel across two sites, which lose each other.
import { setTimeout as delay } from "node:timers/promises";
import { openKv, Valkey } from "@scope/kvkit";
import { APP, Network } from "../support/network.ts";
import { DEFAULTS, startSentinelGroup } from "../support/replicated.ts";
import { until } from "../support/valkey.ts";
import { startLedger } from "./ledger.ts";
import { startOldSide } from "./old_side.ts";

async function startSites() {
  const own = new AsyncDisposableStack();
  const network = own.use(new Network());
  const group = own.use(await startSentinelGroup({ config: DEFAULTS, network }));
  const { primary, replicas: [replica] } = await group.settled();
  const [nearSentinel, ...farSentinels] = group.sentinels;
  return {
    network,
    group,
    replica,
    farSentinels,
    near: [primary, nearSentinel, APP],
    /** Commits as an app on the replica's site would, once that has taken over. */
    async commitOnFarSide(): Promise<void> {
      await until(() => replica.isPrimary());
      const sentinels = farSentinels.map(({ port }) => network.bypass[`127.0.0.1:${port}`]);
      await using client = new Valkey({ sentinels, name: "main", natMap: network.bypass });
      using kv = await openKv(client);
      await kv.atomic().set(["stock"], "new").set(["added"], 1).commit();
    },
    [Symbol.asyncDispose]: () => own.disposeAsync(),
  };
}

Deno.test("the primary's site loses the replica, and two seconds later the other sentinels", async () => {
  await using sites = await startSites();
  const { network, group, near } = sites;
  await using ledger = await startLedger(group.address);
  await using oldSide = await startOldSide(group.address);
  network.part(near, [sites.replica]);
  oldSide.commitInVain();
  await delay(2000);
  network.part(near, sites.farSentinels);
  await sites.commitOnFarSide();
  await oldSide.assertNothingStale();
  network.heal();
  await group.settled();
  await ledger.verify();
});

Deno.test("with no commit pending, the old primary's side reads nothing stale", async () => {
  await using sites = await startSites();
  await using oldSide = await startOldSide(sites.group.address);
  sites.network.part(sites.near, [sites.replica, ...sites.farSentinels]);
  await sites.commitOnFarSide();
  await oldSide.assertNothingStale();
  sites.network.heal();
});

Deno.test("nor does it after a replica that was given up has returned to the other side", async () => {
  await using sites = await startSites();
  await sites.replica.freeze();
  await using oldSide = await startOldSide(sites.group.address);
  sites.network.part(sites.near, [sites.replica, ...sites.farSentinels]);
  sites.replica.thaw();
  await sites.commitOnFarSide();
  await oldSide.assertNothingStale();
  sites.network.heal();
});
