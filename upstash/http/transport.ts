import { backoff, retry } from "../../core/retry.ts";
import { Limiter } from "../../core/limiter.ts";
import { monotonicNow, startInterval, startTimer, stopTimer } from "../../core/timers.ts";
import { type Settings, toTimeoutMs } from "../settings.ts";
import type { CommandResult } from "../types.ts";
import { UpstashRedisError, withOutcome } from "../upstash_redis_error.ts";
import {
  bodyFailure,
  type Exchange,
  isInDoubt,
  post,
  type ReadResponse,
  redact,
  witnessed,
} from "./exchange.ts";
import { MOST_COMMANDS } from "./limits.ts";
import { parseReply } from "./parse_reply.ts";
import type { RestRequest } from "./rest_request.ts";

const MOST_IN_FLIGHT = 10_000;
// Over HTTP/1.1 each request has a connection, and a process may have only a thousand files open.
const MOST_REQUESTS = 500;

/** What all the requests of one client share, whatever their timeout. */
interface Session {
  syncToken: string | undefined;
  /** Weighs a request by its commands. */
  readonly inFlight: Limiter;
  /** How many requests the server has answered. */
  answers: number;
}

/** Sends requests, a limited number at once, within the timeout, and with the retries that are safe. */
export class Transport {
  readonly settings: Settings;
  readonly session: Session;

  constructor(settings: Settings, session?: Session) {
    this.settings = settings;
    // A server that runs 10,000 commands a second does this many in a tenth of the timeout. The rest
    // of a burst waits here, so that it does not time out in the server's queue.
    const commands = Math.min(MOST_IN_FLIGHT, Math.max(MOST_COMMANDS, settings.timeoutMs));
    this.session = session ??
      { syncToken: undefined, inFlight: new Limiter(commands, MOST_REQUESTS), answers: 0 };
  }

  /** The same client's transport, for calls that have a timeout of their own. */
  withTimeout(seconds: number): Transport {
    return new Transport({ ...this.settings, timeoutMs: toTimeoutMs(seconds) }, this.session);
  }

  /** Gives a result for each command of `request`. */
  send(request: RestRequest, retries?: number): Promise<CommandResult<unknown>[]> {
    const { session, settings: { timeoutMs } } = this;
    const commands = request.count ?? 1;
    const send = () => {
      const sent = this.#exchange(request, readResults, new AbortController(), retries);
      sent.then(
        () => session.answers++,
        ({ code }) => code === "COMMAND_FAILED" && session.answers++,
      );
      return sent;
    };
    if (session.inFlight.hasRoom(commands)) return session.inFlight.holding(commands, send);
    // It waits for room, unless nothing at all is answered for a whole timeout.
    const silence = new AbortController();
    let { answers } = session;
    const watch = startInterval(() => {
      if (answers !== session.answers) return void (answers = session.answers);
      stopTimer(watch);
      const message = `Not sent, because earlier requests had no reply in ${timeoutMs / 1000} s`;
      silence.abort(new UpstashRedisError("TIMEOUT", message));
    }, timeoutMs);
    return session.inFlight.holding(commands, () => (stopTimer(watch), send()), silence.signal);
  }

  /**
   * Opens an event stream, which lives until `abort`. The timeout runs until `begin`, which is
   * given the body, has settled.
   */
  listen<Result>(
    path: string,
    abort: AbortController,
    begin: (body: ReadableStream<Uint8Array<ArrayBuffer>>) => Promise<Result>,
  ): Promise<Result> {
    const request = { operation: "SUBSCRIBE", path, readOnly: true };
    return this.#exchange(request, async (exchange, response) => {
      const { body, headers, status } = response;
      if (body && headers.get("content-type")?.startsWith("text/event-stream")) {
        return await begin(body);
      }
      throw bodyFailure(exchange, status, await response.text());
    }, abort);
  }

  #exchange<Result>(
    request: RestRequest,
    read: ReadResponse<Result>,
    abort: AbortController,
    retries = this.settings.retries,
  ): Promise<Result> {
    const { settings } = this;
    const { timeoutMs, host } = settings;
    const exchange = { settings, request, abort, mayHaveRun: false, retryInMs: undefined };
    // The timer rejects by itself, so a hook or fetch that ignores the signal cannot hang the call.
    return new Promise((resolve, reject) => {
      const fail = (error: UpstashRedisError) => {
        stopTimer(timer);
        reject(isInDoubt(exchange) ? withOutcome(error, true) : error);
      };
      const timer = startTimer(() => {
        fail(
          new UpstashRedisError("TIMEOUT", `No full reply from ${host} in ${timeoutMs / 1000} s`),
        );
        abort.abort();
      }, timeoutMs);
      this.#retry(exchange, read, retries).then((result) => {
        stopTimer(timer);
        resolve(result);
      }, fail);
    });
  }

  #retry<Result>(
    exchange: Exchange,
    read: ReadResponse<Result>,
    retries: number,
  ): Promise<Result> {
    const deadline = monotonicNow() + this.settings.timeoutMs;
    const send = () => post(exchange, this.session, read);
    let waitMs = 0;
    return retry((attempt) => {
      exchange.retryInMs = undefined;
      return this.settings.witness ? witnessed(exchange, attempt, send) : send();
    }, {
      when(_, attempt) {
        if (exchange.retryInMs === undefined || isInDoubt(exchange)) return false;
        waitMs = Math.max(exchange.retryInMs, backoff(attempt));
        return monotonicNow() + waitMs < deadline;
      },
      tries: retries + 1,
      waitMs: () => waitMs,
      signal: exchange.abort.signal,
    });
  }
}

async function readResults(
  exchange: Exchange,
  response: Response,
): Promise<CommandResult<unknown>[]> {
  const { count, bytes = false } = exchange.request;
  const text = await response.text();
  const results = parseReply(text, count, bytes);
  if (!results || (count === undefined && results[0].error !== undefined)) {
    throw bodyFailure(exchange, response.status, text);
  }
  for (const entry of results) {
    if (entry.error !== undefined) entry.error = redact(exchange.settings, entry.error);
  }
  return results;
}
