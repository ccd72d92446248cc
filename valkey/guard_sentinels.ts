import { Socket } from "node:net";
import type { Redis } from "iovalkey";
import { CLOSED } from "./errors.ts";
import type { Guard } from "./guard.ts";
import type { RedisInternals } from "./internals.ts";

/** Makes the search for a master as safe to wait for, and to cancel, as a plain connection. */
export function guardSentinels(
  { connector, options }: RedisInternals,
  guard: Guard,
  adopt: (client: Redis) => void,
): void {
  const { connect, connectToSentinel } = connector;
  if (!connectToSentinel) return;

  connector.connectToSentinel = (address, overrides) => {
    const { socketTimeout } = options;
    const sentinel = connectToSentinel.call(connector, address, {
      ...overrides,
      socketTimeout,
      lazyConnect: true,
    });
    adopt(sentinel);
    return guard.dependents.add(sentinel);
  };

  // A fruitless round would end the client. As a dead socket it leads to `retryStrategy`.
  connector.connect = (emit) =>
    connect.call(connector, emit).catch((error: Error) => {
      const userGaveUp = options.sentinelRetryStrategy && error.message !== CLOSED;
      if (guard.closed || userGaveUp) throw error;
      const message = error.message.replace(" and retry is disabled", "");
      connector.firstError = Object.assign(new Error(message), { code: "EHOSTUNREACH" });
      return new Socket().destroy();
    });
}
