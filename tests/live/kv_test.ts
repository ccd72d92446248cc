import { openKv } from "@scope/kvkit";
import { startRemoteKv, tempKv } from "@scope/kvkit/fixtures";
import { kvFace } from "./faces.ts";
import { fromAnApp, outages } from "./hazards.ts";
import { testLive } from "./test_live.ts";

testLive("KV file", async (own) => {
  const kv = own.use(await tempKv());
  return { store: kvFace(kv), hazards: fromAnApp(kvFace(own.use(await openKv(kv.path)))) };
});

testLive("remote KV", async (own) => {
  const remote = own.use(await startRemoteKv());
  return {
    store: kvFace(remote.kv, { revealsExpiry: false }),
    hazards: {
      ...fromAnApp(kvFace(own.use(await openKv(remote.url)))),
      outages: outages(remote, [{ status: 503, message: "restarting" }]),
    },
  };
});
