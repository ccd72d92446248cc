import type { Cluster, Redis } from "iovalkey";
import type { AnyClient } from "../connection/supervisor.ts";

/** The clients that hold the data between them: a cluster's current masters, or `client` itself. */
export async function masterNodes(client: AnyClient): Promise<Redis[]> {
  if (!client.isCluster) return [client as Redis];
  const cluster = client as Cluster;
  // Until it is ready, a cluster lists its startup nodes.
  while (cluster.status !== "ready") await cluster.ping();
  await new Promise((done) => cluster.refreshSlotsCache(done));
  return cluster.status === "ready" ? cluster.nodes("master") : masterNodes(cluster);
}
