import { isIP } from "node:net";
import type { Redis } from "iovalkey";
import { monotonicNow } from "../../core/timers.ts";
import { supervisorOf } from "../connection/supervisor.ts";
import type { Endpoint } from "../iovalkey/server/sentinel_connector.ts";

/** A connection that has owed a reply for this long is replaced at its next use. */
const PATIENCE_MS = 2000;

/**
 * A connection with the login of `client`, to its server or to the one at `endpoint`. It never
 * reconnects, since WAIT on a new connection would vouch for a write that was sent on the old one.
 */
export function connectLike(client: Redis, endpoint?: Endpoint): Redis {
  if (client.status !== "ready") throw supervisorOf(client).failure;
  const { sentinels, tls, enableTLSForSentinelMode } = client.options;
  return supervisorOf(client).dependents.add(client.duplicate({
    ...endpoint,
    ...sentinels && {
      sentinels: undefined,
      // iovalkey changes this option as it reconnects, and uses it only to reach the sentinels.
      family: isIP(client.stream.remoteAddress ?? ""),
      tls: enableTLSForSentinelMode ? tls : undefined,
    },
    lazyConnect: true,
    enableOfflineQueue: true,
    enableReadyCheck: false,
    commandTimeout: undefined,
    retryStrategy: () => null,
    reconnectOnError: null,
  }));
}

/** The further connections that a client keeps for as long as its own connection lasts. */
export class SideConnections {
  readonly #open = new Map<string, { connection: Redis; owesSince?: number }>();

  constructor(client: Redis) {
    client.on("close", () => this.#open.forEach((_, key) => this.close(key)));
  }

  /** The connection for `key`, which `connect` makes if there is none. */
  get(key: string, connect: () => Redis): Redis {
    if (!this.#open.has(key)) {
      const connection = connect();
      connection.once("close", () => {
        if (this.#open.get(key)?.connection === connection) this.close(key);
      });
      this.#open.set(key, { connection });
    }
    return this.#open.get(key)!.connection;
  }

  /** Runs `ask` on the connection for `key`, and on a new one if that has gone silent. */
  async use<Reply>(
    key: string,
    connect: () => Redis,
    ask: (connection: Redis) => Promise<Reply>,
  ): Promise<Reply> {
    const owesSince = this.#open.get(key)?.owesSince ?? Infinity;
    if (monotonicNow() - owesSince > PATIENCE_MS) this.close(key);
    const connection = this.get(key, connect);
    const entry = this.#open.get(key)!;
    entry.owesSince ??= monotonicNow();
    try {
      return await ask(connection);
    } finally {
      entry.owesSince = undefined;
    }
  }

  close(key: string): void {
    const connection = this.#open.get(key)?.connection;
    if (!connection) return;
    this.#open.delete(key);
    const wasReady = connection.status === "ready";
    connection.disconnect();
    // A frozen server would never close its side of the connection.
    if (wasReady) connection.stream.destroy();
  }
}
