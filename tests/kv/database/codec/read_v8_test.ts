import assert from "node:assert/strict";
import v8 from "node:v8";
import * as fc from "fast-check";
import { tempKv } from "@scope/kvkit/fixtures";
import { multiSet, scan, wipe } from "@scope/kvkit/kv";
import { readV8, UNCOMMON } from "../../../../kv/database/codec/read_v8.ts";
import { serialize } from "../../../../kv/database/codec/value.ts";
import { numbered } from "../../../support/kv.ts";
import { anyValue } from "../../../support/kv_values.ts";

const buffer = new Uint8Array([1, 2, 3, 4, 5, 6, 7, 8]).buffer;
const cycle = { list: [] as unknown[], map: new Map() };
cycle.list.push(cycle, cycle.map.set(cycle, new Set([cycle.list])));

const COMMON = [
  [0, -0, -1, 2 ** 30, 2 ** 31 - 1, -(2 ** 31), 2 ** 32 - 1, 0.1, NaN],
  [0n, -1n, 2n ** 64n, -(3n ** 200n)],
  ["", "é\0\x80\xff", "\xff".repeat(13), "x".repeat(60_000), "\ufeff€\ud800", "€".repeat(32_000)],
  { 1: "a", 4294967295: "b", "-1": "c", constructor: null, length: undefined, on: true },
  Object.assign([1, 2], { name: "€" }),
  Object.assign(Array(3), { 1: "hole" }),
  [new Date(1), new Map([[{}, []]]), new Set(["€", 1])],
  [new Int16Array(buffer, 2, 2), new DataView(buffer, 1), buffer, new Float64Array(buffer)],
  cycle,
];

Deno.test("the common types are read without node:v8, and as it reads them", () => {
  for (const value of COMMON) assert.deepEqual(readV8(serialize(value)), value);
  const [view, , whole] = readV8(serialize(COMMON[7])) as [Int16Array, unknown, ArrayBuffer];
  assert.equal(view.buffer, whole);
  const copy = readV8(serialize(cycle)) as typeof cycle;
  assert(copy.list[0] === copy && copy.map.get(copy).has(copy.list));
});

Deno.test("the others, and bytes that are cut, are left to V8", () => {
  const others = [/a/, new Error("a"), Object(1), JSON.parse('{"__proto__":1}'), Array(1e9)];
  for (const value of others) assert.equal(readV8(serialize([value])), UNCOMMON);
  const whole = serialize(COMMON.toSpliced(2, 1));
  for (let length = 0; length < whole.length; length++) {
    assert.equal(readV8(whole.subarray(0, length)), UNCOMMON);
  }
});

Deno.test("a damaged value that V8 reads is read alike, or left to it", () => {
  const whole = serialize([
    { a: 1, b: "text" },
    [0.5, "€"],
    new Map([[1n, null]]),
    new Set([true]),
  ]);
  fc.assert(
    fc.property(fc.nat(whole.length - 1), fc.nat(255), (at, byte) => {
      const damaged = new Uint8Array(whole).with(at, byte);
      const ours = readV8(damaged);
      let theirs;
      try {
        theirs = v8.deserialize(damaged);
      } catch {
        return;
      }
      if (ours !== UNCOMMON) assert.deepEqual(ours, theirs);
    }),
    { seed: 9, numRuns: 2000 },
  );
});

Deno.test("any values that Deno wrote to a file are read as Deno reads them", async () => {
  await using kv = await tempKv();
  await fc.assert(
    fc.asyncProperty(fc.array(anyValue), async (values) => {
      await wipe({ kv });
      assert((await multiSet(numbered(values.length, "n", (i) => values[i]), { kv })).ok);
      assert.deepEqual(
        await Array.fromAsync(scan({ prefix: [] }, { kv })),
        await Array.fromAsync(kv.list({ prefix: [] })),
      );
    }),
    { seed: 8, numRuns: 150, examples: [[COMMON.toSpliced(2, 1)]] },
  );
});
