// Peak resident memory and time of each function. Every step is a process of its own, on stores
// that the steps before it left.
import process from "node:process";
import * as kit from "@scope/kvkit";
import { startValkey } from "@scope/kvkit/fixtures";
import { Filter } from "../kv/search/filter.ts";
import { findEntries } from "../kv/search/find_entries.ts";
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
  kv: await kit.openKv(`${folder}/${name}.db`),
});
const remote = async ({ remoteUrl }: Places) => ({ kv: await kit.openKv(remoteUrl) });
const valkey = ({ valkeyUrl }: Places) => new kit.Valkey(valkeyUrl);
const onValkey = async (at: Places) => ({ kv: await kit.openKv(valkey(at)) });
const backup = async ({ folder }: Places) => (await Deno.open(`${folder}/backup`)).readable;

async function drain(items: AsyncIterable<unknown>): Promise<void> {
  for await (const _ of items);
}

/** Among the small entries, one in two matches. */
function search({ kv }: { kv: Deno.Kv }): Promise<void> {
  return drain(findEntries(ALL, { kv, filter: new Filter({ where: ["active = true"] }) }));
}

type Step = (at: Places) => Promise<unknown>;

const ENTRY_STEPS: Record<string, Step> = {
  "multiSet, file": async (at) => kit.multiSet(generate(at), await file(at)),
  "scan, file": async (at) => drain(kit.scan(ALL, await file(at))),
  "search, file": async (at) => search(await file(at)),
  "updateEach, file": async (at) => kit.updateEach(ALL, ({ value }) => ({ value }), await file(at)),
  "export, file": async (at) => kit.exportToFile(`${at.folder}/backup`, ALL, await file(at)),
  "import, file": async (at) => kit.importEntries(await backup(at), await file(at, "b")),
  "diff, file and export": async (at) => drain(kit.diff((await file(at)).kv, await backup(at))),
  "wipe, file": async (at) => kit.wipe(await file(at, "b")),
  "copy, file to file": async (at) => kit.copy((await file(at)).kv, (await file(at, "b")).kv),
  "multiSet, remote": async (at) => kit.multiSet(generate(at), await remote(at)),
  "diff, file and remote": async (at) =>
    drain(kit.diff((await file(at)).kv, (await remote(at)).kv)),
  "pull, remote": async (at) => kit.replaceLocalDataWithRemote(at.remoteUrl, [ALL], await file(at)),
  "wipe, remote": async (at) => kit.wipe(await remote(at)),
  "multiSet, KV on Valkey": async (at) => kit.multiSet(generate(at), await onValkey(at)),
  "list, KV on Valkey": async (at) => drain((await onValkey(at)).kv.list(ALL)),
  "search, KV on Valkey": async (at) => search(await onValkey(at)),
  "export, KV on Valkey": async (at) =>
    kit.exportToFile(`${at.folder}/backup`, ALL, await onValkey(at)),
  "wipe, KV on Valkey": async (at) => kit.wipe(await onValkey(at)),
  "multiSet, Valkey": (at) =>
    valkey(at).multiSet(generate(at).map(([key, value]) => [key.join(":"), JSON.stringify(value)])),
};

const streamOfMegabytes = (count: number) =>
  ReadableStream.from(Array(count).keys().map((n) => new Uint8Array(1 << 20).map((_, i) => i + n)));

const BLOB_STEPS: Record<string, Step> = Object.fromEntries(
  Object.entries({ file, remote, "KV on Valkey": onValkey }).flatMap((
    [store, open],
  ): [string, Step][] => [
    [
      `setBlob, ${store}`,
      async (at) => kit.setBlob(["blob"], streamOfMegabytes(500), await open(at)),
    ],
    [
      `getBlob, ${store}`,
      async (at) => drain((await kit.getBlob(["blob"], await open(at)))!.stream()),
    ],
  ]),
);

if (Deno.args.length > 0) {
  const start = performance.now();
  await { ...ENTRY_STEPS, ...BLOB_STEPS }[Deno.args[0]](JSON.parse(Deno.args[1]));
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

for (const load of [...Object.keys(LOADS), "a 500 MB blob"]) {
  console.log(`${load} (target: under ${LIMIT_MB} MB)`);
  await using remoteKv = await openRemoteKv();
  await using server = await startValkey();
  const folder = await Deno.makeTempDir({ prefix: "kvkit-bench-" });
  const places: Places = { load, folder, remoteUrl: remoteKv.url, valkeyUrl: server.url };
  try {
    for (const step of Object.keys(load in LOADS ? ENTRY_STEPS : BLOB_STEPS)) {
      await deno(["run", "-A", import.meta.filename!, step, JSON.stringify(places)]);
    }
  } finally {
    await Deno.remove(folder, { recursive: true });
  }
}
