import { Socket } from "node:net";
import type { Redis } from "iovalkey";
import { CLOSED } from "../../errors.ts";
import type { RedisInternals, SentinelConnector } from "../internals.ts";
import { FailoverFollower } from "./failover_follower.ts";
import type { ServerSupervisor } from "./server_supervisor.ts";

const TLS_HINT = "If the sentinels need TLS, set sentinelTLS: {}, and for the server itself " +
  "tls: {} and enableTLSForSentinelMode: true.";
const TLS_ROUNDS = 4;

type Problem = "refused" | "tls" | "other";

/** The default `sentinelRetryStrategy`: one round, after which `retryStrategy` paces the search. */
export const leaveToRetryStrategy = (): null => null;

/** Makes the search for a master as safe to wait for, and to cancel, as a plain connection. */
export function patchSentinels(
  client: RedisInternals,
  supervisor: ServerSupervisor,
  adopt: (client: Redis) => ServerSupervisor,
): void {
  const { options } = client;
  const connector = client.connector as SentinelConnector;
  const { connect, connectToSentinel } = connector;
  if (!connectToSentinel) return;
  if (options.failoverDetector) new FailoverFollower(client, connector, supervisor);
  /** The client that `resolve` has just made. */
  let asked: ServerSupervisor;
  /** What kept each sentinel of this round from answering. */
  let problems: Problem[] = [];
  let wasEverAnswered = false;
  let rounds = 0;
  const resolve = connector.resolve.bind(connector);
  connector.resolve = async (sentinel) => {
    const resolving = resolve(sentinel);
    const own = asked;
    const named = await resolving.catch((error) => {
      problems.push(problemOf(error, own));
      throw error;
    });
    problems.push("other");
    wasEverAnswered = true;
    // A copy, since iovalkey adds the TLS options to it.
    connector.named = named && { host: named.host, port: named.port };
    return named;
  };

  connector.connectToSentinel = (address, overrides) => {
    const { socketTimeout } = options;
    const sentinel = connectToSentinel.call(connector, address, {
      ...overrides,
      socketTimeout,
      lazyConnect: true,
      // The client itself stays alive for the commands that wait on a sentinel's answer.
      ...supervisor.keepAlive.mode && { keepsProcess: "never" },
    });
    asked = adopt(sentinel);
    return supervisor.dependents.add(sentinel);
  };

  // If no sentinel names a server, iovalkey ends the client. A dead socket leads to `retryStrategy`
  // instead.
  connector.connect = (emit) => {
    problems = [];
    rounds++;
    return connect.call(connector, emit).catch((error: Error) => {
      const mayNeedTls = !wasEverAnswered && problems.includes("tls");
      if (mayNeedTls && !supervisor.closed) error.message += ` ${TLS_HINT}`;
      const userGaveUp = options.sentinelRetryStrategy !== leaveToRetryStrategy &&
        error.message !== CLOSED;
      if (supervisor.closed || userGaveUp) throw error;
      const failure = new Error(error.message.replace(" and retry is disabled", ""));
      // A proxy before a sentinel that is still starting also hangs up, so that gets a few rounds.
      const isLasting = problems.length > 0 &&
        problems.every((problem) =>
          problem === "refused" || (problem === "tls" && mayNeedTls && rounds >= TLS_ROUNDS)
        );
      connector.firstError = isLasting ? failure : Object.assign(failure, { code: "EHOSTUNREACH" });
      return new Socket().destroy();
    });
  };
}

function problemOf(error: Error, sentinel: ServerSupervisor): Problem {
  if (sentinel.mayNeedTls) return "tls";
  return sentinel.refusals > 0 || /^(NOAUTH|NOPERM)/.test(error.message) ? "refused" : "other";
}
