import type { KvOperation } from "./options.ts";

/** `Deno.openKv` takes anything that does not start with a lower-case scheme for a file name. */
export function connectUrl(remote: unknown): string {
  const url = typeof remote === "string" || remote instanceof URL ? URL.parse(remote) : null;
  if (url?.protocol === "http:" || url?.protocol === "https:") return url.href;
  throw new TypeError("The remote must be an http(s) URL or an open Deno.Kv");
}

/** Opens a remote store under the timeout and signal of `operation`. */
export async function connect(url: string, operation: KvOperation): Promise<Deno.Kv> {
  const opening = Deno.openKv(url);
  try {
    return await operation.request(() => opening);
  } catch (error) {
    opening.then((late) => late.close(), () => {});
    throw error;
  }
}
