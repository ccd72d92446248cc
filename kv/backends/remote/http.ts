// One HTTP request to a KV Connect server, and what its failure says about sending it again.
import { NEVER_CONNECTED, redacted, singleUseBody } from "../../../core/http.ts";
import { untraced } from "../../../core/telemetry/otel.ts";
import { startTimer, stopTimer } from "../../../core/timers.ts";
import { WRONG_TYPE } from "../../database/arithmetic.ts";
import { TransientError } from "../../database/errors.ts";
import { KvStoreError } from "../../database/kv_store_error.ts";
import { Disabled } from "./replies.ts";

/** A server that is silent for this long counts as unreachable. */
const SILENCE_MS = 60_000;
/** In seconds. A 4xx that names a longer wait, as for a quota, is not tried again. */
const LONGEST_RETRY_AFTER = 1;
/** The protocol asks for the library and its version. A test holds it equal to deno.json. */
const USER_AGENT = "kvkit/0.4.0";
const LONGEST_QUOTE = 300;
const BLOCKED_PORT = /Requests to port \d+ are blocked/;
/** The statuses with which a gateway says that it has stopped waiting. The last is Cloudflare's. */
const GATEWAY_TIMEOUTS = [408, 504, 524];

export interface Post {
  url: string;
  token: string;
  headers: Record<string, string>;
  body: string | Uint8Array;
  /** Whether it must reach the server at most once. */
  once?: boolean;
}

/** Gives the response if it is a 200 or a redirect. */
export async function post(request: Post, abort: AbortController): Promise<Response> {
  const { url, headers, body, once } = request;
  if (abort.signal.aborted) throw new TransientError(`${failedToCall(url)}: not sent`, "no");
  const response = await fromNetwork(
    request,
    abort,
    untraced(() =>
      fetch(url, {
        method: "POST",
        headers,
        ...once ? singleUseBody(body) : { body: body as BodyInit },
        redirect: "manual",
        signal: abort.signal,
      })
    ),
  );
  const { status } = response;
  if (status === 200 || (status >= 300 && status < 400)) return response;
  const said = await fromNetwork(request, abort, response.text()).catch(() => "");
  // A program gets the same error as from any other store.
  if (status === 400 && WRONG_TYPE.test(said)) throw new TypeError(quote(said, request.token));
  // The message is worded as Deno's, because programs match on it.
  const message = `${failedToCall(url)} (status=${status} ${response.statusText}): ` +
    quote(said, request.token);
  if (GATEWAY_TIMEOUTS.includes(status)) throw new TransientError(message, "later");
  if (status < 400 || status >= 500) throw new TransientError(message, "maybe");
  if (Number(response.headers.get("retry-after") ?? NaN) <= LONGEST_RETRY_AFTER) {
    throw new TransientError(message, "no");
  }
  throw new KvStoreError(status === 401 || status === 403 ? "UNAUTHORIZED" : "REFUSED", message);
}

/** Like `post`, on the data path, where a redirect is not allowed. */
export async function callData(request: Post, abort: AbortController): Promise<Response> {
  const response = await post(request, abort);
  if (response.ok) return response;
  await response.body?.cancel();
  throw invalidResponse(request.url, `it redirects (status=${response.status})`);
}

/** What `parse` makes of a reply, with the URL in any error. */
export function parseReply<Result>(url: string, parse: () => Result): Result {
  try {
    return parse();
  } catch (error) {
    const { message } = error as Error;
    if (!(error instanceof Disabled)) throw invalidResponse(url, message);
    throw new TransientError(`${failedToCall(url)}: ${message}`, "no");
  }
}

export function invalidResponse(url: string, reason: string): KvStoreError {
  return new KvStoreError("INVALID_RESPONSE", `${failedToCall(url)}: ${reason}`);
}

/** Waits for a step of a request, and aborts the request if that takes over `ms`. */
export async function fromNetwork<Result>(
  { url, token }: Post,
  abort: AbortController,
  step: Promise<Result>,
  ms: number = SILENCE_MS,
): Promise<Result> {
  const timer = startTimer(() => abort.abort(new Error(`no answer for ${ms / 1000} s`)), ms);
  try {
    return await step;
  } catch (error) {
    if (error instanceof Deno.errors.NotCapable) throw error;
    const { message, cause } = error as Error;
    const reason = cause instanceof Error ? cause.message : String(message);
    const text = `${failedToCall(url)}: ${quote(reason.replace(/ for url \(.*?\)/, ""), token)}`;
    if (BLOCKED_PORT.test(reason)) throw new KvStoreError("REFUSED", text);
    const ran = reason.includes(NEVER_CONNECTED) ? "no" : abort.signal.aborted ? "later" : "maybe";
    throw new TransientError(text, ran);
  } finally {
    stopTimer(timer);
  }
}

export function headersWith(token: string, contentType: string): Record<string, string> {
  return {
    authorization: `Bearer ${token}`,
    "content-type": contentType,
    "user-agent": USER_AGENT,
  };
}

/** Leaves out the query, which may hold a secret. */
function failedToCall(url: string): string {
  return `KV Connect failed to call '${url.split("?")[0]}'`;
}

/** A proxy's error page says nothing that its status does not. */
function quote(text: string, token: string): string {
  if (/^\s*</.test(text)) return "";
  return redacted(text, token).slice(0, LONGEST_QUOTE).replace(/\p{Cc}+/gu, " ").trim();
}
