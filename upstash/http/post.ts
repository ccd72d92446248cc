// One attempt at a request: its headers, its body and the sync token.
import { isHeaderWord, singleUseBody } from "../../core/http.ts";
import { operationName, untraced } from "../../core/telemetry/otel.ts";
import { type Settings, userHeaders } from "../settings.ts";
import { invalidRequest, UpstashRedisError } from "../upstash_redis_error.ts";
import { attemptFailure, type Exchange, isInDoubt, statusFailure } from "./exchange.ts";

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
