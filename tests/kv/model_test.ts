// Seeded property tests against a plain sorted model, which shares no code with the library.
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import * as fc from "fast-check";
import { multiDelete, multiSet, scan, wipe } from "@scope/kvkit/kv";
import { encodeKey } from "../../kv/database/codec/encode_key.ts";
import { anyKey, keyPart, listed, testOnBoth } from "../support/kv.ts";

type Entry = [Deno.KvKey, unknown];
const TYPES = ["object", "string", "bigint", "number", "boolean"];

function compareParts(a: Deno.KvKeyPart, b: Deno.KvKeyPart): number {
  if (typeof a !== typeof b) return TYPES.indexOf(typeof a) - TYPES.indexOf(typeof b);
  if (typeof a === "string" || typeof a === "object") {
    return Buffer.compare(Buffer.from(a as string), Buffer.from(b as string));
  }
  if (Object.is(a, b)) return 0;
  if (a === b) return Object.is(a, -0) ? -1 : 1;
  return Number.isNaN(b) || (a as number) < (b as number) ? -1 : 1;
}

function compareKeys(a: Deno.KvKey, b: Deno.KvKey): number {
  for (let i = 0; i < Math.min(a.length, b.length); i++) {
    const order = compareParts(a[i], b[i]);
    if (order) return order;
  }
  return a.length - b.length;
}

const sorted = (entries: Entry[]) => entries.toSorted(([a], [b]) => compareKeys(a, b));
const lastWins = (entries: Entry[]) =>
  sorted(entries).filter(([key], i, all) => !all[i + 1] || compareKeys(key, all[i + 1][0]) !== 0);

function matches(key: Deno.KvKey, { prefix, start, end }: Record<string, Deno.KvKey>): boolean {
  return (!prefix ||
    (key.length > prefix.length && compareKeys(key.slice(0, prefix.length), prefix) === 0)) &&
    (!start || compareKeys(key, start) >= 0) && (!end || compareKeys(key, end) < 0);
}

const anySelector = fc.oneof(
  fc.array(keyPart, { maxLength: 1 }).map((prefix) => ({ prefix })),
  anyKey.map((start) => ({ prefix: [], start })),
  anyKey.map((end) => ({ prefix: [], end })),
  fc.tuple(anyKey, anyKey).map((keys) => keys.sort(compareKeys))
    .map(([start, end]) => ({ start, end })),
);

Deno.test("encoded keys sort as the model does", async () => {
  await fc.assert(
    fc.property(anyKey, anyKey, (a, b) => {
      const [x, y] = [encodeKey(a), encodeKey(b)];
      assert.equal(x === y ? 0 : x < y ? -1 : 1, Math.sign(compareKeys(a, b)));
    }),
    { seed: 1, numRuns: 3000 },
  );
});

testOnBoth("any run of writes and deletes ends as the model does", async (kv) => {
  const step = fc.oneof(
    fc.record({ set: fc.array(fc.tuple(anyKey, fc.integer()), { maxLength: 60, size: "max" }) }),
    fc.record({ remove: fc.array(anyKey, { maxLength: 60, size: "max" }) }),
    fc.record({ selector: anySelector }),
  );
  await fc.assert(
    fc.asyncProperty(fc.array(step, { maxLength: 8 }), async (steps) => {
      await wipe({ kv });
      let model: Entry[] = [];
      for (const step of steps) {
        if ("set" in step) {
          await multiSet(step.set, { kv });
          model = lastWins([...model, ...step.set]);
        } else if ("remove" in step) {
          await multiDelete(step.remove, { kv });
          model = model.filter(([key]) => step.remove.every((gone) => compareKeys(key, gone)));
        } else {
          const kept = model.filter(([key]) => !matches(key, step.selector));
          const { count } = await multiDelete(step.selector, { kv });
          assert.equal(count, model.length - kept.length);
          model = kept;
        }
      }
      assert.deepEqual(await listed(kv), model);
    }),
    { seed: 2, numRuns: 40 },
  );
});

testOnBoth("split scans and deletes of thousands of mixed keys match the model", async (kv) => {
  const parts = (length: number) => fc.array(keyPart, { minLength: length, maxLength: length });
  const shape = fc.constantFrom([4, 3000], [3000, 4], [110, 110], [1, 12_000]);
  await fc.assert(
    fc.asyncProperty(
      fc.noShrink(shape.chain(([heads, tails]) => fc.tuple(parts(heads), parts(tails)))),
      anySelector,
      async ([heads, tails], selector) => {
        await wipe({ kv });
        const entries = heads.flatMap((head) => tails.map((tail) => [head, tail]))
          .map((key, i): Entry => [key, i]);
        await multiSet(entries, { kv });
        const model = lastWins(entries);
        const values = (entries: Entry[]) => entries.map(([, value]) => value);
        for (const range of [{ prefix: [] }, selector]) {
          const found = await Array.fromAsync(scan(range, { kv }), (e): Entry => [e.key, e.value]);
          assert.deepEqual(values(sorted(found)), values(model.filter(([k]) => matches(k, range))));
        }
        await multiDelete(selector, { kv });
        const kept = model.filter(([key]) => !matches(key, selector));
        assert.deepEqual(values(await listed(kv)), values(kept));
      },
    ),
    { seed: 3, numRuns: 6 },
  );
});
