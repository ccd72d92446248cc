import assert from "node:assert/strict";
import {
  copy,
  countAll,
  countMessages,
  exportEntries,
  multiGet,
  multiSet,
  scan,
  updateEach,
  wipe,
} from "@scope/kvkit/kv";
import { memoryKv } from "@scope/kvkit/fixtures";
import { listed } from "../../../support/kv.ts";
import { onEveryStore } from "../../stores.ts";

/** A Proxy that puts `tenant` before every key, and forwards all else, symbols included. */
function confined(kv: Deno.Kv, tenant: string): Deno.Kv {
  const inside = (key: Deno.KvKey) => [tenant, ...key];
  const outside = (entry: Deno.KvEntryMaybe<unknown>) => ({ ...entry, key: entry.key.slice(1) });
  const own = {
    get: async (key: Deno.KvKey) => outside(await kv.get(inside(key))),
    getMany: async (keys: Deno.KvKey[]) => (await kv.getMany(keys.map(inside))).map(outside),
    async *list(selector: Record<string, Deno.KvKey>, options: Deno.KvListOptions) {
      const bounds = Object.entries(selector).map(([name, key]) => [name, inside(key)]);
      for await (const entry of kv.list(Object.fromEntries(bounds), options)) yield outside(entry);
    },
    atomic() {
      const atomic = kv.atomic();
      return {
        check: (check: Deno.AtomicCheck) => atomic.check({ ...check, key: inside(check.key) }),
        set: (key: Deno.KvKey, value: unknown) => atomic.set(inside(key), value),
        delete: (key: Deno.KvKey) => atomic.delete(inside(key)),
        commit: () => atomic.commit(),
      };
    },
  };
  return new Proxy(kv, { get: (target, name) => Reflect.get(name in own ? own : target, name) });
}

onEveryStore("a Proxy around a handle is never bypassed", async (store) => {
  await multiSet([[["a", "n"], 1], [["b", "n"], "secret"]], { kv: store.kv });
  const kv = confined(store.kv, "a");
  const all = { prefix: [] };

  assert.deepEqual((await Array.fromAsync(scan(all, { kv }))).map(({ key }) => key), [["n"]]);
  assert.doesNotMatch(await new Response(exportEntries(all, { kv })).text(), /secret/);
  assert.equal((await multiGet([["b", "n"]], { kv }))[0].value, null);
  assert.equal(await countAll({ kv }), 1);
  using copied = await memoryKv();
  await copy(kv, copied);
  assert.deepEqual(await listed(copied), [[["n"], 1]]);
  await assert.rejects(countMessages({ kv }), TypeError);

  await multiSet([[["m"], 5]], { kv });
  await updateEach<number>(all, ({ value }) => ({ value: value + 1 }), { kv });
  assert.deepEqual(await listed(store.kv, { prefix: ["a"] }), [[["a", "m"], 6], [["a", "n"], 2]]);
  await wipe({ kv });
  assert.deepEqual(await listed(store.kv), [[["b", "n"], "secret"]]);
});
