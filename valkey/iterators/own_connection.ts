import type { EventEmitter } from "node:events";
import type { Cluster, Redis, RedisOptions } from "iovalkey";
import { type AnyClient, supervisorOf } from "../connection/supervisor.ts";
import { CLOSED, ConnectionError } from "../errors.ts";

/** What an iterator relies on, whatever its parent is set to. */
const REQUIRED: RedisOptions = {
  lazyConnect: true,
  enableOfflineQueue: true,
  autoResendUnfulfilledCommands: true,
  autoResubscribe: true,
  commandTimeout: undefined,
};

/** A client like `parent`, in its current database, that closes with it or on `signal`. */
export function ownConnection(parent: AnyClient, signal?: AbortSignal): AnyClient {
  const supervisor = supervisorOf(parent);
  if (supervisor.closed) throw new ConnectionError(CLOSED);
  const client = parent.isCluster
    ? (parent as Cluster).duplicate([], {
      lazyConnect: true,
      enableOfflineQueue: true,
      redisOptions: { ...(parent as Cluster).options.redisOptions, ...REQUIRED },
    })
    : (parent as Redis).duplicate({ ...REQUIRED, db: supervisor.database });
  supervisor.dependents.add(client);

  const disconnect = () => client.disconnect();
  signal?.addEventListener("abort", disconnect);
  (client as EventEmitter).once("end", () => signal?.removeEventListener("abort", disconnect));
  if (signal?.aborted) disconnect();
  return client;
}
