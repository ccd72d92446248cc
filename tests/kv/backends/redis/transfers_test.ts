// Transfers from several processes keep their total, and each applies as often as it was reported.
import assert from "node:assert/strict";
import { startUpstash, startValkey, startValkeyCluster } from "@scope/kvkit/fixtures";
import { drop, onlyOnce, startFaultProxy } from "../../../support/fault_proxy.ts";
import { Resharder } from "../../../support/resharding.ts";
import { until } from "../../../support/valkey.ts";
import { bank } from "./bank.ts";

async function sixRounds(
  addresses: Parameters<typeof bank>[0],
  disturb: (round: number) => unknown,
) {
  const report = await bank(addresses, async (advance) => {
    for (let round = 0; round < 6; round++) {
      await disturb(round);
      await advance();
    }
  });
  assert.deepEqual(report, { unknown: 0, errors: [] });
}

Deno.test("through cut connections and restarts of a persistent server", async () => {
  await using server = await startValkey({ persistent: true });
  await using proxy = await startFaultProxy(server.port);
  await sixRounds({ tellers: `valkey://127.0.0.1:${proxy.port}`, auditor: server.url }, (round) => {
    proxy.replies = onlyOnce(drop, (chunk) => / \d{16}/.test(`${chunk}`));
    return round % 2 ? server.restart() : proxy.dropAll();
  });
});

Deno.test("through slot migration", async () => {
  await using cluster = await startValkeyCluster();
  await using resharder = await Resharder.of(cluster);
  const slot = await cluster.client.cluster("KEYSLOT", "{default}");
  await sixRounds({ tellers: cluster.servers[0].url }, async (round) => {
    if (round % 2) return await resharder.move([slot]);
    const { admin } = resharder.ownerOf(slot);
    await admin.config("RESETSTAT");
    const { finish } = await resharder.halfMove(slot);
    await until(async () => (await admin.info("errorstats")).includes("TRYAGAIN"));
    await finish();
  });
});

Deno.test("through lost replies of Upstash", async () => {
  await using upstash = await startUpstash();
  const tellers = upstash.url.replace("http://", `upstash://:${upstash.token}@`);
  await sixRounds({ tellers }, () => {
    upstash.fault = ({ number }) => number % 11 === 0 ? "lose-reply" : undefined;
  });
});
