import { openKv, Valkey } from "@scope/kvkit";
import { startValkey } from "@scope/kvkit/fixtures";
import { kvFace, redisFace } from "./faces.ts";
import { EVICTING, eviction, fromAnApp, PERSISTENT, restarts } from "./hazards.ts";
import { testLive } from "./test_live.ts";

const config = [...EVICTING, ...PERSISTENT];

testLive("Valkey", async (own) => {
  const server = own.use(await startValkey({ config }));
  return {
    store: redisFace(own.use(new Valkey(server.url))),
    hazards: {
      ...fromAnApp(redisFace(server.client)),
      eviction: eviction(server.client),
      restarts: restarts([server], 2),
    },
  };
});

testLive("Deno KV on Valkey", async (own) => {
  const server = own.use(await startValkey({ config }));
  return {
    store: kvFace(own.use(await openKv(own.use(new Valkey(server.url))))),
    hazards: {
      ...fromAnApp(kvFace(own.use(await openKv(server.client)))),
      eviction: eviction(server.client),
      restarts: restarts([server], 2),
    },
  };
});
