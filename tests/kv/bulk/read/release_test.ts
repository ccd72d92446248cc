import assert from "node:assert/strict";
import { startRemoteKv, tempKv } from "@scope/kvkit/fixtures";
import { multiGet, scan } from "@scope/kvkit/kv";

const SIZE = 20_000;
const VALUES = [
  "x".repeat(SIZE),
  new Uint8Array(SIZE).fill(200),
  { view: new Float64Array(SIZE / 8).fill(1.5) },
  // Only V8 itself reads a RegExp.
  { view: new Uint8Array(SIZE).fill(7), pattern: /a/ },
  "small",
];
const ROWS = VALUES.map((value, id): [Deno.KvKey, unknown] => [[id], value]);

Deno.test("freeing a read's buffers harms no value, and no other read of its tick", async () => {
  await using file = await tempKv(ROWS);
  await using remote = await startRemoteKv(ROWS);
  for (const kv of [file, remote.kv]) {
    const keys = ROWS.map(([key]) => key);
    const reads = await Promise.all([
      multiGet(keys, { kv }),
      multiGet(keys, { kv }),
      Array.fromAsync(scan({ prefix: [] }, { kv })),
      Promise.all(keys.map((key) => kv.get(key))),
    ]);
    for (const entries of reads) assert.deepEqual(entries.map(({ value }) => value), VALUES);
  }
});
