import assert from "node:assert/strict";
import { valueChanges } from "../../../../kv/transfer/compare/value_changes.ts";

Deno.test("it names the smallest parts that differ", () => {
  const before = {
    id: 1,
    items: [{ price: 5 }, 2],
    tags: new Map([["a", 1]]),
    "a b": new Date(0),
    old: undefined,
  };
  const after = {
    tags: new Map([["a", 2]]),
    id: 1,
    items: [{ price: 6 }],
    "a b": new Date(1),
    note: null,
  };
  assert.deepEqual(valueChanges(before, after), [
    { path: "items[0].price", kind: "changed", before: 5, after: 6 },
    { path: "items[1]", kind: "deleted", before: 2 },
    { path: 'tags["a"]', kind: "changed", before: 1, after: 2 },
    { path: '["a b"]', kind: "changed", before: new Date(0), after: new Date(1) },
    { path: "old", kind: "deleted", before: undefined },
    { path: "note", kind: "added", after: null },
  ]);
});

Deno.test("values of two kinds differ as a whole, and a cycle ends", () => {
  assert.deepEqual(valueChanges([1], { 0: 1 }), [{
    path: "",
    kind: "changed",
    before: [1],
    after: { 0: 1 },
  }]);
  assert.deepEqual(valueChanges({ a: 1 }, { a: 1 }), []);
  const [a, b] = [1, 2].map((n) => {
    const value: Record<string, unknown> = { n };
    return value.self = value;
  });
  assert.deepEqual(valueChanges(a, b), [{ path: "n", kind: "changed", before: 1, after: 2 }]);
});
