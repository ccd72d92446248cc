import { isHeaderWord } from "../../../core/http.ts";
import { unlessAborted } from "../../../core/promises.ts";
import { EngineKv } from "../../database/engine_kv.ts";
import type { Settings } from "../../database/settings.ts";
import { ConnectBackend } from "./connect_backend.ts";

/** Opens the database at an http(s) URL. `signal` ends the wait for the server's first answer. */
export async function openRemote(
  url: string,
  settings: Settings,
  signal?: AbortSignal,
): Promise<Deno.Kv> {
  const { username, password } = new URL(url);
  if (username || password) {
    throw new TypeError("A KV Connect URL takes no user or password: pass a token");
  }
  const token = settings.token ?? Deno.env.get("DENO_KV_ACCESS_TOKEN")?.trim();
  if (!token) throw new TypeError("A remote needs a token: pass one, or set DENO_KV_ACCESS_TOKEN");
  if (!isHeaderWord(token)) {
    throw new TypeError("DENO_KV_ACCESS_TOKEN must be ASCII text without spaces");
  }
  const backend = new ConnectBackend(url, token, settings);
  try {
    await unlessAborted(backend.session.open(), signal);
  } catch (error) {
    await backend.session.close(0);
    throw error;
  }
  return new EngineKv(backend, settings);
}
