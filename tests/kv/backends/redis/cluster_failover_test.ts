import { startClusterGroup } from "../../../support/replicated.ts";
import { until } from "../../../support/valkey.ts";
import { transferThroughFailovers } from "./failover.ts";

Deno.test("on a cluster, no acknowledged transfer is lost", async (t) => {
  await using group = await startClusterGroup();
  await transferThroughFailovers(t, group, {
    async "CLUSTER FAILOVER"({ replica }) {
      await replica.admin.cluster("FAILOVER");
      await until(() => replica.isPrimary());
    },
    async "the primary is cut from its peers, but not from the app"({ primary, replica, advance }) {
      await replica.cutLink();
      await group.isolate(primary);
      await until(() => replica.isPrimary());
      await advance();
      await replica.mendLink();
      await group.isolate();
    },
  });
});
