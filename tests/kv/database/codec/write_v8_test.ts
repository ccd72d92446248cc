import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import v8 from "node:v8";
import * as fc from "fast-check";
import { serialize } from "../../../../kv/database/codec/value.ts";
import { writeV8 } from "../../../../kv/database/codec/write_v8.ts";

const show = (value: unknown) => Deno.inspect(value, { depth: 20, iterableLimit: 1000 });

Deno.test("V8 reads what the plain writer writes, and its own bytes are no fewer", () => {
  let written = 0;
  const values = fc.anything({ stringUnit: "binary", withDate: true, withSparseArray: true });
  const texts = fc.array(fc.constantFrom("é", "\ud800", "東", "\0")).map((units) => units.join(""));
  fc.assert(
    fc.property(fc.oneof(values, fc.array(texts), fc.integer()), (value) => {
      const bytes = writeV8(value);
      if (!bytes) return;
      written++;
      assert.equal(show(v8.deserialize(bytes)), show(value));
      assert(bytes.length <= v8.serialize(value).length);
    }),
    { seed: 15, numRuns: 3000 },
  );
  assert(written > 2000, `${written} values were plain`);
});

Deno.test("shared objects, cycles and the extras of an array are left to V8, and kept", () => {
  const [shared, cycle] = [{}, { self: {} }];
  cycle.self = cycle;
  const uneven = Object.assign(Array(1), { name: "a" });
  for (const value of [[shared, shared], cycle, uneven, JSON.parse('{"__proto__":{"1":2}}')]) {
    assert.equal(writeV8(value), undefined);
    assert.equal(show(v8.deserialize(serialize(value))), show(value));
  }
  const [first, second] = v8.deserialize(serialize([shared, shared]));
  assert.equal(first, second);
});

Deno.test("every supported Deno writes the bytes that 2.9.6 wrote, and its own V8 reads them", () => {
  const written = "ff0f41055222016183024202003e5668000200275a1002000000000000002c01" +
    "7e02080000732201e9240005";
  const growing = new ArrayBuffer(2, { maxByteLength: 8 });
  const value = [/a/giv, new Float16Array([1.5]), new Set([2n]), growing, Object("é")];
  assert.equal(Buffer.from(serialize(value)).toString("hex"), written);
  assert.equal(show(v8.deserialize(Buffer.from(written, "hex"))), show(value));
});
