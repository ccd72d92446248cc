import assert from "node:assert/strict";
import { memoryKv } from "@scope/kvkit/fixtures";
import { copy, countAll, exportEntries, openKv } from "@scope/kvkit/kv";
import { listed } from "../support/kv.ts";
import { until } from "../support/valkey.ts";
import { within } from "./ledger.ts";

/** A program that reads in every way, and is to end up beside a primary that has been replaced. */
export async function startOldSide(address: string) {
  const own = new AsyncDisposableStack();
  const kv = own.use(await openKv(address, { onError: () => {} }) as Deno.Kv & AsyncDisposable);
  const standby = own.use(await memoryKv());
  await kv.set(["stock"], "old");
  const [handled, watched]: unknown[][] = [[], []];
  const listening = kv.listenQueue((message) => void handled.push(message));
  const watching = (async () => {
    for await (const [{ value }] of kv.watch([["undone"]])) watched.push(value);
  })();
  const follow = new AbortController();
  let passes = 0;
  const options = { mirror: true, follow: follow.signal, onPass: () => passes++, timeout: 3 };
  const following = copy(kv, standby, options).then(({ ok }) => ok, () => false);
  await until(() => passes > 0 && watched.length > 0);
  const pending: Promise<unknown>[] = [];

  return {
    /** Call it once the primary has lost its replica. None of this may be seen until that is back. */
    commitInVain(): void {
      const commit = kv.atomic().set(["undone"], 1).delete(["stock"]).enqueue("undone").commit();
      pending.push(commit.catch(() => {}));
    },
    /** Call it once the new primary has acknowledged "new" for the key "stock". */
    async assertNothingStale(): Promise<void> {
      follow.abort();
      const isNew = async (read: Promise<boolean>) => await read ? "right" : "stale";
      const exported = () => new Response(exportEntries({ prefix: [] }, { kv })).text();
      const calls = {
        get: isNew(kv.get(["stock"]).then(({ value }) => value === "new")),
        missing: isNew(kv.get(["added"]).then(({ value }) => value === 1)),
        list: isNew(listed(kv, { prefix: [], end: ["b"] }).then(({ length }) => length === 1)),
        count: isNew(countAll({ kv }).then(async () => (await kv.get(["added"])).value === 1)),
        export: isNew(exported().then((text) => text.includes("added"))),
        follower: isNew(
          following.then(async (ok) => !ok || (await standby.get(["added"])).value === 1),
        ),
      };
      for (const [name, call] of Object.entries(calls)) {
        pending.push(call.catch(() => {}));
        assert.notEqual(await within(call, 700), "stale", name);
      }
      assert.deepEqual([handled, watched], [[], [null]]);
    },
    async [Symbol.asyncDispose]() {
      follow.abort();
      await Promise.all([following, ...pending]);
      await Promise.all([own.disposeAsync(), listening, watching]);
    },
  };
}
