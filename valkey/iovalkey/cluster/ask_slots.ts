import { nextTick } from "node:process";
import type { Callback, ClusterOptions, Redis } from "iovalkey";
import { startTimer, stopTimer, type Timer } from "../../../core/timers.ts";
import type { CredentialsOptions } from "../../connection/credentials.ts";
import { supervisorOf } from "../../connection/supervisor.ts";
import type { ServerSupervisor } from "../server/server_supervisor.ts";
import type { ClusterSupervisor } from "./cluster_supervisor.ts";

/** Asks `node` for CLUSTER SLOTS on a connection of its own, since the node's may be blocked. */
export function askSlots(
  node: Redis,
  { redisOptions, slotsRefreshTimeout }: ClusterOptions,
  cluster: ClusterSupervisor,
  done: Callback,
): void {
  const name = redisOptions?.connectionName;
  const client = cluster.dependents.add(node.duplicate({
    enableOfflineQueue: true,
    enableReadyCheck: false,
    retryStrategy: () => null,
    connectionName: `ioredis-cluster(refresher)${name ? `:${name}` : ""}`,
  }));
  const supervisor = supervisorOf<ServerSupervisor>(client);
  supervisor.isNode = true;
  supervisor.onRefused = cluster.noteRefusal;

  let timer: Timer | undefined;
  let isDone = false;
  const finish: Callback = (error, slots) => {
    if (isDone) return;
    isDone = true;
    stopTimer(timer);
    client.disconnect();
    done(error, slots);
  };
  const startTimeout = () => {
    if (!isDone) timer = startTimer(() => finish(new Error("timeout")), slotsRefreshTimeout!);
  };
  // A token may take longer to get than the slots do. `connectTimeout` limits that.
  if ((client.options as CredentialsOptions).credentials) client.once("ready", startTimeout);
  else startTimeout();
  // The answer may be stale and drop the node that a redirection has just named. If that node's
  // handshake ended in the same tick, its commands get to go out first.
  client.call("cluster", "SLOTS", (error, slots) => nextTick(finish, error, slots));
}
