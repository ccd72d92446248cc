// A value that one store took goes into another, however near the limit it is.
import assert from "node:assert/strict";
import { startRemoteKv, startValkey, tempKv } from "@scope/kvkit/fixtures";
import {
  copy,
  diff,
  exportEntries,
  importEntries,
  multiSet,
  openKv,
  replaceLocalDataWithRemote,
} from "@scope/kvkit/kv";

/** Parsing gives arrays that V8 writes without their indexes. */
const parsed = (length: number, item: (index: number) => unknown) =>
  JSON.parse(JSON.stringify(Array.from({ length }, (_, index) => item(index))));

function* fullValues(): Generator<[Deno.KvKey, unknown]> {
  const cycle = parsed(60_000, () => null);
  cycle[0] = cycle;
  const values = [
    parsed(7000, (i) => i + 0.5),
    parsed(17_000, (i) => i),
    { tags: parsed(9000, (i) => `k${i % 1000}`), since: new Date(0), id: 1n },
    new Map([[1, new Set([parsed(30_000, (i) => i % 60)])]]),
    { pattern: /only V8 reads this/, flags: parsed(60_000, () => true) },
    cycle,
    "x".repeat(65_000),
  ];
  for (const [index, value] of values.entries()) yield [["東京", index], value];
}

Deno.test("long arrays are restored, copied and pulled", async () => {
  await using file = await tempKv();
  await using remote = await startRemoteKv();
  await using valkey = await startValkey();
  for (const [key, value] of fullValues()) await file.set(key, value);
  for (const [key, value] of fullValues()) await remote.kv.set(key, value);
  const backupOf = (kv: Deno.Kv) => exportEntries({ prefix: [] }, { kv });
  const ways = {
    restore: (kv: Deno.Kv) => importEntries(backupOf(file), { kv }),
    restoreOfRemote: (kv: Deno.Kv) => importEntries(backupOf(remote.kv), { kv }),
    copy: (kv: Deno.Kv) => copy(file, kv),
    copyOfRemote: (kv: Deno.Kv) => copy(remote.kv, kv),
    pull: (kv: Deno.Kv) => replaceLocalDataWithRemote(remote.kv, undefined, { kv }),
    generator: (kv: Deno.Kv) => multiSet(fullValues(), { kv }),
  };
  for (const [name, move] of Object.entries(ways)) {
    await using inFile = await tempKv();
    using onValkey = await openKv(valkey.client, { name });
    for (const kv of [inFile, onValkey]) {
      assert.equal((await copy(remote.kv, kv, { dryRun: true })).count, 7);
      const { count, failedKeys } = await move(kv);
      assert.deepEqual([count, failedKeys], [7, undefined], name);
      assert.deepEqual(await Array.fromAsync(diff(file, kv)), [], name);
      const { value: cycle } = await kv.get<unknown[]>(["東京", 5]);
      assert(cycle![0] === cycle, name);
    }
  }
});

Deno.test("whole numbers stay short in records whose like held fractions", async () => {
  await using kv = await tempKv();
  const points = Array.from({ length: 7000 }, (_, i) => ({ x: i === 0 ? 0.5 : 1 }));
  const tooLarge = parsed(8000, (i) => i + 0.5);
  const { count, failedKeys } = await multiSet([[["a"], points], [["b"], tooLarge]], { kv });
  assert.deepEqual([count, failedKeys], [1, [["b"]]]);
  assert.deepEqual((await kv.get(["a"])).value, points);
});

Deno.test("views that share a buffer are restored, though each is most of the limit", async () => {
  const { buffer } = crypto.getRandomValues(new Uint8Array(40_000));
  await using old = await tempKv([
    [["two"], { bytes: new Uint8Array(buffer), words: new Uint32Array(buffer) }],
    [["with its buffer"], [buffer, new DataView(buffer)]],
    [["many"], Array.from({ length: 1000 }, (_, offset) => new Uint8Array(buffer, offset))],
  ]);
  await using kv = await tempKv();
  const result = await importEntries(exportEntries({ prefix: [] }, { kv: old }), { kv });
  assert.deepEqual(result, { ok: true, count: 3, skipped: 0 });
  assert.deepEqual(await Array.fromAsync(diff(old, kv)), []);
});
