import { backoff } from "../../core/backoff.ts";
import { pause } from "../../core/pause.ts";
import { monotonicNow, startTimer, stopTimer } from "../../core/timers.ts";
import { type Settings, toTimeoutMs } from "../settings.ts";
import type { CommandResult } from "../types.ts";
import { UpstashRedisError, withOutcome } from "../upstash_redis_error.ts";
import { type Exchange, isInDoubt } from "./exchange.ts";
import { bodyFailure, redact } from "./failures.ts";
import { InFlightLimit } from "./in_flight_limit.ts";
import { parseReply } from "./parse_reply.ts";
import { post, type ReadResponse } from "./post.ts";
import type { RestRequest } from "./rest_request.ts";
import { witnessed } from "./witness.ts";

/** What all the requests of one client share, whatever their timeout. */
interface Session {
  syncToken: string | undefined;
  readonly inFlight: InFlightLimit;
}

/** Sends requests, a limited number at once, within the timeout, and with the retries that are safe. */
export class Transport {
  readonly settings: Settings;
  readonly session: Session;

  constructor(settings: Settings, session?: Session) {
    this.settings = settings;
    this.session = session ??
      { syncToken: undefined, inFlight: new InFlightLimit(settings.timeoutMs) };
  }

  /** The same client's transport, for calls that have a timeout of their own. */
  withTimeout(seconds: number): Transport {
    return new Transport({ ...this.settings, timeoutMs: toTimeoutMs(seconds) }, this.session);
  }

  /** Gives a result for each command of `request`. */
  send(request: RestRequest, retries?: number): Promise<CommandResult<unknown>[]> {
    return this.session.inFlight.run(
      request.count ?? 1,
      this.settings.timeoutMs,
      () => this.#exchange(request, readResults, new AbortController(), retries),
    );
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

  async #retry<Result>(
    exchange: Exchange,
    read: ReadResponse<Result>,
    retries: number,
  ): Promise<Result> {
    const deadline = monotonicNow() + this.settings.timeoutMs;
    const send = () => post(exchange, this.session, read);
    for (let attempt = 1;; attempt++) {
      try {
        return await (this.settings.witness ? witnessed(exchange, attempt, send) : send());
      } catch (error) {
        const { retryInMs, abort } = exchange;
        if (retryInMs === undefined || attempt > retries || isInDoubt(exchange)) throw error;
        const waitMs = Math.max(retryInMs, backoff(attempt));
        if (monotonicNow() + waitMs >= deadline) throw error;
        await pause(waitMs, abort.signal);
        if (abort.signal.aborted) throw error;
        exchange.retryInMs = undefined;
      }
    }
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
