// Peak resident memory and time of each function. Every step is a process of its own, on stores
// that the steps before it left.
import process from "node:process";
import * as kit from "@scope/kvkit";
import { startValkey } from "@scope/kvkit/fixtures";
import { deno } from "../scripts/run.ts";
import { type Entry, entry, openRemoteKv } from "./workload.ts";

const LIMIT_MB = 400;
const ALL = { prefix: [] };
const LOADS: Record<string, [length: number, entry: (id: number) => Entry]> = {
  "100,000 small": [100_000, entry],
  "1,000,000 small": [1_000_000, entry],
  "20,000 × 60 KB": [20_000, (id) => [["blob", id], `${id}`.padEnd(60_000, "x")]],
};

interface Places {
  load: string;
  folder: string;
  remoteUrl: string;
  valkeyUrl: string;
}

function* generate({ load }: Places): Generator<Entry> {
  const [length, make] = LOADS[load];
  for (let id = 0; id < length; id++) yield make(id);
}

const file = async ({ folder }: Places, name = "a") => ({
  kv: await Deno.openKv(`${folder}/${name}.db`),
});
const remote = async ({ remoteUrl }: Places) => ({ kv: await Deno.openKv(remoteUrl) });
const valkey = ({ valkeyUrl }: Places, db = 0) => new kit.Valkey(valkeyUrl, { db });

const STEPS: Record<string, (at: Places) => Promise<unknown>> = {
  "multiSet, file": async (at) => kit.multiSet(generate(at), await file(at)),
  "count, file": async (at) => kit.countAll(await file(at)),
  async "scan, file"(at) {
    for await (const _ of kit.scan(ALL, await file(at)));
  },
  "export, file": async (at) =>
    Deno.writeFile(`${at.folder}/backup`, kit.exportEntries(ALL, await file(at))),
  "import, file": async (at) =>
    kit.importEntries((await Deno.open(`${at.folder}/backup`)).readable, await file(at, "b")),
  "wipe, file": async (at) => kit.wipe(await file(at, "b")),
  "copy, file to file": async (at) => kit.copy((await file(at)).kv, (await file(at, "b")).kv),
  "multiSet, remote": async (at) => kit.multiSet(generate(at), await remote(at)),
  "count, remote": async (at) => kit.countAll(await remote(at)),
  "pull, remote": async (at) => kit.replaceLocalDataWithRemote(at.remoteUrl, [ALL], await file(at)),
  "wipe, remote": async (at) => kit.wipe(await remote(at)),
  "multiSet, Valkey": (at) =>
    valkey(at).multiSet(generate(at).map(([key, value]) => [key.join(":"), JSON.stringify(value)])),
  "copy, Valkey to Valkey": (at) => kit.copy(valkey(at), valkey(at, 1)),
};

if (Deno.args.length > 0) {
  const start = performance.now();
  await STEPS[Deno.args[0]](JSON.parse(Deno.args[1]));
  const megabytes = Math.round(process.resourceUsage().maxRSS / 1024);
  const seconds = ((performance.now() - start) / 1000).toFixed(1);
  const verdict = megabytes < LIMIT_MB ? "" : "  MISSED";
  console.log(
    `  ${Deno.args[0].padEnd(26)}${`${megabytes} MB`.padStart(8)}${
      `${seconds} s`.padStart(9)
    }${verdict}`,
  );
  Deno.exit();
}

for (const load of Object.keys(LOADS)) {
  console.log(`${load} (target: under ${LIMIT_MB} MB)`);
  await using remoteKv = await openRemoteKv();
  await using server = await startValkey();
  const folder = await Deno.makeTempDir({ prefix: "kvkit-bench-" });
  const places: Places = { load, folder, remoteUrl: remoteKv.url, valkeyUrl: server.url };
  try {
    for (const step of Object.keys(STEPS)) {
      await deno(["run", "-A", import.meta.filename!, step, JSON.stringify(places)]);
    }
  } finally {
    await Deno.remove(folder, { recursive: true });
  }
}
