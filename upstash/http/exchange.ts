import { isHeaderWord, NEVER_CONNECTED, redacted, singleUseBody } from "../../core/http.ts";
import { type Settings, userHeaders } from "../settings.ts";
import {
  invalidRequest,
  serverError,
  UpstashRedisError,
  type UpstashRedisErrorCode,
} from "../upstash_redis_error.ts";
import { refusesReply, replyTooLarge } from "./limits.ts";
import { parseError } from "./parse_reply.ts";
import type { RestRequest } from "./rest_request.ts";
import { operationName, untraced } from "../../core/telemetry/otel.ts";

/** The state of one request over its attempts. The code that handles a failure updates it. */
export interface Exchange {
  readonly settings: Settings;
  readonly request: RestRequest;
  readonly abort: AbortController;
  /** Whether the latest attempt may have reached the database. */
  mayHaveRun: boolean;
  /** The least wait before another attempt, or undefined if repeating would not help. */
  retryInMs: number | undefined;
}

/** Whether a write may have been applied. */
export function isInDoubt({ mayHaveRun, request }: Exchange): boolean {
  return mayHaveRun && !request.readOnly;
}

// The functions below make an error of a failed attempt, and note in its exchange whether it may
// have run and may be repeated.

const LONGEST_QUOTE = 200;
const FORBIDDEN_BY_RUNTIME = /Requires net access to |Requests to port \d+ are blocked/;

/** The error for whatever `fetch` or a reply's body threw during an attempt. */
export function attemptFailure(exchange: Exchange, thrown: unknown): UpstashRedisError {
  if (thrown instanceof UpstashRedisError) return thrown;
  const forbidden = FORBIDDEN_BY_RUNTIME.test(reasons(thrown));
  if (forbidden || reasons(thrown).includes(NEVER_CONNECTED)) exchange.mayHaveRun = false;
  if (!forbidden) exchange.retryInMs = 0;
  return networkError(exchange.settings, thrown);
}

export function networkError(settings: Settings, thrown: unknown): UpstashRedisError {
  // Only text is kept: the error of a custom fetch may hold the request, and so the token.
  const reason = redact(settings, reasons(thrown));
  return new UpstashRedisError("NETWORK", `Request to ${settings.host} failed: ${reason}`);
}

/** The error for a successful status whose body is not what was asked for. */
export function bodyFailure(exchange: Exchange, status: number, text: string): UpstashRedisError {
  const { settings, request: { count, body } } = exchange;
  const message = parseError(text);
  if (message !== undefined) return serverRefusal(exchange, redact(settings, message), status);
  exchange.retryInMs = 0;
  const results = count === undefined ? "a result" : `an array of ${count} results`;
  const expected = body === undefined ? "an event stream" : results;
  // The body is not quoted: it may hold stored values.
  return new UpstashRedisError(
    "INVALID_RESPONSE",
    `The reply from ${settings.host} is not ${expected}`,
    { status },
  );
}

