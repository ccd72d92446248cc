import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { startRemoteKv, tempKv } from "@scope/kvkit/fixtures";
import {
  count,
  countAll,
  exportEntries,
  importEntries,
  multiSet,
  scan,
  wipe,
} from "@scope/kvkit/kv";
import { listed, numbered, testOnBoth } from "../../support/kv.ts";

const scrambled = (i: number) => Math.imul(i + 1, 2654435761) >>> 0;
const SPREADS: Record<string, (i: number) => Deno.KvKey> = {
  numbers: (i) => ["k", i],
  "hex ids": (i) => ["k", scrambled(i).toString(16).padStart(8, "0")],
  "decimal strings": (i) => [`user:${i}`],
  bigints: (i) => [2n ** 70n + BigInt(i)],
  bytes: (i) => [new Uint8Array(new Uint32Array([scrambled(i)]).buffer)],
  "a few large groups": (i) => [["orders", "users", 7, true][i % 4], "by-id", i],
  "one far outlier": (i) => ["k", i === 0 ? 1e300 : i],
};

for (const [name, keyOf] of Object.entries(SPREADS)) {
  Deno.test(`a scan of ${name} sees each key once, with several readers`, async () => {
    const length = 20_000;
    await using remote = await startRemoteKv(Array.from({ length }, (_, i) => [keyOf(i), i]));
    let [open, mostOpen] = [0, 0];
    remote.fault = async () => {
      mostOpen = Math.max(mostOpen, ++open);
      await sleep(20);
      open--;
    };
    const entries = await Array.fromAsync(scan<number>({ prefix: [] }, { kv: remote.kv }));
    assert.deepEqual(entries.map(({ value }) => value).sort((a, b) => a - b), [
      ...Array(length).keys(),
    ]);
    assert(mostOpen >= 3, `${mostOpen} requests at once`);
    assert(remote.requests.read <= 100, `${remote.requests.read} requests`);
  });
}

Deno.test("a small store costs a request or two", async () => {
  for (const [length, requests] of [[0, 1], [99, 1], [100, 2], [1000, 2]]) {
    await using remote = await startRemoteKv(numbered(length));
    assert.equal(await countAll({ kv: remote.kv }), length);
    assert.equal(remote.requests.read, requests);
  }
});

Deno.test("pages shrink for large values, and a waiting caller holds the readers back", async () => {
  await using remote = await startRemoteKv(numbered(1000, "n", () => new Uint8Array(60_000)));
  const entries = scan({ prefix: [] }, { kv: remote.kv });
  await entries.next();
  await sleep(100);
  assert.equal(remote.requests.read, 2);
  assert.equal((await Array.fromAsync(entries)).length, 999);
  assert(remote.requests.read > 25, `${remote.requests.read} requests`);
});

testOnBoth("break ends a scan with nothing left running, and the store open", async (kv) => {
  let seen = 0;
  for await (const _ of scan({ prefix: [] }, { kv })) if (++seen === 4000) break;
  assert.equal(await countAll({ kv }), 10_000);
}, numbered(10_000));

testOnBoth("keys of the greatest length end a page", async (kv) => {
  await multiSet(numbered(2500, "k".repeat(2037)), { kv });
  assert.equal(await countAll({ kv }), 2500);
  assert.equal((await wipe({ kv })).count, 2500);
});

testOnBoth("a prefix matches neither itself nor a longer first part", async (kv) => {
  await multiSet([[["user"], 0], [["user\0", 1], 0], [["users", 1], 0]], { kv });
  assert.equal(await count({ prefix: ["user"] }, { kv }), 6000);
  assert.equal(await count({ prefix: ["user"], start: ["user", 10] }, { kv }), 5990);
  assert.equal(await count({ prefix: ["user"], end: ["user", 5990] }, { kv }), 5990);
  assert.equal(await count({ start: ["user"], end: ["users"] }, { kv }), 6002);
}, numbered(6000, "user"));

testOnBoth("keys with a NaN of either sign are found and deleted", async (kv) => {
  const [plus, minus] = [0x7ff8n, 0xfff8n]
    .map((top) => new Float64Array(new BigUint64Array([top << 48n]).buffer));
  for (let i = 0; i < 120; i++) {
    for (const nan of [plus, minus]) await kv.set(["n", nan[0], i], "NaN");
  }
  assert.equal(await countAll({ kv }), 440);
  await using restored = await tempKv();
  const result = await importEntries(exportEntries({ prefix: [] }, { kv }), { kv: restored });
  assert.deepEqual(result, { ok: true, count: 440, skipped: 0 });
  assert.equal((await restored.get(["n", minus[0], 7])).value, "NaN");
  assert.equal((await wipe({ kv })).count, 440);
  assert.deepEqual(await listed(kv), []);
}, numbered(200));
