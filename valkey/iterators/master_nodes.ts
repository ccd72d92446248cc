import type { Cluster } from "../cluster.ts";
import type { ValkeyClient } from "../common_methods.ts";
import type { Valkey } from "../valkey.ts";

/** The clients that hold the data between them: a cluster's current masters, or `client` itself. */
export async function masterNodes(client: ValkeyClient): Promise<Valkey[]> {
  if (!client.isCluster) return [client as Valkey];
  const cluster = client as Cluster;
  // Until it is ready, a cluster lists its startup nodes.
  while (cluster.status !== "ready") await cluster.ping();
  await new Promise((done) => cluster.refreshSlotsCache(done));
  return cluster.status === "ready" ? cluster.nodes("master") : masterNodes(cluster);
}
