import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import { openKv } from "@scope/kvkit/kv";
import { pause } from "../../core/timers.ts";
import { until } from "../support/valkey.ts";

/** Commits without end, and keeps what it was told of each. Half of the writers race for one key. */
export async function startLedger(address: string, { padding = 0, restMs = 20 } = {}) {
  const reported: unknown[] = [];
  const kv = await openKv(address, { onError: (error) => reported.push(error) });
  const [acknowledged, refused] = [new Set<string>(), new Set<string>()];
  let [isOver, lastAt, longestPauseMs] = [false, performance.now(), 0];

  async function write(races: boolean): Promise<void> {
    const id = crypto.randomUUID();
    const operation = kv.atomic().set(["ledger", id], 1);
    if (padding) operation.set(["padding", id[0]], "x".repeat(padding));
    if (races) operation.check(await kv.get(["last"])).set(["last"], id);
    ((await operation.commit()).ok ? acknowledged : refused).add(id);
    longestPauseMs = Math.max(longestPauseMs, performance.now() - lastAt);
    lastAt = performance.now();
  }
  const writers = [false, false, true, true].map(async (races) => {
    for (; !isOver; await delay(restMs)) await write(races).catch(() => delay(100));
  });
  const stop = () => (isOver = true, Promise.all(writers));

  async function advance(): Promise<void> {
    const before = acknowledged.size;
    await until(() => acknowledged.size > before + 20);
  }
  await advance();
  return {
    kv,
    acknowledged,
    /** Waits until more commits have been acknowledged than can be pending at once. */
    advance,
    /** The longest time between two answers, from the start of `event` until commits go on. */
    async pauseOf(event: () => Promise<unknown>): Promise<number> {
      longestPauseMs = 0;
      await event();
      await advance();
      return Math.round(longestPauseMs);
    },
    /** Stops, and checks that all that was acknowledged is there, and nothing that was refused. */
    async verify(): Promise<void> {
      await advance();
      await stop();
      using fresh = await openKv(address);
      const entries = await Array.fromAsync(fresh.list({ prefix: ["ledger"] }, { batchSize: 500 }));
      const found = new Set(entries.map(({ key }) => key[1]));
      const lost = acknowledged.difference(found).size;
      assert.equal(lost, 0, `${lost} of ${acknowledged.size} acknowledged commits are lost`);
      assert.equal(refused.intersection(found).size, 0, "A commit that gave ok: false was applied");
      assert.deepEqual(reported, []);
    },
    async [Symbol.asyncDispose]() {
      await stop();
      await (kv as Deno.Kv & AsyncDisposable)[Symbol.asyncDispose]();
    },
  };
}

/** What `call` gives within `ms`, or its error as text, or else undefined. */
export function within(call: Promise<unknown>, ms: number): Promise<unknown> {
  const over = new AbortController();
  return Promise.race([call.catch(String), pause(ms, over.signal)]).finally(() => over.abort());
}

export async function assertPending(call: Promise<unknown>, ms: number): Promise<void> {
  assert.equal(await within(call.then(() => "answered"), ms), undefined);
}