/** The error for a status other than success. */
export async function statusFailure(
  exchange: Exchange,
  response: Response,
): Promise<UpstashRedisError> {
  const { settings } = exchange;
  const { status, headers } = response;
  // A gateway can fail or give up after it has passed the request on.
  const inDoubt = status >= 500 || status === 408 || status === 303;
  exchange.mayHaveRun = inDoubt;
  if (status >= 500 || status === 408 || status === 429) {
    exchange.retryInMs = retryAfterMs(headers.get("retry-after"));
  }
  const text = await response.text().catch(() => "");
  const message = parseError(text);
  const said = redact(settings, message ?? (/^\s*[<[{]/.test(text) ? "" : text)).trim();
  const error = (code: UpstashRedisErrorCode, note = said.slice(0, LONGEST_QUOTE)) =>
    new UpstashRedisError(
      code,
      `HTTP ${status} from ${settings.host}${note && ": "}${note.replace(/\p{Cc}+/gu, " ")}`,
      { status },
    );
  if (status < 400) return error("INVALID_RESPONSE", "a redirect, which is never followed");
  if (status === 401 || status === 403) return error("UNAUTHORIZED");
  if (status === 429) return error("RATE_LIMITED");
  if (message !== undefined && !inDoubt) return serverRefusal(exchange, said, status);
  if (status === 413) return error("COMMAND_FAILED", "the request is too large");
  // Without Upstash's own { error }, a 400 does not show that nothing ran.
  if (status === 400) exchange.mayHaveRun = true;
  return error("INVALID_RESPONSE");
}

export function redact({ token }: Settings, text: string): string {
  return redacted(text, token);
}

/** The error for an `{ error }` that answers the whole request. */
function serverRefusal(exchange: Exchange, message: string, status: number): UpstashRedisError {
  exchange.mayHaveRun = refusesReply(message, exchange.request);
  return exchange.mayHaveRun ? replyTooLarge(message, status) : serverError(message, status);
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

const SYNC_TOKEN = "upstash-sync-token";

/** Makes a result of a response whose status is a success. */
export type ReadResponse<Result> = (exchange: Exchange, response: Response) => Promise<Result>;

export async function post<Result>(
  exchange: Exchange,
  session: { syncToken: string | undefined },
  read: ReadResponse<Result>,
): Promise<Result> {
  const { request, settings, abort: { signal } } = exchange;
  const { url, authorization, headerProvider, fetch = globalThis.fetch } = settings;
  const headers = { ...settings.headers };
  if (headerProvider) Object.assign(headers, await providedHeaders(headerProvider));
  const sentToken = session.syncToken;
  headers.authorization = authorization;
  if (request.body === undefined) headers.accept = "text/event-stream";
  else if (typeof request.body === "string") headers["content-type"] = "application/json";
  else headers["content-type"] = "application/octet-stream";
  if (request.bytes) headers["upstash-encoding"] = "base64";
  if (sentToken !== undefined) headers[SYNC_TOKEN] = sentToken;

  try {
    signal.throwIfAborted();
    exchange.mayHaveRun = true;
    const response = await untraced(() =>
      fetch(url + request.path, {
        method: "POST",
        headers,
        ...request.readOnly ? { body: request.body } : singleUseBody(request.body!),
        redirect: "manual",
        signal,
      })
    );
    // A slow read must not bring back a token from before a write that finished meanwhile.
    if (!request.readOnly || session.syncToken === sentToken) {
      const token = response.headers.get(SYNC_TOKEN);
      if (isHeaderWord(token)) session.syncToken = token;
    }
    if (!response.ok) throw await statusFailure(exchange, response);
    return await read(exchange, response);
  } catch (error) {
    throw attemptFailure(exchange, error);
  }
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

/** Makes attempt number `attempt` inside the user's `witness`, which learns no key or value. */
export async function witnessed<Result>(
  exchange: Exchange,
  attempt: number,
  post: () => Promise<Result>,
): Promise<Result> {
  const { request, settings } = exchange;
  const operation = operationName(request.operation);
  const attributes = {
    "db.system.name": "redis",
    "db.operation.name": operation,
    "db.operation.batch.size": request.count ?? 1,
    "server.address": settings.host,
    "http.request.resend_count": attempt - 1,
  };
  // Whatever the witness does, the request goes once and its own outcome is what counts.
  let outcome: Promise<Result> | undefined;
  const send = () => outcome ??= post();
  try {
    await settings.witness!({ name: `upstash.${operation}`, attributes }, async () => {
      await send().catch(({ code, status }: UpstashRedisError) => {
        const outcomeUnknown = isInDoubt(exchange);
        throw new UpstashRedisError(code, `${operation}: ${code}`, { status, outcomeUnknown });
      });
    });
  } catch (cause) {
    outcome ??= Promise.reject(invalidRequest("witness threw before sending", { cause }));
  }
  return await send();
}
