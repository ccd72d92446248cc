import type { Redis } from "iovalkey";
import type { RedisInternals, SentinelConnector } from "../internals.ts";

export type { Endpoint } from "../internals.ts";

/** How a client that has `sentinels` reaches them, and which server they named for it. */
export function sentinelConnectorOf(client: Redis): SentinelConnector {
  return (client as unknown as RedisInternals).connector as SentinelConnector;
}
