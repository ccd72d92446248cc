// UpstashRedis beside @upstash/redis with its defaults. An argument scales the work: 0.01 is quick.
import { Redis } from "@upstash/redis";
import { UpstashRedis } from "../upstash/mod.ts";
import { rates, report } from "./measure.ts";
import { serverProcess } from "./server_process.ts";

interface Client {
  get(key: string): Promise<unknown>;
  set(key: string, value: string): Promise<unknown>;
}

interface Work {
  count: number;
  concurrent: boolean;
  value: string;
  target?: number;
}

const scale = Number(Deno.args[0] ?? 1);
const scaled = (count: number) => Math.ceil(count * scale);

await using server = await serverProcess("startUpstash");
const { url, token } = server;
const client = new UpstashRedis({ baseURL: url, auth: { type: "BEARER", token } });
const peer: Client = new Redis({ url, token });

async function compare(
  label: string,
  ours: Client,
  { count, concurrent, value, target }: Work,
): Promise<void> {
  const keys = Array.from({ length: scaled(count) }, (_, index) => `key:${index}`);
  const operations = {
    SET: [(client: Client, key: string) => client.set(key, value), "OK"],
    GET: [(client: Client, key: string) => client.get(key), value],
  } as const;
  for (const [name, [call, expected]] of Object.entries(operations)) {
    const contender = (client: Client) => ({
      async run() {
        let replies: unknown[] = [];
        if (concurrent) replies = await Promise.all(keys.map((key) => call(client, key)));
        else for (const key of keys) replies.push(await call(client, key));
        if (replies.some((reply) => reply !== expected)) throw new Error(`${name}: a wrong reply`);
        return keys.length;
      },
    });
    // One caller's rates differ by little, so many short turns are needed to tell them apart.
    const rate = await rates(
      { ours: contender(ours), peer: contender(peer) },
      scaled(concurrent ? 7 : 41),
    );
    report(`${keys.length.toLocaleString("en")} ${name}s, ${label}`, rate.ours, rate.peer, target);
  }
}

const burst = { count: 20_000, concurrent: true, value: "a short value" };
await compare("concurrent", client, { ...burst, target: 1.5 });
await compare("concurrent, the SDK on our requester", new Redis(client.requester), burst);
// The server bounds single calls, so these have no target.
await compare("sequential", client, { count: 500, concurrent: false, value: "a short value" });
await compare("100 KB values", client, {
  count: 100,
  concurrent: false,
  value: "x".repeat(100_000),
});
