// GET and SET beside iovalkey's defaults, its auto-pipelining, and node-redis. valkey-benchmark, with
// as many commands in flight on one connection, shows the limit.
// An argument scales the work: `deno run -A bench/valkey.ts 0.01` is a quick check.
import { existsSync, readdirSync } from "node:fs";
import { dirname } from "node:path";
import { Redis } from "iovalkey";
import { createClient } from "redis";
import { startValkeyServer } from "../fixtures/valkey/server.ts";
import { Valkey } from "../valkey/mod.ts";
import { type Contender, median, rates, report } from "./measure.ts";

interface Client {
  get(key: string): Promise<unknown>;
  set(key: string, value: string): Promise<unknown>;
}

const SCALE = Number(Deno.args[0] ?? 1);
const VALUE = "v".repeat(32);
const TARGETS: Record<string, number> = { "iovalkey": 3, "node-redis": 1.8 };
const COMMANDS = {
  SET: (client: Client, key: string) => client.set(key, VALUE),
  GET: (client: Client, key: string) => client.get(key),
};

// Without a log, so that the clients are what is measured.
await using server = await startValkeyServer({ config: ["appendonly no"] });
await using kvkit = new Valkey(server.url);
const plain = new Redis(server.url);
const pipelining = new Redis(server.url, { enableAutoPipelining: true });
const nodeRedis = await createClient({ url: `redis://127.0.0.1:${server.port}` }).connect();

// One caller's rates differ by little, so many short turns are needed to tell them apart.
for (const [callers, total, rounds] of [[100, 200_000, 5], [1, 2000, 51]]) {
  for (const [name, send] of Object.entries(COMMANDS)) {
    const each = Math.ceil(total * SCALE / callers);
    const contender = (client: Client): Contender => ({
      async run() {
        await Promise.all(Array.from({ length: callers }, async (_, caller) => {
          const key = `key:${caller}`;
          for (let sent = 0; sent < each; sent++) await send(client, key);
        }));
        return callers * each;
      },
    });
    const { ours, ...peers } = await rates({
      ours: contender(kvkit),
      "iovalkey": contender(plain),
      "iovalkey auto-pipelining": contender(pipelining),
      "node-redis": contender(nodeRedis),
    }, rounds);
    const who = callers === 1 ? "one caller" : `${callers} callers`;
    for (const [peer, rate] of Object.entries(peers)) {
      const target = callers === 1 ? 0.95 : TARGETS[peer] ?? 1;
      report(`${name}, ${who}, against ${peer}`, ours, rate, target);
    }
    const limit = await limitOf(name, callers, callers * each * 5);
    report(`${name}, ${who}, against valkey-benchmark, the limit`, ours, limit);
  }
}

await Promise.all([plain.quit(), pipelining.quit(), nodeRedis.close()]);

/** The median rate of three runs of valkey-benchmark. */
async function limitOf(command: string, inFlight: number, total: number): Promise<number> {
  const args = `-p ${server.port} -t ${command} -c 1 -P ${inFlight} -n ${total} -d ${VALUE.length}`;
  const { program, env } = findBenchmark();
  const benchmark = new Deno.Command(program, { args: [...args.split(" "), "--csv"], env });
  const samples: number[] = [];
  while (samples.length < 3) {
    const csv = new TextDecoder().decode((await benchmark.output()).stdout);
    const rate = new RegExp(`^"${command}","(.*?)"`, "m").exec(csv)?.[1];
    if (!rate) throw new Error(`valkey-benchmark gave no rate: ${csv}`);
    samples.push(Number(rate));
  }
  return median(samples);
}

/** It lies with the server that the tasks have unpacked, or beside VALKEY_SERVER, or is on PATH. */
function findBenchmark(): { program: string; env?: Record<string, string> } {
  const home = dirname(Deno.env.get("VALKEY_SERVER") ?? "");
  const [beside, unpacked] = [home, `${home}/usr/bin`].map((folder) =>
    `${folder}/valkey-benchmark`
  );
  if (!existsSync(unpacked)) return { program: existsSync(beside) ? beside : "valkey-benchmark" };
  const libraries = readdirSync(`${home}/usr/lib`).map((name) => `${home}/usr/lib/${name}`);
  return { program: unpacked, env: { LD_LIBRARY_PATH: libraries.join(":") } };
}
