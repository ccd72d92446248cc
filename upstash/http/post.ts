// One attempt at a request: its headers, its body and the sync token.
import { isHeaderWord, singleUseBody } from "../../core/http.ts";
import { untraced } from "../../core/telemetry/otel.ts";
import { type Settings, userHeaders } from "../settings.ts";
import { invalidRequest } from "../upstash_redis_error.ts";
import type { Exchange } from "./exchange.ts";
import { attemptFailure, statusFailure } from "./failures.ts";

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
