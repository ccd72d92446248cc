// What reads show, and which of them go on, while commits pause for a replica.
import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import { Valkey } from "@scope/kvkit";
import { countAll, countMessages, exportEntries, multiSet, openKv } from "@scope/kvkit/kv";
import { timing } from "../../../../../kv/backends/redis/timing.ts";
import { assertPending } from "../../../../failover/ledger.ts";
import { listed, numbered } from "../../../../support/kv.ts";
import { startSentinelGroup } from "../../../../support/replicated.ts";
import { until } from "../../../../support/valkey.ts";
import { open } from "../clients.ts";

const META = "kvkit:{default}:meta";
const LARGE = "x".repeat(60_000);
const READER = "user reader on nopass %R~* &* +@read +@connection +time +eval_ro +evalsha_ro";

Deno.test("while a replica's link is cut", async (t) => {
  await using group = await startSentinelGroup({
    config: ["appendonly yes", READER, `${READER.replace("reader", "informed")} +info`],
  });
  const { primary, replicas: [replica] } = await group.settled();
  const options = {
    sentinels: [{ host: "127.0.0.1", port: group.sentinels[0].port }],
    name: "main",
  };
  await using client = new Valkey(options);
  await using kv = await open(client);
  await using idle = await open(client);
  const rows = ["quiet", "changed", "deleted", "expiring"].flatMap((prefix) => numbered(3, prefix));
  await multiSet([...rows, ...numbered(3, "large", () => LARGE)], { kv });
  await kv.delete(["quiet", 1]);
  await using own = new AsyncDisposableStack();
  const readers: Deno.Kv[] = [];
  for (const username of ["reader", "informed"]) {
    readers.push(
      own.use(await open(own.use(new Valkey({ ...options, username, password: "any" })))),
    );
  }
  const value = async (handle: Deno.Kv, ...key: Deno.KvKey) => (await handle.get(key)).value;

  const brief = await open(client);
  await delay(400);
  const [found] = await Promise.all([value(brief, "quiet", 2), brief[Symbol.asyncDispose]()]);
  assert.equal(found, 2, "A read that was started before the handle closed is answered");

  /** Runs `during` once `commit` has been applied, and waits for both after mending the link. */
  const step = (name: string, commit: () => Promise<unknown>, during: () => Promise<unknown>) =>
    t.step({
      name,
      sanitizeOps: false,
      sanitizeResources: false,
      async fn() {
        await replica.cutLink();
        const version = await primary.admin.hget(META, "version");
        const committed = commit();
        await until(async () => await primary.admin.hget(META, "version") !== version);
        const rest = await during().finally(() => replica.mendLink());
        await committed;
        if (rest instanceof Function) await rest();
      },
    });

  await step(
    "reads of what the commits touched wait, and all others go on",
    () =>
      kv.atomic().set(["changed", 1], "new").delete(["deleted", 1]).delete(["large", 1])
        .set(["expiring", 1], "brief", { expireIn: 1 }).enqueue("job").commit(),
    async () => {
      await using late = await open(client);
      for (const handle of [kv, idle, late, ...readers]) {
        assert.deepEqual(
          await Promise.all([
            value(handle, "quiet", 0),
            value(handle, "quiet", 1),
            value(handle, "changed", 0),
            value(handle, "large", 0),
            listed(handle, { prefix: ["quiet"] }).then(({ length }) => length),
            handle.list({ prefix: ["deleted"] }, { limit: 1 }).next().then((one) =>
              one.value?.value
            ),
            handle.get(["changed", 1], { consistency: "eventual" }).then(({ value }) => value),
          ]),
          [0, null, 0, LARGE, 2, 0, "new"],
        );
      }
      const watcher = idle.watch([["changed", 1]]).getReader();
      const waiting = Promise.all([
        ...[idle, ...readers].map((handle) => value(handle, "changed", 1)),
        value(idle, "deleted", 1),
        value(idle, "expiring", 1),
        value(idle, "large", 1),
        listed(idle, { prefix: ["deleted"] }).then(({ length }) => length),
        listed(idle, { prefix: ["large"] }).then(({ length }) => length),
        watcher.read().then(({ value }) => value![0].value),
        countAll({ kv: idle }),
        countMessages({ kv: idle }).then(({ waiting }) => waiting),
        new Response(exportEntries({ prefix: ["quiet"] }, { kv: idle })).text().then(Boolean),
      ].map((read) => read.finally(() => answered++)));
      let answered = 0;
      await delay(500);
      assert.equal(answered, 0);
      return async () => {
        assert.deepEqual(await waiting, [
          "new",
          "new",
          "new",
          null,
          null,
          null,
          2,
          2,
          "new",
          11,
          1,
          true,
        ]);
        await watcher.cancel();
      };
    },
  );

  await step(
    "after a commit that lists no deletes, as those of kvkit 0.3, only entries that exist go on",
    async () => {
      const version = await primary.admin.hget(META, "version");
      await primary.admin.hset(META, "version", `${BigInt(version!) + 1n}`);
    },
    async () => {
      assert.equal(await value(idle, "quiet", 0), 0);
      const missing = value(idle, "quiet", 1);
      await assertPending(missing, 400);
      return async () => assert.equal(await missing, null);
    },
  );

  await step(
    "no handler gets a message, also after the lease of its claim",
    () => kv.enqueue("more"),
    async () => {
      const { lease } = timing;
      timing.lease = 600;
      const handled: unknown[] = [];
      const workers = await Promise.all([open(client), open(client)]);
      const listening = workers.map((one) => one.listenQueue((job) => void handled.push(job)));
      await delay(2000);
      assert.deepEqual(handled, []);
      return async () => {
        await until(() => handled.length === 2);
        await Promise.all([...workers.map((one) => one[Symbol.asyncDispose]()), ...listening]);
        timing.lease = lease;
        assert.deepEqual(handled.toSorted(), ["job", "more"]);
      };
    },
  );

  await step(
    "a handle that is closed ends its reads",
    () => kv.set(["changed", 1], 2),
    async () => {
      const closing = await openKv(client) as Deno.Kv & AsyncDisposable;
      const read = assert.rejects(
        closing.get(["changed", 1]),
        /in-sync replica 127\.0\.0\.1:\d+ has not/,
      );
      await Promise.all([closing[Symbol.asyncDispose](), read]);
    },
  );
});
