// The client's side of the first exchange, which tells it where the data path is.
import { isHeaderWord } from "../../../core/http.ts";
import { fromNetwork, headersWith, invalidResponse, post } from "./http.ts";

/** The versions of KV Connect that kvkit speaks, the best first. Watches came with 3. */
export const VERSIONS: number[] = [3, 2];
const MOST_REDIRECTS = 10;
/** Metadata is replaced this long before it expires, so that no request arrives too late. */
const MARGIN_MS = 30_000;

export interface Metadata {
  version: number;
  /** The data path's own token. */
  token: string;
  headers: Record<string, string>;
  strong: string;
  /** Removed once it has failed. */
  eventual?: string;
  /** Unix time in milliseconds. */
  renewAt: number;
}

/** Follows redirects by itself, because fetch would turn most into a GET without the token. */
export async function fetchMetadata(
  url: string,
  token: string,
  abort: AbortController,
): Promise<Metadata> {
  const headers = headersWith(token, "application/json");
  const body = JSON.stringify({ supportedVersions: VERSIONS.toReversed() });
  for (let redirects = 0; redirects <= MOST_REDIRECTS; redirects++) {
    const request = { url, token, headers, body };
    const response = await post(request, abort);
    const text = await fromNetwork(request, abort, response.text());
    if (response.ok) return parseMetadata(text, url);
    const next = httpUrl(response.headers.get("location"), url);
    if (!next) throw invalidResponse(url, "it redirects to no http(s) URL");
    if (url.startsWith("https:") && !next.startsWith("https:")) {
      throw invalidResponse(url, "it redirects to plain http, which would expose the token");
    }
    url = next;
  }
  throw invalidResponse(url, `it redirects more than ${MOST_REDIRECTS} times`);
}

function parseMetadata(text: string, url: string): Metadata {
  let reply;
  try {
    reply = { ...JSON.parse(text) };
  } catch {
    // The text is not quoted, since it may hold a token.
    throw invalidResponse(url, "its reply is not JSON, so it is no KV Connect server");
  }
  // The specification's example says `uuid` where its schema says `databaseId`.
  const { version, token, uuid, databaseId = uuid, endpoints, expiresAt } = reply;
  if (!VERSIONS.includes(version)) throw invalidResponse(url, "it does not speak version 2 or 3");
  const lifetime = Date.parse(expiresAt) - Date.now();
  const isWhole = [token, databaseId].every(isHeaderWord) && Array.isArray(endpoints);
  if (!isWhole || Number.isNaN(lifetime)) throw invalidResponse(url, "its metadata is incomplete");
  const [strong, eventual] = ["strong", "eventual"].map((level) => {
    const endpoint = (endpoints as Record<string, unknown>[]).find((e) => e?.consistency === level);
    return httpUrl(endpoint?.url, url)?.replace(/\/$/, "");
  });
  if (!strong) throw invalidResponse(url, "it names no http(s) endpoint with strong consistency");
  const headers = {
    ...headersWith(token, "application/x-protobuf"),
    "x-denokv-database-id": databaseId,
    "x-denokv-version": String(version),
  };
  const renewAt = Date.now() + lifetime - Math.min(MARGIN_MS, lifetime / 2);
  return { version, token, headers, strong, eventual, renewAt };
}

function httpUrl(text: unknown, base: string): string | undefined {
  const url = typeof text === "string" ? URL.parse(text, base) : null;
  if (url?.protocol === "http:" || url?.protocol === "https:") return url.href;
}
