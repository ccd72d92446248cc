import { openKv, Valkey } from "@scope/kvkit";
import { startValkeyCluster } from "@scope/kvkit/fixtures";
import { Resharder, slotOf } from "../support/resharding.ts";
import { kvFace, redisFace } from "./faces.ts";
import * as hazards from "./hazards.ts";
import { testLive } from "./test_live.ts";

testLive("cluster", async (own) => {
  const cluster = own.use(await startValkeyCluster({ config: hazards.PERSISTENT }));
  const resharder = own.use(await Resharder.of(cluster));
  return {
    store: redisFace(own.use(new Valkey.Cluster(cluster.nodes))),
    hazards: {
      ...hazards.fromAnApp(redisFace(cluster.client)),
      "slot migration": hazards.migration(resharder),
      "half-moved slots": hazards.stalledMigration(resharder),
      restarts: hazards.restarts(cluster.servers, 1),
    },
  };
});

testLive("cluster that evicts", async (own) => {
  const cluster = own.use(await startValkeyCluster({ config: hazards.EVICTING }));
  return {
    store: redisFace(own.use(new Valkey.Cluster(cluster.nodes))),
    hazards: { eviction: hazards.eviction(cluster.client) },
  };
});

testLive("Deno KV on a cluster", async (own) => {
  const cluster = own.use(await startValkeyCluster());
  const kv = own.use(await openKv(cluster.client));
  await kv.set(["any"], 1);
  const [key] = await Array.fromAsync(cluster.client.scanKeys());
  const resharder = own.use(await Resharder.of(cluster));
  return {
    store: kvFace(kv),
    hazards: { "slot migration": hazards.migrationOf(resharder, slotOf(key)) },
  };
});
