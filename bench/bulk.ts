import { Redis } from "iovalkey";
import { startValkey, tempKv } from "@scope/kvkit/fixtures";
import { exportEntries, importEntries, wipe } from "@scope/kvkit/kv";
import { UpstashRedis } from "@scope/kvkit/upstash";
import { readKey, readValue } from "../kv/export/read_entry.ts";
import { rates, report } from "./measure.ts";
import { serverProcess } from "./server_process.ts";
import { entries, openRemoteKv } from "./workload.ts";

const pairs = Array.from({ length: 200_000 }, (_, i) => [`user:${i}`, `value ${i}`] as const);

{
  await using server = await serverProcess("startUpstash", { delay: 20 });
  const auth = { type: "BEARER", token: server.token } as const;
  const client = new UpstashRedis({ baseURL: server.url, auth });
  const prepare = () => client.execute(["FLUSHDB"]);
  const set = await rates({
    kvkit: { prepare, run: async () => (await client.multiSet(pairs)).count },
    oneByOne: {
      prepare,
      async run() {
        for (const [key, value] of pairs.slice(0, 25)) await client.set(key, value);
        return 25;
      },
    },
  });
  report("Upstash, 20 ms: multiSet / one by one", set.kvkit, set.oneByOne, 1000);
}

{
  await using valkey = await startValkey();
  const peer = new Redis(valkey.port);
  const prepare = () => valkey.client.flushdb();
  const set = await rates({
    kvkit: { prepare, run: async () => (await valkey.client.multiSet(pairs)).count },
    pipelines: {
      prepare,
      async run() {
        for (let start = 0; start < pairs.length; start += 1000) {
          const pipeline = peer.pipeline();
          for (const [key, value] of pairs.slice(start, start + 1000)) pipeline.set(key, value);
          await pipeline.exec();
        }
        return pairs.length;
      },
    },
  });
  await peer.quit();
  report("Valkey: multiSet / iovalkey pipelines of 1,000", set.kvkit, set.pipelines, 1.5);
}

await using source = await tempKv(entries(100_000));
await using file = await tempKv();
await using remote = await openRemoteKv();
const backup = await new Response(exportEntries({ prefix: [] }, { kv: source })).text();
for (
  const [store, kv, sample, target] of [["file", file, 5000, 10], [
    "remote",
    remote.kv,
    15,
    1000,
  ]] as const
) {
  const prepare = () => wipe({ kv });
  const lines = backup.split("\n", sample);
  const restore = await rates({
    kvkit: { prepare, run: async () => (await importEntries(backup, { kv })).count },
    perLine: {
      prepare,
      async run() {
        for (const json of lines.map((line) => JSON.parse(line))) {
          const key = readKey(json.key);
          if (!(await kv.get(key)).versionstamp) await kv.set(key, readValue(json.value));
        }
        return lines.length;
      },
    },
  });
  report(`${store}: importEntries / get, then set, a line`, restore.kvkit, restore.perLine, target);
}
