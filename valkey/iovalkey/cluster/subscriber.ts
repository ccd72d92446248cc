import type { Redis } from "iovalkey";
import { supervisorOf } from "../../connection/supervisor.ts";
import type { ClusterInternals } from "../internals.ts";

/** Watches the client on which a cluster subscribes, which iovalkey replaces whenever it ends. */
export function patchSubscriber(cluster: ClusterInternals, adopt: (client: Redis) => void): void {
  let current: Redis | null = null;
  let lastActive: Redis | null | undefined;
  Object.defineProperties(cluster.subscriber, {
    subscriber: {
      get: () => current,
      set(client: Redis | null) {
        current = client;
        if (!client) return;
        client.options.socketTimeout = cluster.options.redisOptions?.socketTimeout;
        adopt(client);
        // iovalkey tries another node at once. Unless dead ones leave the pool, it would spin.
        client.once("end", () => {
          const { address, closed } = supervisorOf(client);
          if (!closed) cluster.connectionPool.getInstanceByKey(address)?.ping().catch(() => {});
        });
      },
    },
    // The only record of the channels. A late confirmation would replace it with an empty one.
    lastActiveSubscriber: {
      get: () => lastActive,
      set(client: Redis | null) {
        if (client?.condition?.subscriber || !lastActive?.condition?.subscriber) {
          lastActive = client;
        }
      },
    },
  });
}
