import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { startValkey } from "@scope/kvkit/fixtures";
import { countMessages, listMessages, multiSet, openKv, stopListening } from "@scope/kvkit/kv";
import { listed, numbered } from "../../../support/kv.ts";
import { assertExpiry, HOUR } from "../../../support/kv_backup.ts";
import { tempDir } from "../../../support/run_deno.ts";
import { seeded } from "../../../support/seeded.ts";
import { until } from "../../../support/valkey.ts";
import { follow } from "./follower.ts";

/** An app that writes, deletes and enqueues, and knows what its store should hold. */
class App {
  readonly users = new Map(numbered(500).map(([, id]) => [id as number, id]));
  readonly delivered: number[] = [];
  sent = 0;
  readonly #random = seeded(19);

  /** Runs on `kv` until it is disposed of. */
  start(kv: Deno.Kv): AsyncDisposable {
    let isRunning = true;
    const listening = this.listen(kv);
    const writing = (async () => {
      for (; isRunning; await sleep(2)) await this.#step(kv);
    })();
    return {
      [Symbol.asyncDispose]: async () => {
        isRunning = false;
        await writing;
        await stopListening({ kv });
        await listening;
        // These wait for the move, however slow the machine is.
        for (let late = 0; late < 5; late++) await this.#step(kv);
      },
    };
  }

  listen(kv: Deno.Kv): Promise<void> {
    return kv.listenQueue((message) => void this.delivered.push(message));
  }

  async #step(kv: Deno.Kv): Promise<void> {
    const [written, deleted, number] = [this.#random(600), this.#random(600), this.sent++];
    await kv.atomic().set(["n", written], number).delete(["n", deleted]).sum(["steps"], 1n)
      .enqueue(number, { delay: this.#random(800) }).commit();
    this.users.set(written, number).delete(deleted);
  }

  async assertHeldBy(kv: Deno.Kv): Promise<void> {
    const users = [...this.users].sort(([a], [b]) => a - b).map((
      [id, value],
    ) => [["n", id], value]);
    const steps = new Deno.KvU64(BigInt(this.sent));
    assert.deepEqual(await listed(kv), [...users, [["session"], 1], [["steps"], steps]]);
  }
}

Deno.test("a running app moves from a file to Valkey and back, with its queue", async () => {
  await using folder = await tempDir();
  await using server = await startValkey();
  const openFile = () => openKv(`${folder.path}/app.db`);
  const openServer = () => openKv(server.client);
  const expiresAt = Date.now() + HOUR;
  {
    using kv = await openFile();
    await multiSet([...numbered(500), { key: ["session"], value: 1, expiresAt }], { kv });
    await kv.enqueue("reminder", { delay: 7 * 24 * HOUR });
  }
  const app = new App();
  for (const [openOld, openNew] of [[openFile, openServer], [openServer, openFile]]) {
    using appKv = await openOld();
    using from = await openOld();
    using to = await openNew();
    await using follower = follow(from, to, { queue: true });
    {
      await using _running = app.start(appKv);
      await follower.pass();
      await follower.pass(({ count, deleted, whole }) => count && deleted && !whole);
    }
    const { ok, messages } = await follower.finish();
    assert(ok && messages! >= 5);
    await app.assertHeldBy(to);
    await assertExpiry(to, ["session"], expiresAt);
  }

  using kv = await openFile();
  const listening = app.listen(kv);
  await until(async () => {
    const { waiting, delayed, running } = await countMessages({ kv });
    return app.delivered.length >= app.sent && waiting + running + delayed === 1;
  });
  await stopListening({ kv });
  await listening;
  assert.deepEqual(app.delivered.sort((a, b) => a - b), [...Array(app.sent).keys()]);
  const [{ value }] = await Array.fromAsync(listMessages({ kv }));
  assert.equal(value, "reminder");
});
