// Searches beside `scan`, on each kind of store. The `memory` suite has their memory.
import { startValkey, tempKv } from "@scope/kvkit/fixtures";
import { multiSet, openKv, scan } from "@scope/kvkit/kv";
import { Filter, type FilterTerms } from "../kv/search/filter.ts";
import { findEntries } from "../kv/search/find_entries.ts";
import { countMatches } from "../kv/search/matches.ts";
import { type Contender, rates, report } from "./measure.ts";
import { type Entry, openRemoteKv } from "./workload.ts";

const SIZE = Number(Deno.args[0] ?? 200_000);
const ALL = { prefix: [] };
const WHERE = { where: ["total > 980", "paid = false"] };

function order(id: number): Entry {
  const by = { name: id % 5 === 0 ? `Zoë ${id}` : `User ${id}`, email: `user${id}@example.com` };
  return [["orders", id], { id, total: id % 1000, paid: id % 2 === 0, at: new Date(id), by }];
}

/** Each looks at every entry. */
function reading(items: () => AsyncIterable<unknown>): Contender {
  return {
    async run() {
      for await (const _ of items());
      return SIZE;
    },
  };
}

async function compare(store: string, kv: Deno.Kv): Promise<void> {
  await multiSet(Array(SIZE).keys().map(order), { kv });
  const list = (terms: FilterTerms) =>
    reading(() => findEntries(ALL, { kv, filter: new Filter(terms) }));
  const { scan: baseline, ...searches } = await rates({
    scan: reading(() => scan(ALL, { kv })),
    "list --where": list(WHERE),
    "list --contains": list({ contains: ["USER77@"] }),
    "count --where": { run: () => countMatches(ALL, new Filter(WHERE), { kv }).then(() => SIZE) },
  });
  for (const [name, rate] of Object.entries(searches)) {
    report(`${store}: ${name} / scan`, rate, baseline, 0.7);
  }
}

{
  await using kv = await tempKv();
  await compare("file", kv);
}
{
  await using server = await startValkey();
  await using kv = await openKv(server.url);
  await compare("KV on Valkey", kv);
}
await using remote = await openRemoteKv();
await compare("remote", remote.kv);
