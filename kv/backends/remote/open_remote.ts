import { isHeaderWord } from "../../../core/http.ts";
import { unlessAborted } from "../../../core/unless_aborted.ts";
import { freeBuffers, liveSnapshot, type StoreReader } from "../../database/reader.ts";
import { withReader } from "../reader_of.ts";
import { backendReader } from "../../database/backend_reader.ts";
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
  const reader: StoreReader = {
    // Bulk calls send a commit again after a 5xx, and a proxy may do so too.
    ...backendReader({ read: (ranges) => backend.readAlone(ranges) }, { commitsOnce: false }),
    losesReplies: true,
    release: freeBuffers,
    snapshot: () => liveSnapshot(reader),
  };
  return withReader(new EngineKv(backend, settings), reader);
}
