// Bulk work on real data, in temporary stores only. Run it with `deno task demo`, and add
// --ui to end in the page of `kvkit ui`.
import { startRemoteKv, startValkey, tempKv } from "@scope/kvkit/fixtures";
import {
  copy,
  count,
  multiDelete,
  multiSet,
  openKv,
  replaceLocalDataWithRemote,
  wipe,
} from "@scope/kvkit/kv";
import { main } from "../cli/main.ts";
import { clearProgress, formatCount, progressLine } from "../cli/output/terminal.ts";
import { ensureValkey } from "../scripts/ensure_valkey.ts";
import { cities } from "./cities.ts";

const SAMPLE = 50;

ensureValkey();

async function step(
  label: string,
  work: (onProgress: ReturnType<typeof progressLine>) => Promise<number>,
) {
  const start = performance.now();
  const keys = await work(progressLine(label));
  const seconds = (performance.now() - start) / 1000;
  clearProgress();
  console.log(
    `${label.padEnd(34)}${formatCount(keys).padStart(8)} keys in ${seconds.toFixed(2)} s` +
      `${formatCount(Math.round(keys / seconds)).padStart(10)}/s`,
  );
  return keys / seconds;
}

console.log(`${formatCount(cities.length)} cities from GeoNames (geonames.org, CC BY 4.0).`);
console.log("The remote is a KV Connect server on loopback that takes 20 ms a request.\n");
await using remote = await startRemoteKv([], { delay: 20 });
await using kv = await tempKv();
const france = { prefix: ["city", "FR"] };

const oneByOne = await step("kv.set, one by one (a sample)", async () => {
  for (const [key, city] of cities.slice(0, SAMPLE)) await remote.kv.set(key, city);
  return SAMPLE;
});
const inBulk = await step(
  "multiSet into the remote",
  async (onProgress) => (await multiSet(cities, { kv: remote.kv, onProgress })).count,
);
await step(
  "pull into a local file",
  async (onProgress) =>
    (await replaceLocalDataWithRemote(remote.url, undefined, { kv, onProgress })).count,
);
await step("count France", (onProgress) => count(france, { kv, onProgress }));

await using valkey = await startValkey();
using onValkey = await openKv(valkey.client);
await step(
  "move the file onto Valkey",
  async (onProgress) => (await copy(kv, onValkey, { onProgress })).count,
);
await step(
  "kv.list France on Valkey",
  async () => (await Array.fromAsync(onValkey.list(france))).length,
);
await step(
  "delete France",
  async (onProgress) => (await multiDelete(france, { kv, onProgress })).count,
);
await step("wipe the local file", async (onProgress) => (await wipe({ kv, onProgress })).count);
await step(
  "wipe the remote",
  async (onProgress) => (await wipe({ kv: remote.kv, onProgress })).count,
);

console.log(
  `\nOne by one, the load would take ${Math.round(cities.length / oneByOne / 60)} minutes: ` +
    `multiSet is ${formatCount(Math.round(inBulk / oneByOne))} times as fast.`,
);

if (Deno.args.includes("--ui")) {
  for (const [index, country] of ["FR", "JP", "BR"].entries()) {
    await onValkey.enqueue({ kind: "refresh", country }, { delay: (index + 1) * 3_600_000 });
  }
  console.log();
  Deno.exitCode = await main(["ui", `kv+${valkey.url}`, "--write"]);
}
