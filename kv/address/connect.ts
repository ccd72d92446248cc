import type { KvOperation } from "../bulk/options.ts";
import { settingsOf } from "../database/settings.ts";

export function connectUrl(remote: unknown): string {
  const url = typeof remote === "string" || remote instanceof URL ? URL.parse(remote) : null;
  if (url?.protocol !== "http:" && url?.protocol !== "https:") {
    throw new TypeError("The remote must be an http(s) URL or an open Deno.Kv");
  }
  if (url.hostname.endsWith(".upstash.io")) {
    throw new TypeError(`Upstash does not speak KV Connect. Its address is upstash://${url.host}`);
  }
  if (url.hash) throw new TypeError("A KV Connect URL holds one database, and takes no #NAME");
  return url.href;
}

/** Opens a remote store under the timeout and signal of `operation`. */
export async function connect(
  url: string,
  operation: KvOperation,
  token?: string,
): Promise<Deno.Kv> {
  const { openRemote } = await import("../backends/remote/open_remote.ts");
  return await operation.request(() => openRemote(url, settingsOf({ token }), operation.stopped));
}
