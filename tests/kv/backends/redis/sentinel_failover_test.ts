import { startSentinelGroup } from "../../../support/replicated.ts";
import { until } from "../../../support/valkey.ts";
import { transferThroughFailovers } from "./failover.ts";

Deno.test("under sentinels, no acknowledged transfer is lost", async (t) => {
  await using group = await startSentinelGroup();
  await transferThroughFailovers(t, group, {
    async "SENTINEL FAILOVER"({ primary }) {
      const { admin } = group.sentinels[1];
      // A sentinel abandons a failover that is slow, and does not try a requested one again.
      await until(async () => {
        const [, port] = await admin.call(
          "sentinel",
          "get-master-addr-by-name",
          "main",
        ) as string[];
        if (Number(port) !== primary.server.port) return !await primary.isPrimary();
        await admin.call("sentinel", "failover", "main").catch(() => {});
      });
    },
    async "the primary is cut from its peers, but not from the app"({ primary, replica, advance }) {
      // Connections that are open stay logged in.
      await primary.admin.config("SET", "requirepass", "not known to its peers");
      const clients = String(await primary.admin.call("client", "list"));
      for (const [, id] of clients.matchAll(/^id=(\d+) .*( name=sentinel-| flags=S)/gm)) {
        await primary.admin.call("client", "kill", "id", id);
      }
      await until(() => replica.isPrimary());
      await advance();
      await primary.admin.config("SET", "requirepass", "");
    },
  });
});
