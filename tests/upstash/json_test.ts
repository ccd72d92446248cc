import assert from "node:assert/strict";
import * as fc from "fast-check";
import { toJsonText } from "../../core/exact_json.ts";
import { startUpstash } from "../../fixtures/upstash/start_upstash.ts";
import { failure } from "../support/upstash.ts";

class Secretive {
  #kept = 1;
  get kept(): number {
    return this.#kept;
  }
}

Deno.test("what JSON would lose is refused, with its path", () => {
  const cases: [unknown, string][] = [
    [new Set([1]), "value is an instance of Set"],
    [{ a: { b: 1 }, c: [{}, { d: new Map() }] }, "value.c[1].d is an instance of Map"],
    [{ "a b": [[1], NaN] }, 'value["a b"][1] is NaN'],
    [{ n: Object(-Infinity) }, "value.n is -Infinity"],
    [[1, undefined], "value[1] is undefined"],
    [{ list: Array(1) }, "value.list[0] is undefined"],
    [[() => {}], "value[0] is a function"],
    [{ at: new Date(NaN) }, "value.at is an invalid Date"],
    [{ id: 1n }, "value.id is a BigInt"],
    [
      { error: Object.assign(new Error("lost"), { code: 1 }) },
      "value.error is an instance of Error",
    ],
    [
      { wrapped: { toJSON: () => ({ inner: /a/ }) } },
      "value.wrapped.inner is an instance of RegExp",
    ],
    [[Promise.resolve()], "value[0] is an instance of Promise"],
    [[Uint8Array.of(1)], "value[0] is an instance of Uint8Array"],
    [[new Headers({ a: "b" })], "value[0] is an instance of Headers"],
    [new Secretive(), "value is an instance of Secretive"],
  ];
  for (const [value, said] of cases) {
    const message = `setJson: ${said}, which JSON cannot hold`;
    assert.throws(() => toJsonText(value), { name: "TypeError", message });
  }
});

Deno.test("all else is stored as JSON.stringify gives it", () => {
  const shared = { a: null };
  const point = new (class Point {
    x = 1;
  })();
  const usual = [new Date(0), new URL("https://example.com"), point, { gone: undefined }, shared];
  const value = [...usual, shared, Object.create(null), Object("text"), { toJSON: () => null }];
  assert.equal(toJsonText(value), JSON.stringify(value));
  fc.assert(fc.property(fc.jsonValue(), (json) => toJsonText(json) === JSON.stringify(json)), {
    seed: 1,
  });
});

Deno.test("setJson stores nothing when its value or options are refused", async () => {
  await using upstash = await startUpstash([["k", "old"]]);
  const { client } = upstash;
  await failure(client.setJson("k", { tags: new Set("a") }), "INVALID_REQUEST", {
    message: /value\.tags/,
  });
  for (const options of [{ nx: "false" }, { ex: 0 }, { ex: 1, px: 1 }, { get: true }, null]) {
    await failure(client.setJson("k", 1, options as never), "INVALID_REQUEST");
  }
  assert.equal(await client.get("k"), "old");
});
