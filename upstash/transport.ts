import { backoff } from "../core/backoff.ts";
import { operationName } from "./encode_command.ts";
import { parseError, parseReply } from "./parse_reply.ts";
import { pause } from "../core/pause.ts";
import { isHeaderWord, type Settings, userHeaders } from "./settings.ts";
import type { CommandResult } from "./types.ts";
import {
  invalidRequest,
  restate,
  serverError,
  UpstashRedisError,
  type UpstashRedisErrorCode,
} from "./upstash_redis_error.ts";

/** The documented limit of a request's body is "10MB"; this is its smaller reading. */
export const MAX_REQUEST_BYTES = 10_000_000;

const SYNC_TOKEN = "upstash-sync-token";
const LONGEST_QUOTE = 200;
// Shorter text is no credential, and masking it would garble ordinary words.
const SHORTEST_SECRET = 6;
// Deno tells a failure to resolve, connect or shake hands from a later one only in its message.
const NEVER_CONNECTED = "client error (Connect)";
const FORBIDDEN_BY_RUNTIME = /Requires net access to |Requests to port \d+ are blocked/;

const utf8 = new TextEncoder();

/** One request to the REST API. */
export interface RestRequest {
  /** The command's name, or PIPELINE, MULTI or SUBSCRIBE. */
  operation: string;
  path: string;
  body?: string | Uint8Array<ArrayBuffer>;
  /** How many results the reply's array must hold. A lone command has none. */
  count?: number;
  /** Whether sending it twice does no harm. */
  readOnly: boolean;
  /** Asks for the strings of the reply as exact bytes. */
  bytes?: boolean;
}

/** The state that the attempts of one request share. */
interface Exchange<Result> {
  request: RestRequest;
  read(response: Response, exchange: Exchange<Result>): Promise<Result>;
  abort: AbortController;
  /** Whether the latest attempt may have reached the database. */
  mayHaveRun: boolean;
  /** The least wait before another attempt, or undefined if repeating would not help. */
  retryInMs: number | undefined;
}

/** Sends requests: authorization, the sync token, the timeout, and the retries that are safe. */
export class Transport {
  readonly #settings: Settings;
  syncToken: string | undefined;

  constructor(settings: Settings) {
    this.#settings = settings;
  }

