// Copy, export and import on Valkey: peak memory, then rates beside a plain iovalkey loop.
// An argument scales the work: `deno run -A bench/redis.ts 0.01` is a quick check.
import process from "node:process";
import { Redis } from "iovalkey";
import { copy, diff, Valkey } from "@scope/kvkit";
import { startValkey } from "@scope/kvkit/fixtures";
import { deno } from "../scripts/run.ts";
import { rates, report } from "./measure.ts";

const LIMIT_MB = 400;
/** Lua that makes key number `i`. */
const LOADS = {
  strings: "redis.call('SET', 'user:' .. i, 'value ' .. i)",
  hashes: "redis.call('HSET', 'user:' .. i, 'name', 'User ' .. i, 'city', 'Lisbon', 'visits', i)",
  "lists of 500 KB": `for j = 1, 100 do
    local words = {}
    for k = 1, 125 do words[k] = redis.sha1hex(i .. ':' .. j .. ':' .. k) end
    redis.call('RPUSH', 'list:' .. i, table.concat(words))
  end`,
};

/** Steps whose memory is measured, each in a process of its own. Each gives a count of keys. */
const STEPS: Record<string, (from: Valkey, to: Valkey, path: string) => Promise<number>> = {
  copy: async (from, to) => (await copy(from, to)).count,
  async export(from, _to, path) {
    let count = 0;
    const onResult = (result: { count: number }) => count = result.count;
    await Deno.writeFile(path, from.exportEntries(undefined, { onResult }));
    return count;
  },
  async import(_from, to, path) {
    await to.flushdb();
    return (await to.importEntries((await Deno.open(path)).readable)).count;
  },
  async diff(from, to) {
    let count = 0;
    for await (const { key } of diff(from, to, { onProgress: ({ done }) => count = done })) {
      throw new Error(`${key} differs`);
    }
    return count;
  },
};

if (Object.hasOwn(STEPS, Deno.args[0])) await measureStep(Deno.args);
else await measureAll(Number(Deno.args[0] ?? 1));

async function measureStep([step, fromUrl, toUrl, path]: string[]): Promise<void> {
  await using from = new Valkey(fromUrl);
  await using to = new Valkey(toUrl);
  const start = performance.now();
  const count = await STEPS[step](from, to, path);
  const seconds = ((performance.now() - start) / 1000).toFixed(1);
  const megabytes = Math.round(process.resourceUsage().maxRSS / 1024);
  const figures = [`${count} keys`, `${megabytes} MB`, `${seconds} s`].map((s) => s.padStart(14));
  console.log(`  ${step.padEnd(8)}${figures.join("")}${megabytes < LIMIT_MB ? "" : "  MISSED"}`);
}

async function measureAll(scale: number): Promise<void> {
  await using from = await startValkey();
  await using to = await startValkey();
  await using own = new AsyncDisposableStack();
  const path = own.adopt(
    await Deno.makeTempFile({ prefix: "kvkit-bench-" }),
    (p) => Deno.remove(p),
  );
  const peers = [from, to].map(({ port }) => own.adopt(new Redis(port), (p) => p.disconnect()));
  const prepare = () => to.client.flushdb();

  // First, because a child's peak starts at what its parent holds.
  for (
    const [load, count] of [["hashes", 1e5], ["hashes", 1e6], ["lists of 500 KB", 800]] as const
  ) {
    const keys = await fill(from.client, load, count * scale);
    await prepare();
    console.log(`${keys.toLocaleString("en")} ${load} (target: under ${LIMIT_MB} MB)`);
    for (const step of Object.keys(STEPS)) {
      await deno(["run", "-A", import.meta.filename!, step, from.url, to.url, path]);
    }
  }

  for (const load of ["strings", "hashes"] as const) {
    const keys = await fill(from.client, load, 200_000 * scale);
    const contender = (run: () => Promise<number>) => ({
      prepare,
      async run() {
        if (await run() !== keys) throw new Error("A contender did not do the whole job");
        return keys;
      },
    });
    const ours = (step: string) => contender(() => STEPS[step](from.client, to.client, path));
    const rate = await rates({
      copy: ours("copy"),
      plainLoop: contender(() => plainLoop(peers[0], peers[1])),
      export: ours("export"),
      import: ours("import"),
    });
    report(`${load}: copy / iovalkey SCAN, DUMP and RESTORE`, rate.copy, rate.plainLoop, 1.2);
    report(`${load}: exportEntries / copy`, rate.export, rate.copy, 0.5);
    report(`${load}: importEntries / copy`, rate.import, rate.copy, 0.5);
  }
}

async function fill(client: Valkey, load: keyof typeof LOADS, count: number): Promise<number> {
  await client.flushdb();
  const script = `for i = tonumber(ARGV[1]), tonumber(ARGV[2]) do ${LOADS[load]} end`;
  for (let first = 1; first <= count; first += 50) {
    await client.eval(script, 0, first, Math.min(first + 49, count));
  }
  return await client.dbsize();
}

/** What one would write by hand: a pipeline at each end for every page of 1,000. */
async function plainLoop(from: Redis, to: Redis): Promise<number> {
  let [cursor, count] = ["0", 0];
  do {
    const [next, keys] = await from.scan(cursor, "COUNT", 1000);
    const [reads, writes] = [from.pipeline(), to.pipeline()];
    for (const key of keys) reads.dumpBuffer(key).pttl(key);
    const replies = (await reads.exec())!.map(([, reply]) => reply as never);
    keys.forEach((key, i) => writes.restore(key, Math.max(0, replies[2 * i + 1]), replies[2 * i]));
    count += (await writes.exec())!.filter(([error]) => !error).length;
    cursor = next;
  } while (cursor !== "0");
  return count;
}
