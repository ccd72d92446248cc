import { isHeaderWord } from "../core/http.ts";
import { LONGEST_TIMER_MS } from "../core/timers.ts";
import type { UpstashRedisOptions } from "./types.ts";
import { invalidRequest, UpstashRedisError } from "./upstash_redis_error.ts";

// These decide who we are and how replies are encoded, so only the client sets them.
const RESERVED_HEADERS = ["authorization", "upstash-encoding", "upstash-response-format"];

/** The client's options, checked and with their defaults. */
export interface Settings
  extends Pick<UpstashRedisOptions, "headerProvider" | "witness" | "fetch"> {
  url: string;
  host: string;
  token: string;
  authorization: string;
  headers: Record<string, string>;
  timeoutMs: number;
  retries: number;
  autoPipeline: boolean;
  telemetry: boolean;
}

/** Checks the options. No message quotes one, since a secret may be in the wrong place. */
export function toSettings(options: UpstashRedisOptions): Settings {
  const { token, authorization } = credentials(options?.auth);
  const url = restUrl(options.baseURL);
  const { timeout = 10, retries = 3, autoPipeline = true, headerProvider, witness, fetch } =
    options;
  if (typeof timeout !== "number" || !(timeout > 0)) {
    throw invalidRequest("timeout must be a positive number of seconds");
  }
  if (!Number.isSafeInteger(retries) || retries < 0) {
    throw invalidRequest("retries must be an integer, 0 or more");
  }
  if (typeof autoPipeline !== "boolean") throw invalidRequest("autoPipeline must be a boolean");
  const { telemetry = true } = options;
  if (typeof telemetry !== "boolean") throw invalidRequest("telemetry must be a boolean");
  for (const [name, hook] of Object.entries({ headerProvider, witness, fetch })) {
    if (hook !== undefined && typeof hook !== "function") {
      throw invalidRequest(`${name} must be a function`);
    }
  }
  return {
    url: url.origin + url.pathname.replace(/\/+$/, ""),
    host: url.host,
    token,
    authorization,
    headers: userHeaders(options.headers, "headers"),
    timeoutMs: toTimeoutMs(timeout),
    retries,
    autoPipeline,
    telemetry,
    headerProvider,
    witness,
    fetch,
  };
}

export function toTimeoutMs(seconds: number): number {
  return Math.min(seconds * 1000, LONGEST_TIMER_MS);
}

export function checkedSyncToken(token: string | undefined): string | undefined {
  if (token !== undefined && !isHeaderWord(token)) throw invalidRequest("Not a sync token");
  return token;
}

/** A user's headers by lower-case name, without those that the client reserves. */
export function userHeaders(init: HeadersInit | undefined, source: string): Record<string, string> {
  if (init === undefined) return {};
  let headers: Headers;
  try {
    headers = new Headers(init);
  } catch {
    // The platform's message quotes the value.
    throw invalidRequest(`${source} gave a name or value that is not valid in an HTTP header`);
  }
  for (const name of RESERVED_HEADERS) headers.delete(name);
  return Object.fromEntries(headers);
}

function credentials(auth: UpstashRedisOptions["auth"] | undefined) {
  const invalid = (message: string) => new UpstashRedisError("CONFIG_INVALID_TOKEN", message);
  if (auth?.type !== "BEARER") throw invalid('auth must be { type: "BEARER", token }');
  const token = typeof auth.token === "string" ? auth.token.trim() : "";
  if (!token) throw invalid("auth.token is missing: give the database's REST token");
  if (!isHeaderWord(token)) {
    throw invalid("auth.token holds a space, a line break or a character that is not ASCII");
  }
  const { prefix = "Bearer" } = auth;
  if (!isHeaderWord(prefix)) throw invalid('auth.prefix must be one word, such as "Bearer"');
  return { token, authorization: `${prefix} ${token}` };
}

function restUrl(baseURL: unknown): URL {
  const invalid = (problem: string) =>
    new UpstashRedisError(
      "CONFIG_INVALID_URL",
      `baseURL ${problem}: give the database's REST URL, such as https://NAME.upstash.io`,
    );
  if (!baseURL) throw invalid("is missing");
  const url = URL.parse(String(baseURL));
  if (!url) throw invalid("is not a URL");
  if (/^(redis|valkey)s?:$/.test(url.protocol)) {
    throw invalid(`is a ${url.protocol}// address, which is for TCP clients`);
  }
  if (url.protocol !== "https:" && url.protocol !== "http:") throw invalid("is not an HTTP URL");
  if (url.username || url.password) throw invalid("holds a user name or password");
  if (url.search || url.hash) throw invalid("has a query or fragment");
  return url;
}
