import { openKv, Valkey } from "@scope/kvkit";
import { startValkey } from "@scope/kvkit/fixtures";
import { kvFace, redisFace } from "./faces.ts";
import { EVICTING, eviction, fromAnApp, PERSISTENT, restarts } from "./hazards.ts";
import type { LiveStore } from "./live_store.ts";
import { testLive } from "./test_live.ts";

const FACES: Record<string, (client: Valkey, own: AsyncDisposableStack) => Promise<LiveStore>> = {
  Valkey: (client) => Promise.resolve(redisFace(client)),
  "Deno KV on Valkey": async (client, own) => kvFace(own.use(await openKv(client))),
};

for (const [name, faceOf] of Object.entries(FACES)) {
  testLive(name, async (own) => {
    const server = own.use(await startValkey({ config: PERSISTENT }));
    return {
      store: await faceOf(own.use(new Valkey(server.url)), own),
      hazards: { ...fromAnApp(await faceOf(server.client, own)), restarts: restarts([server], 2) },
    };
  });

  testLive(`${name} that evicts`, async (own) => {
    const server = own.use(await startValkey({ config: EVICTING }));
    return {
      store: await faceOf(own.use(new Valkey(server.url)), own),
      hazards: { eviction: eviction(server.client) },
    };
  });
}
