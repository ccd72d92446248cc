import { Socket } from "node:net";
import type { Redis } from "iovalkey";
import { CLOSED } from "../../errors.ts";
import type { Supervisor } from "../../connection/supervisor.ts";
import type { RedisInternals } from "../internals.ts";

/** The default `sentinelRetryStrategy`: one round, after which `retryStrategy` paces the search. */
export const leaveToRetryStrategy = (): null => null;

/** Makes the search for a master as safe to wait for, and to cancel, as a plain connection. */
export function patchSentinels(
  { connector, options }: RedisInternals,
  supervisor: Supervisor,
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
    // `failoverSubscribed` waits for every sentinel. One that fails goes on trying by itself.
    const subscribe = sentinel.subscribe.bind(sentinel);
    sentinel.subscribe = (...channels: unknown[]) =>
      Promise.race([
        subscribe(...channels as string[]),
        new Promise((done) => sentinel.once("close", done)),
      ]);
    return supervisor.dependents.add(sentinel);
  };

  // A fruitless round would end the client. As a dead socket it leads to `retryStrategy`.
  connector.connect = (emit) =>
    connect.call(connector, emit).catch((error: Error) => {
      const userGaveUp = options.sentinelRetryStrategy !== leaveToRetryStrategy &&
        error.message !== CLOSED;
      if (supervisor.closed || userGaveUp) throw error;
      const message = error.message.replace(" and retry is disabled", "");
      connector.firstError = Object.assign(new Error(message), { code: "EHOSTUNREACH" });
      return new Socket().destroy();
    });
}
