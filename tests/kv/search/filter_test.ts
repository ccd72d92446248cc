import assert from "node:assert/strict";
import * as fc from "fast-check";
import { FieldPath, quoteFieldName } from "../../../kv/search/field_path.ts";
import { Filter } from "../../../kv/search/filter.ts";

const where = (condition: string, value: unknown) =>
  new Filter({ where: [condition] }).matches({ key: ["k"], value });
const contains = (text: string, value: unknown, key: Deno.KvKey = ["-"]) =>
  new Filter({ contains: [text] }).matches({ key, value });

Deno.test("each condition passes these values, and fails those", () => {
  const day = new Date("2026-03-01T12:00:00Z");
  const cases: [string, unknown[], unknown[]][] = [
    ["a > 500", [501, 500.5, 501n, { value: 501n }], [500, "600", null, NaN, [600], undefined]],
    ["a<=-1.5e1", [-15, -16n], [-14, -14n]],
    ["a = 9007199254740993", [9007199254740993n], [9007199254740992n, "9007199254740993"]],
    ["a = 5n", [5n, 5, "5n"], ["5"]],
    ["a = 0", [0, -0, 0n], ["", false, null]],
    ["a != paid", ["open", 5, null], ["paid", undefined]],
    ["a = New York", ["New York"], ["new york"]],
    ['a = "42"', ["42"], [42]],
    ["a = 0042", ["0042"], [42]],
    ["a = x=1", ["x=1"], ["x"]],
    ["a = O'Neil and sons", ["O'Neil and sons"], []],
    ["a = false", [false], ["false", 0, null]],
    ["a = null", [null], [undefined, {}, 0]],
    ['a = {"b":[1,"x"]}', [{ b: [1n, "x"] }], [{ b: [1] }, { b: [1, "x"], c: 1 }, []]],
    ["a >= 2026-03-01", [day, "2026-03-02"], [new Date(0), new Date(NaN), day.getTime()]],
    ["a = 2026-03-01T13:00+01:00", [day], []],
    ['a = "2026-03-01 12:00"', [day], []],
    ["a > 2026-02-30", [], [new Date("2027-01-01")]],
    ["a ~ EXAMPLE.", ["ada@example.com", ["example."]], ["examples", ["example.com"]]],
    ["a ~ 55", ["+1 555", [55n], new Set([55])], [555]],
    ["a = Deno.exit(1)", ["Deno.exit(1)"], [1]],
  ];
  for (const [condition, passing, failing] of cases) {
    for (const a of [...passing, ...failing]) {
      assert.equal(
        where(condition, { a }),
        passing.includes(a),
        `${condition}: ${Deno.inspect(a)}`,
      );
    }
  }
});

Deno.test("a path reaches own fields, elements, Map entries and the value itself", () => {
  const value = {
    by: { "first name": "Ada" },
    items: [{ sku: 7 }],
    "a.b": 1,
    é: new Map([[1, 2]]),
  };
  for (
    const condition of [
      'by."first name" = Ada',
      '.by["first name"]=Ada',
      "items[0].sku = 7",
      "items.0.sku = 7",
      "items.length = 1",
      "a.b = 1",
      '"a.b" = 1',
      "é.1 = 2",
    ]
  ) assert(where(condition, value), condition);
  assert(!where("constructor.name = Object", value));
  assert(!where("value != 1", value));
  for (const whole of [7, 7n, new Deno.KvU64(7n)]) {
    assert(where(". > 6", whole) && where("value > 6", whole) && !where(". > 7", whole));
  }
});

Deno.test("any name can be written in a path", () => {
  const property = fc.property(
    fc.array(fc.string({ unit: "binary" }), { minLength: 1 }),
    (names) => {
      const [path, ...others] = FieldPath.parseList(names.map(quoteFieldName).join("."));
      assert.deepEqual([path.names, others], [names, []]);
    },
  );
  fc.assert(property, { seed: 27, examples: [[["a.b", "[0]", '"', "", "x,y", "0", "\\"]]] });
});

Deno.test("a condition that cannot be read is refused", () => {
  const bad = ["", "total", "total >", "> 5", "total == 5", "total => 5", "total <> 5", "a..b = 1"]
    .concat("first name = Ada", 'a = "open', "a = 'x'", "a > true", "a > 1 and b < 2", "a > = 1");
  for (const text of bad) {
    assert.throws(() => new Filter({ where: [text] }), /cannot be read/, text);
  }
});

Deno.test("a warning names a field that never came up, or never with that type", () => {
  const filter = new Filter({ where: ["paid = true", "total > 1", "totl > 1", "id = 42"] });
  assert.deepEqual(filter.warnings(), []);
  filter.matches({ key: ["a"], value: { paid: false, total: 0, id: "42" } });
  const [missing, mistyped, ...others] = filter.warnings();
  assert.deepEqual([missing, others], ["No entry has the field totl.", []]);
  assert.match(mistyped, /field id never has a type that compares with 42/);
});

Deno.test("contains finds text at any depth, in any letter case", () => {
  const cycle: unknown[] = [];
  cycle.push("needle", cycle, [cycle]);
  const deep = Array.from({ length: 20_000 }).reduce((inner) => [inner], "a Needle");
  const holders = [cycle, deep, new Map([["NEEDLE", 1]]), { a: new Set([new Error("needles")]) }];
  for (const value of holders) assert(contains("neeDle", value) && !contains("hay", value));
  for (const [a, b] of [["straße", "STRASSE"], ["ΟΔΟΣ", "οδοσ"], ["é", "E\u0301"], ["İz", "iz"]]) {
    assert(contains(a, `<${b}>`) && contains(b, `<${a}>`), a);
  }
  assert(contains("a.*(\n\\", "A.*(\n\\") && !contains("a.c", "abc"));
  assert(contains("42", null, ["users", 42]) && contains("USER", null, ["users"]));
  assert(!contains("name", { name: "Ada" }));
});

Deno.test("all entries of a blob match, or none", () => {
  const head = { key: ["photos", 1, "kvkit-blob"], value: { size: 9, type: "image/png" } };
  const part = { key: [...head.key, "id", 0], value: new Uint8Array(9) };
  const verdicts = (terms: object) => [head, part].map((one) => new Filter(terms).matches(one));
  assert.deepEqual(verdicts({ contains: ["photo"] }), [true, true]);
  for (const terms of [{ where: ["size > 1"] }, { contains: ["png"] }, { contains: ["id"] }]) {
    assert.deepEqual(verdicts(terms), [false, false]);
  }
});
