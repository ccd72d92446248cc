import type { RedisOptions } from "iovalkey";
import type { Cluster } from "../cluster.ts";
import type { ValkeyClient } from "../common_methods.ts";
import type { ConnectionGuard } from "../connection_guard.ts";
import { CLOSED, ConnectionError } from "../errors.ts";
import { guardOf } from "../guard.ts";
import type { Valkey } from "../valkey.ts";

/** What an iterator relies on, whatever its parent is set to. */
const REQUIRED: RedisOptions = {
  lazyConnect: true,
  enableOfflineQueue: true,
  autoResendUnfulfilledCommands: true,
  autoResubscribe: true,
  commandTimeout: undefined,
};

/** A client like `parent`, in its current database, that closes with it or on `signal`. */
export function ownConnection(parent: ValkeyClient, signal?: AbortSignal): ValkeyClient {
  const guard = guardOf(parent);
  if (guard.closed) throw new ConnectionError(CLOSED);
  const client = parent.isCluster
    ? (parent as Cluster).duplicate([], {
      lazyConnect: true,
      enableOfflineQueue: true,
      redisOptions: { ...(parent as Cluster).options.redisOptions, ...REQUIRED },
    })
    : (parent as Valkey).duplicate({ ...REQUIRED, db: (guard as ConnectionGuard).outbox.database });
  guard.dependents.add(client);

  const disconnect = () => client.disconnect();
  signal?.addEventListener("abort", disconnect);
  client.once("end", () => signal?.removeEventListener("abort", disconnect));
  if (signal?.aborted) disconnect();
  return client;
}
