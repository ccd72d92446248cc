import type { EventEmitter } from "node:events";
import { Command, type Redis } from "iovalkey";
import { supervisorOf } from "../../connection/supervisor.ts";
import { ConnectionError } from "../../errors.ts";
import type { RedisInternals, SubscriptionSet } from "../internals.ts";
import type { ServerSupervisor } from "../server/server_supervisor.ts";

/**
 * Opens a connection to `master` for shard channels, whose messages `cluster` emits. It does not
 * reconnect. `onDropped` gets each channel that the server ends by itself, as when its slot moves.
 */
export function openShardConnection(
  master: Redis,
  cluster: EventEmitter,
  onDropped: (channel: string) => void,
): Redis {
  const { connectionName } = master.options;
  const client = master.duplicate({
    lazyConnect: true,
    readOnly: false,
    connectionName: `ioredis-cluster(subscriber)${connectionName ? `:${connectionName}` : ""}`,
  });
  supervisorOf<ServerSupervisor>(client).isNode = true;
  for (const event of ["smessage", "smessageBuffer"]) {
    client.on(event, (channel, message) => cluster.emit(event, channel, message));
  }
  // Such as a reply that fits no command, after which nothing that it says can be trusted. After
  // a failure to log in again, which is a ConnectionError, the old login still serves.
  client.on("error", (error) => error instanceof ConnectionError || client.disconnect());
  client.connect().catch(() => {});
  watchUnsubscribes(client as unknown as RedisInternals, onDropped);
  return client;
}

/** iovalkey would take the server's own "sunsubscribe" for the reply to the oldest command. */
function watchUnsubscribes(client: RedisInternals, onDropped: (channel: string) => void): void {
  let channels: SubscriptionSet | false = false;
  Object.defineProperty(client.condition, "subscriber", {
    get: () => channels,
    set(next: SubscriptionSet | false) {
      channels = next;
      if (!next) return;
      const remove = next.del.bind(next);
      // It is called just before iovalkey takes the command, so a stand-in can be put first.
      next.del = (kind, channel) => {
        remove(kind, channel);
        const oldest = client.commandQueue.peekFront()?.command;
        if (oldest?.name === "sunsubscribe" && String(oldest.args[0]) === channel) return;
        client.commandQueue.unshift({ command: new Command("sunsubscribe", [channel]) });
        onDropped(channel);
      };
    },
  });
}
