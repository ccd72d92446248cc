import type { Redis } from "iovalkey";
import { backoff } from "../../../core/retry.ts";
import { startTimer, stopTimer, type Timer } from "../../../core/timers.ts";
import { bufferOverflow } from "../../errors.ts";
import type { CredentialsOptions } from "../../connection/credentials.ts";
import { parseInfo } from "../../connection/handshake.ts";
import type { ProcessOptions } from "../../connection/keep_alive.ts";
import { supervisorOf } from "../../connection/supervisor.ts";
import type { ClusterInternals } from "../internals.ts";
import type { ServerSupervisor } from "../server/server_supervisor.ts";
import type { ClusterSupervisor } from "./cluster_supervisor.ts";

/** Watches the client on which a cluster subscribes, which iovalkey replaces whenever it ends. */
export function patchSubscriber(cluster: ClusterInternals, adopt: (client: Redis) => void): void {
  let current: Redis | null = null;
  let lastActive: Redis | null | undefined;
  let retrier: Timer | undefined;
  const owner = supervisorOf<ClusterSupervisor>(cluster);
  const { onSubscriberEnd } = cluster.subscriber;
  // iovalkey makes the next one at once, which would spin for as long as the login is refused.
  cluster.subscriber.onSubscriberEnd = () => {
    if (!current || !supervisorOf<ServerSupervisor>(current).refusals) return onSubscriberEnd();
    retrier = startTimer(onSubscriberEnd, backoff(owner.refusals));
    owner.keepAlive.unrefTimer(retrier);
  };
  Object.defineProperties(cluster.subscriber, {
    subscriber: {
      get: () => current,
      set(client: Redis | null) {
        current = client;
        stopTimer(retrier);
        if (!client) return;
        const { socketTimeout, keepsProcess, credentials }: ProcessOptions & CredentialsOptions =
          cluster.options.redisOptions ?? {};
        Object.assign(client.options, { socketTimeout, keepsProcess, credentials });
        adopt(client);
        const supervisor = supervisorOf<ServerSupervisor>(client);
        supervisor.onRefused = owner.noteRefusal;
        client.once("ready", () => owner.refusals = 0);
        supervisor.onMessagesLost = (error) => owner.onMessagesLost?.(error);
        // iovalkey tries another node at once. Unless dead ones leave the pool, it would spin.
        client.once("end", () => {
          const { address, closed, info } = supervisor;
          if (closed) return;
          cluster.connectionPool.getInstanceByKey(address)?.info().then((text) => {
            const overflow = bufferOverflow(info, parseInfo(text));
            if (overflow) owner.onMessagesLost?.(overflow);
          }, () => {});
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
