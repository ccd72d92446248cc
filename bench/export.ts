// Counting, comparing and exporting Deno KV, each beside the way through `kv.list`.
import { tempKv } from "@scope/kvkit/fixtures";
import { countAll, diff, exportEntries, multiSet } from "@scope/kvkit/kv";
import { rates, report } from "./measure.ts";
import { entries, openRemoteKv } from "./workload.ts";

const SIZE = Number(Deno.args[0] ?? 100_000);
/** The remote baseline's rate does not depend on its size, and all of it would take half a minute. */
const REMOTE_BASELINE_SIZE = SIZE / 5;
const ALL = { prefix: [] };

async function listCount(kv: Deno.Kv): Promise<number> {
  let count = 0;
  for await (const _ of kv.list(ALL)) count++;
  return count;
}

async function exported(kv: Deno.Kv): Promise<number> {
  let count = 0;
  const backup = exportEntries(ALL, { kv, onResult: (result) => count = result.count });
  await backup.pipeTo(new WritableStream());
  return count;
}

/** Both lists wait for their pages at the same time. */
async function listsInStep(a: Deno.Kv, b: Deno.Kv): Promise<number> {
  const lists = [a, b].map((kv) => kv.list(ALL, { limit: REMOTE_BASELINE_SIZE, batchSize: 100 }));
  for (let count = 0;; count++) {
    const [one, other] = await Promise.all(lists.map((list) => list.next()));
    if (one.done && other.done) return count;
    const [mine, theirs] = [one, other].map(({ value }) =>
      JSON.stringify([value?.key, value?.value])
    );
    if (mine !== theirs) throw new Error("The stores differ");
  }
}

const rows = entries(SIZE);
{
  await using kv = await tempKv(rows);
  // kvkit reads a handle from Deno itself through pages of kv.list.
  using plain = await Deno.openKv(kv.path);
  const count = await rates({
    kvkit: { run: () => countAll({ kv }) },
    baseline: { run: () => listCount(plain) },
  });
  report("file: count / kv.list", count.kvkit, count.baseline, 20);
  const backup = await rates({
    kvkit: { run: () => exported(kv) },
    baseline: { run: () => exported(plain) },
  }, 7);
  report("file: export / export through kv.list", backup.kvkit, backup.baseline, 1);
}

await using a = await openRemoteKv();
await using b = await openRemoteKv();
await Promise.all([a, b].map(({ kv }) => multiSet(rows, { kv })));
const compared = await rates({
  kvkit: {
    async run() {
      for await (const { key } of diff(a.kv, b.kv)) throw new Error(`The stores differ in ${key}`);
      return SIZE;
    },
  },
  baseline: { run: () => listsInStep(a.kv, b.kv) },
}, 3);
report("remote: diff / two kv.lists in step", compared.kvkit, compared.baseline, 10);
