import { openKv } from "@scope/kvkit";
import { startUpstash, type UpstashFault } from "@scope/kvkit/fixtures";
import { kvFace, redisFace } from "./faces.ts";
import { EVICTING, eviction, fromAnApp, outages } from "./hazards.ts";
import { testLive } from "./test_live.ts";

const FAULTS: UpstashFault[] = [{ status: 503, message: "restarting" }, "lose-reply"];

testLive("Upstash", async (own) => {
  const upstash = own.use(await startUpstash());
  return {
    store: redisFace(upstash.client),
    hazards: {
      ...fromAnApp(redisFace(upstash.client)),
      outages: outages(upstash, FAULTS),
    },
  };
});

testLive("Upstash that evicts", async (own) => {
  const { client } = own.use(await startUpstash({ config: EVICTING }));
  return { store: redisFace(client), hazards: { eviction: eviction(client) } };
});

testLive("Deno KV on Upstash", async (own) => {
  const upstash = own.use(await startUpstash());
  return {
    store: kvFace(own.use(await openKv(upstash.client))),
    hazards: { outages: outages(upstash, FAULTS) },
  };
});