  /** Sends `request` at once, and gives a result for each of its commands. */
  send(request: RestRequest, retries?: number): Promise<CommandResult<unknown>[]> {
    return this.#exchange(request, this.#readResults, new AbortController(), retries);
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
    return this.#exchange(request, async (response, exchange) => {
      const { body, headers, status } = response;
      if (body && headers.get("content-type")?.startsWith("text/event-stream")) {
        return await begin(body);
      }
      throw this.#unusable(exchange, status, await response.text());
    }, abort);
  }

  /** The NETWORK error for whatever `fetch` or a reply's body threw. */
  networkError(thrown: unknown): UpstashRedisError {
    // Only text is kept: the error of a custom fetch may hold the request, and so the token.
    const reason = this.#redact(reasons(thrown));
    return new UpstashRedisError("NETWORK", `Request to ${this.#settings.host} failed: ${reason}`);
  }

  #exchange<Result>(
    request: RestRequest,
    read: Exchange<Result>["read"],
    abort: AbortController,
    retries = this.#settings.retries,
  ): Promise<Result> {
    const { timeoutMs, host } = this.#settings;
    const exchange = { request, read, abort, mayHaveRun: false, retryInMs: undefined };
    // The timer rejects by itself, so a hook or fetch that ignores the signal cannot hang the call.
    return new Promise((resolve, reject) => {
      const fail = (error: UpstashRedisError) => {
        clearTimeout(timer);
        const unknown = exchange.mayHaveRun && !request.readOnly;
        reject(unknown ? restate(error, true) : error);
      };
      const timer = setTimeout(() => {
        fail(
          new UpstashRedisError("TIMEOUT", `No full reply from ${host} in ${timeoutMs / 1000} s`),
        );
        abort.abort();
      }, timeoutMs);
      this.#retry(exchange, retries).then((result) => {
        clearTimeout(timer);
        resolve(result);
      }, fail);
    });
  }

  async #retry<Result>(exchange: Exchange<Result>, retries: number): Promise<Result> {
    const deadline = performance.now() + this.#settings.timeoutMs;
    for (let attempt = 1;; attempt++) {
      try {
        return await (this.#settings.witness
          ? this.#witnessed(exchange, attempt)
          : this.#attempt(exchange));
      } catch (error) {
        const { retryInMs, mayHaveRun, request, abort } = exchange;
        if (retryInMs === undefined || attempt > retries) throw error;
        if (mayHaveRun && !request.readOnly) throw error;
        const waitMs = Math.max(retryInMs, backoff(attempt));
        if (performance.now() + waitMs >= deadline) throw error;
        await pause(waitMs, abort.signal);
        if (abort.signal.aborted) throw error;
        exchange.retryInMs = undefined;
      }
    }
  }

  async #witnessed<Result>(exchange: Exchange<Result>, attempt: number): Promise<Result> {
    const operation = operationName(exchange.request.operation);
    const attributes = {
      "db.system.name": "redis",
      "db.operation.name": operation,
      "db.operation.batch.size": exchange.request.count ?? 1,
      "server.address": this.#settings.host,
      "http.request.resend_count": attempt - 1,
    };
    // Whatever the witness does, the request goes once and its own outcome is what counts.
    let outcome: Promise<Result> | undefined;
    const send = () => outcome ??= this.#attempt(exchange);
    try {
      await this.#settings.witness!({ name: `upstash.${operation}`, attributes }, async () => {
        await send().catch(({ code, status }: UpstashRedisError) => {
          const outcomeUnknown = exchange.mayHaveRun && !exchange.request.readOnly;
          throw new UpstashRedisError(code, `${operation}: ${code}`, { status, outcomeUnknown });
        });
      });
    } catch (cause) {
      outcome ??= Promise.reject(invalidRequest("witness threw before sending", { cause }));
    }
    return await send();
  }

  async #attempt<Result>(exchange: Exchange<Result>): Promise<Result> {
    const { request, abort: { signal } } = exchange;
    const { url, authorization, headerProvider, fetch = globalThis.fetch } = this.#settings;
    const headers = { ...this.#settings.headers };
    if (headerProvider) Object.assign(headers, await providedHeaders(headerProvider));
    const sentToken = this.syncToken;
    headers.authorization = authorization;
    if (request.body === undefined) headers.accept = "text/event-stream";
    else if (typeof request.body === "string") headers["content-type"] = "application/json";
    else headers["content-type"] = "application/octet-stream";
    if (request.bytes) headers["upstash-encoding"] = "base64";
    if (sentToken !== undefined) headers[SYNC_TOKEN] = sentToken;

    try {
      signal.throwIfAborted();
      exchange.mayHaveRun = true;
      const response = await fetch(url + request.path, {
        method: "POST",
        headers,
        body: request.readOnly ? request.body : unrepeatable(request.body!),
        redirect: "manual",
        signal,
      });
      // A slow read must not bring back a token from before a write that finished meanwhile.
      if (!request.readOnly || this.syncToken === sentToken) {
        const token = response.headers.get(SYNC_TOKEN);
        if (isHeaderWord(token)) this.syncToken = token;
      }
      if (!response.ok) throw await this.#refusal(response, exchange);
      return await exchange.read(response, exchange);
    } catch (error) {
      if (error instanceof UpstashRedisError) throw error;
      const forbidden = FORBIDDEN_BY_RUNTIME.test(reasons(error));
      if (forbidden || reasons(error).includes(NEVER_CONNECTED)) exchange.mayHaveRun = false;
      if (!forbidden) exchange.retryInMs = 0;
      throw this.networkError(error);
    }
  }

  readonly #readResults = async (
    response: Response,
    exchange: Exchange<CommandResult<unknown>[]>,
  ): Promise<CommandResult<unknown>[]> => {
    const { count, bytes = false } = exchange.request;
    const text = await response.text();
    const results = parseReply(text, count, bytes);
    if (!results || (count === undefined && results[0].error !== undefined)) {
      throw this.#unusable(exchange, response.status, text);
    }
    for (const entry of results) {
      if (entry.error !== undefined) entry.error = this.#redact(entry.error);
    }
    return results;
  };

  /** The error for a successful status whose body is not what was asked for. */
  #unusable(exchange: Exchange<unknown>, status: number, text: string): UpstashRedisError {
    const message = parseError(text);
    if (message !== undefined) {
      exchange.mayHaveRun = false;
      return serverError(this.#redact(message), status);
    }
    exchange.retryInMs = 0;
    const { count, body } = exchange.request;
    const results = count === undefined ? "a result" : `an array of ${count} results`;
    const expected = body === undefined ? "an event stream" : results;
    // The body is not quoted: it may hold stored values.
    return new UpstashRedisError(
      "INVALID_RESPONSE",
      `The reply from ${this.#settings.host} is not ${expected}`,
      { status },
    );
  }

  /** The error for a status other than success. */
  async #refusal(response: Response, exchange: Exchange<unknown>): Promise<UpstashRedisError> {
    const { status, headers } = response;
    // A gateway can fail or give up after it has passed the request on.
    const inDoubt = status >= 500 || status === 408 || status === 303;
    exchange.mayHaveRun = inDoubt;
    if (status >= 500 || status === 408 || status === 429) {
      exchange.retryInMs = retryAfterMs(headers.get("retry-after"));
    }
    const text = await response.text().catch(() => "");
    const message = parseError(text);
    const said = this.#redact(message ?? (/^\s*[<[{]/.test(text) ? "" : text)).trim();
    const error = (code: UpstashRedisErrorCode, note = said.slice(0, LONGEST_QUOTE)) =>
      new UpstashRedisError(
        code,
        `HTTP ${status} from ${this.#settings.host}${note && ": "}${
          note.replace(/\p{Cc}+/gu, " ")
        }`,
        { status },
      );
    if (status < 400) return error("INVALID_RESPONSE", "a redirect, which is never followed");
    if (status === 401 || status === 403) return error("UNAUTHORIZED");
    if (status === 429) return error("RATE_LIMITED");
    if (message !== undefined && !inDoubt) return serverError(said, status);
    if (status === 413) return error("COMMAND_FAILED", "the request is too large");
    // Without Upstash's own { error }, a 400 does not show that nothing ran.
    if (status === 400) exchange.mayHaveRun = true;
    return error("INVALID_RESPONSE");
  }

  #redact(text: string): string {
    const { token } = this.#settings;
    return token.length < SHORTEST_SECRET ? text : text.replaceAll(token, "[token]");
  }
}

