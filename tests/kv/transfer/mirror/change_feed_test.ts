import assert from "node:assert/strict";
import { startValkey } from "@scope/kvkit/fixtures";
import { deleteMessages, listMessages, openKv, processQueue, retryMessages } from "@scope/kvkit/kv";
import { Operation } from "../../../../core/bulk/operation.ts";
import { backendOf } from "../../../../kv/backends/backend_of.ts";
import { EVERYTHING, Selection } from "../../../../kv/bulk/read/selection.ts";
import { deserialize } from "../../../../kv/database/codec/value.ts";
import type { StoredMessage } from "../../../../kv/database/queue.ts";
import { workersOf } from "../../../../kv/database/handles.ts";
import { changeFeedOf } from "../../../../kv/transfer/mirror/change_feed.ts";
import { HOUR } from "../../../support/kv_backup.ts";
import { FILE_SIZES } from "../../../support/large_file.ts";
import { seeded } from "../../../support/seeded.ts";
import { onEveryClient } from "../../backends/redis/clients.ts";

const QUIET = { onError() {} };

/** Builds a queue from the feed's pages alone. */
function replicaOf(kv: Deno.Kv) {
  const options = { selection: new Selection(EVERYTHING), queue: workersOf(kv).queue };
  const feed = changeFeedOf(backendOf(kv), options);
  const messages = new Map<string, StoredMessage>();
  return {
    /** `meanwhile` runs after the state is taken, and before it is read. */
    pass: (meanwhile?: () => Promise<unknown>) =>
      new Operation<Deno.KvKey>({}).run(async (operation) => {
        await using changes = await feed.next(operation);
        await meanwhile?.();
        const { isWhole, pages } = changes.messages!;
        if (isWhole) messages.clear();
        let read = 0;
        for await (const { present, gone } of pages) {
          for (const id of gone) messages.delete(id);
          for (const message of present) messages.set(message.id, message);
          read += present.length + gone.length;
        }
        await Array.fromAsync(changes.changed ?? []);
        return { isWhole, read, held: summary([...messages.values()]) };
      }),
    [Symbol.asyncDispose]: () => feed[Symbol.asyncDispose](),
  };
}

function summary(messages: StoredMessage[]): string[] {
  return messages.map((one) =>
    `${one.id} ${deserialize(one.payload)} ${one.state} ${one.failures} ${one.error}`
  ).sort();
}

async function live(kv: Deno.Kv): Promise<string[]> {
  return summary((await Array.fromAsync(workersOf(kv).queue.list())).flat());
}

async function enqueue(kv: Deno.Kv, count: number, delay: number): Promise<void> {
  for (let done = 0; done < count; done += 500) {
    const atomic = kv.atomic();
    for (let n = done; n < Math.min(count, done + 500); n++) atomic.enqueue(n, { delay });
    await atomic.commit();
  }
}

async function followsEveryChange(kv: Deno.Kv): Promise<void> {
  const random = seeded(28);
  const someIds = async () =>
    (await Array.fromAsync(listMessages({ kv }))).filter(({ value }) =>
      typeof value === "string" && random(3) === 0
    ).map(({ id }) => id);
  const steps = [
    () => kv.enqueue("now", { backoffSchedule: random(2) ? [] : [HOUR] }),
    () =>
      kv.atomic().enqueue("later", { delay: HOUR, backoffSchedule: [HOUR] }).enqueue("now", {
        backoffSchedule: [],
      })
        .commit(),
    () => processQueue(() => assert(random(2), "fäiled"), { kv }),
    async () => retryMessages(await someIds(), { kv }),
    async () => deleteMessages(await someIds(), { kv }),
  ];
  const change = async () => {
    for (let left = random(5); left > 0; left--) await steps[random(steps.length)]();
  };
  await enqueue(kv, 600, 24 * HOUR);
  await using replica = replicaOf(kv);
  for (let round = 0; round < 15; round++) {
    await change();
    const expected = await live(kv);
    const { isWhole, read, held } = await replica.pass(change);
    assert.deepEqual(held, expected);
    assert.equal(isWhole, round === 0);
    assert(isWhole || read < 40, `${read}`);
  }
}

for (const [size, openFile] of FILE_SIZES) {
  Deno.test(`${size}: each state has the queue as it was, and reads only its changes`, async () => {
    await using file = await openFile();
    using kv = await openKv(file.path, QUIET);
    await followsEveryChange(kv);
  });
}

onEveryClient({
  async "each state has the queue as it was, and reads only its changes"({ client }) {
    using kv = await openKv(client, QUIET);
    await followsEveryChange(kv);
  },
});

for (const [size, openFile] of FILE_SIZES) {
  Deno.test(`${size}: a message that Deno's own handle enqueues or handles is noticed`, async () => {
    await using kv = await openFile();
    await using replica = replicaOf(kv);
    await replica.pass();
    const own = await Deno.openKv(kv.path);
    await own.atomic().enqueue("now").enqueue("later", { delay: HOUR }).commit();
    assert.equal((await replica.pass()).held.length, 2);
    const [started, mayEnd] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
    const listening = own.listenQueue(() => (started.resolve(), mayEnd.promise));
    await started.promise;
    assert.match((await replica.pass()).held.join(), /now running/);
    mayEnd.resolve();
    while ((await live(kv)).length > 1);
    own.close();
    await listening;
    assert.deepEqual((await replica.pass()).held, await live(kv));
  });
}

/** What version 0.3 sends: it keeps a snapshot's entries right, and knows nothing of its queue. */
const OLD_ENQUEUE = `
local stem = "kvkit:{default}:"
local version = string.format("%.0f", redis.call("HGET", stem .. "meta", "version") + 1)
local snapshots = redis.call("HGET", stem .. "meta", "snapshots"):match(":.*")
redis.call("HSET", stem .. "meta", "version", version, "snapshots", version .. snapshots)
redis.call("HSET", stem .. "messages", version .. "abcd0000", "[[],[]]\\n\\195\\191\\15I\\2")
redis.call("ZADD", stem .. "queue", 9e12, version .. "abcd0000")`;
const OLD_FINISH = `
local stem = "kvkit:{default}:"
for _, id in ipairs(redis.call("ZRANGE", stem .. "queue", 0, ARGV[1] - 1)) do
  redis.call("ZREM", stem .. "queue", id)
  redis.call("HDEL", stem .. "messages", id, id .. ":")
end`;

Deno.test("a writer that saves no messages is noticed, and each state is still right", async () => {
  await using server = await startValkey();
  using kv = await openKv(server.client);
  const oldWrites = async (finished = 1) => {
    await server.client.call("EVAL", OLD_ENQUEUE, "0");
    await server.client.call("EVAL", OLD_FINISH, "0", `${finished}`);
  };
  await enqueue(kv, 2500, 0);
  await using replica = replicaOf(kv);
  await replica.pass();
  // The queue keeps its size, and a writer that helps comes afterwards.
  await oldWrites();
  await kv.enqueue("helped");
  let expected = await live(kv);
  const mixed = await replica.pass(() => oldWrites(100));
  assert.deepEqual([mixed.isWhole, mixed.held], [true, expected]);
  expected = await live(kv);
  assert.deepEqual((await replica.pass()).held, expected);

  await kv.enqueue("helped again");
  await assert.rejects(replica.pass(oldWrites), /kvkit 0\.3/);
  await using overtaken = replicaOf(kv);
  await assert.rejects(overtaken.pass(() => oldWrites(2100)), /kvkit 0\.3/);
});
