import assert from "node:assert/strict";
import * as fc from "fast-check";
import { valueTable } from "../../ui/values/fields.ts";
import { readLiteral } from "../../ui/values/read_literal.ts";
import { writeLiteral } from "../../ui/values/write_literal.ts";
import { anyValue } from "../support/kv_values.ts";

const edited = <Value>(value: Value) =>
  readLiteral(writeLiteral(value).replace('"old"', '"new"'), value) as Value;

Deno.test("any value comes through an edit beside it, and JSON reads as JSON", () => {
  fc.assert(
    fc.property(anyValue, (value) => {
      assert.deepEqual(edited({ name: "old", value }), { name: "new", value });
      const text = writeLiteral(value);
      if (!text.includes("Kept(")) assert.deepEqual(readLiteral(text), value);
    }),
    { seed: 1, numRuns: 300 },
  );
  fc.assert(
    fc.property(fc.json(), (json) => assert.deepEqual(readLiteral(json), JSON.parse(json))),
    { seed: 1 },
  );
});

Deno.test("an edit keeps what text cannot show", async () => {
  const shared = { list: [1] };
  const { buffer } = new Uint8Array([1, 2, 3, 4]);
  const key = await crypto.subtle.generateKey({ name: "AES-GCM", length: 128 }, false, ["encrypt"]);
  const value = {
    name: "old",
    a: shared,
    b: shared,
    view: new Uint8Array(buffer, 2),
    key,
    inner: { root: {} },
  };
  value.inner.root = value;
  const result = edited(value);
  assert.equal(result.name, "new");
  assert(result.a === result.b && result.view.buffer === buffer && result.key === key);
  assert.equal(result.inner.root, result);
  assert.deepEqual([...readLiteral("Set([2, 1])", new Set([1, 2])) as Set<number>], [2, 1]);
});

Deno.test("a value that is small to store and huge to spell out is shown and edited", () => {
  let [wide, deep]: unknown[] = ["leaf", "leaf"];
  for (let level = 0; level < 60; level++) wide = [wide, wide];
  for (let level = 0; level < 500; level++) deep = { deep };
  for (const value of [wide, deep]) {
    assert(String(valueTable(value)).length < 5_000_000);
    assert.equal(edited({ name: "old", value }).value, value);
  }
});

Deno.test("what cannot be read is refused with its line", () => {
  const cases = {
    "": /expected a value.*the end/,
    "{\n a: 1,\n a: 2}": /Line 3: .*twice/,
    "[1 2]": /a comma/,
    "1 2": /expected the end/,
    '"open': /expected a value/,
    "9007199254740993": /too large to keep exactly/,
    'Date("2026-02-30T00:00:00Z")': /a date is written as/,
    '[KvU64("1")]': /inside another value/,
    'Kept("Error: moved")': /cannot be changed or moved/,
    "[Circular(2)]": /points at nothing/,
    "Deno.exit(1)": /expected a value/,
    ["[".repeat(100_000)]: /too deeply/,
  };
  for (const [text, message] of Object.entries(cases)) {
    assert.throws(() => readLiteral(text), { name: "SyntaxError", message });
  }
  assert.deepEqual(readLiteral('{ at: new Date("2026-01-01T00:00:00Z"), }'), {
    at: new Date("2026"),
  });
});