/**
 * When a reused connection closes before the reply, Deno's fetch sends a string or byte body again
 * by itself, though the server may have run it. A stream can go only once.
 */
function unrepeatable(body: string | Uint8Array): ReadableStream<Uint8Array> {
  const stream = new ReadableStream({
    start(controller) {
      controller.enqueue(typeof body === "string" ? utf8.encode(body) : body);
      controller.close();
    },
  });
  // A custom fetch can then read any JSON body with String(init.body).
  stream.toString = () => String(body);
  return stream;
}

async function providedHeaders(
  provider: NonNullable<Settings["headerProvider"]>,
): Promise<Record<string, string>> {
  let provided: HeadersInit | undefined;
  try {
    provided = await provider();
  } catch (cause) {
    throw invalidRequest("headerProvider threw, so nothing was sent", { cause });
  }
  return userHeaders(provided, "headerProvider");
}

function reasons(thrown: unknown): string {
  if (!(thrown instanceof Error)) return String(thrown);
  return thrown.cause instanceof Error
    ? `${thrown.message}: ${thrown.cause.message}`
    : thrown.message;
}

/** Retry-After is a number of seconds or a date. */
function retryAfterMs(header: string | null): number {
  if (!header) return 0;
  const seconds = Number(header);
  return (Number.isNaN(seconds) ? Date.parse(header) - Date.now() : seconds * 1000) || 0;
}
