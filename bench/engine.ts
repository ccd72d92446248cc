// Deno.Kv on a Valkey that syncs its log every second, beside Deno's own store in a file.
import { setTimeout as delay } from "node:timers/promises";
import { startValkey, tempKv } from "@scope/kvkit/fixtures";
import { copy, countAll, dropDatabase, multiSet, openKv, scan, wipe } from "@scope/kvkit/kv";
import { type Contender, rates, report } from "./measure.ts";
import { entries, entry } from "./workload.ts";
import { writerProcess } from "./writer_process.ts";

const SIZE = 100_000;
const rows = entries(SIZE);

const LOG = ["appendonly yes", "appendfsync everysec"];

await using valkey = await startValkey({ config: LOG });
await using temporary = await tempKv(rows);
using file = await Deno.openKv(temporary.path);
using ours = await openKv(valkey.client);
await multiSet(rows, { kv: ours });

type Call = (kv: Deno.Kv, id: number) => Promise<unknown>;

const CALLS: Record<string, Call> = {
  set: (kv, id) => kv.set(...entry(id)),
  get: (kv, id) => kv.get(["user", id]),
  async "get, then checked set"(kv, id) {
    const found = await kv.get(["user", id]);
    await kv.atomic().check(found).set(...entry(id)).commit();
  },
};

function calling(kv: Deno.Kv, call: Call, callers: number, size = SIZE): Contender {
  const calls = callers === 1 ? 4000 : 20_000;
  return {
    async run() {
      let next = 0;
      await Promise.all(Array.from({ length: callers }, async () => {
        while (next < calls) await call(kv, next++ * 7919 % size);
      }));
      return calls;
    },
  };
}

async function compare(work: string, target: number, contender: (kv: Deno.Kv) => Contender) {
  const rate = await rates({ ours: contender(ours), file: contender(file) }, 7);
  report(work, rate.ours, rate.file, target);
}

async function listAll(kv: Deno.Kv): Promise<number> {
  let count = 0;
  for await (const _ of kv.list({ prefix: [] })) count++;
  return count;
}

for (
  const [name, callers, target] of [
    ["set", 100, 4],
    ["get, then checked set", 100, 4],
    ["get", 100, 2],
    ["set", 1, 1],
    ["get", 1, 1],
  ] as const
) {
  const who = callers === 1 ? "one caller" : `${callers} callers`;
  await compare(`${name}, ${who}`, target, (kv) => calling(kv, CALLS[name], callers));
}
await compare("kv.list", 0.5, (kv) => ({ run: () => listAll(kv) }));
await compare("countAll", 20, (kv) => ({ run: () => countAll({ kv }) }));
await compare("multiSet", 0.4, (kv) => ({
  prepare: () => wipe({ kv }),
  run: async () => (await multiSet(rows, { kv })).count,
}));

{
  await using other = await startValkey({ config: LOG });
  using to = await openKv(other.client);
  const prepare = () => wipe({ kv: to });
  const decoded = () => multiSet(scan({ prefix: [] }, { kv: ours }), { kv: to });
  const rate = await rates({
    copy: { prepare, run: async () => (await copy(ours, to)).count },
    decoded: { prepare, run: async () => (await decoded()).count },
  }, 7);
  report("copy to another Valkey / scan into multiSet", rate.copy, rate.decoded);
}

using large = await openKv(valkey.client, { name: "large" });
await multiSet(Array(10 * SIZE).keys().map(entry), { kv: large });
const get = await rates({
  large: calling(large, CALLS.get, 1, 10 * SIZE),
  small: calling(ours, CALLS.get, 1),
}, 11);
report("get, one caller: 1,000,000 entries / 100,000", get.large, get.small);

await dropDatabase(valkey.client, "large");
await using replica = await startValkey({
  config: [...LOG, `replicaof 127.0.0.1 ${valkey.port}`],
});
while (!(await replica.client.info("replication")).includes("link_status:up")) await delay(50);
while (!(await valkey.client.info("replication")).includes("state=online")) await delay(50);
for (const [who, callers, target] of [["100 callers", 100, 4], ["one caller", 1, 0.5]] as const) {
  const work = `set, ${who}, with a replica that is waited for`;
  await compare(work, target, (kv) => calling(kv, CALLS.set, callers));
}

// With durability "none" a get waits for nothing, which is also how kvkit 0.3 read.
using unguarded = await openKv(valkey.client, { durability: "none" });
await using _writer = await writerProcess(valkey.url, SIZE);
for (const [who, callers] of [["100 callers", 100], ["one caller", 1]] as const) {
  const rate = await rates({
    ours: calling(ours, CALLS.get, callers),
    unguarded: calling(unguarded, CALLS.get, callers),
  }, 11);
  report(`get, ${who}, beside writes / durability "none"`, rate.ours, rate.unguarded, 0.8);
}
