import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import * as fc from "fast-check";
import { tempKv } from "@scope/kvkit/fixtures";
import { diff, exportEntries, importEntries, multiSet, wipe } from "@scope/kvkit/kv";
import { bulkError } from "../../support/bulk_error.ts";
import { anyKey, listed, numbered, testOnBoth } from "../../support/kv.ts";
import { anyValue } from "../../support/kv_values.ts";

const backupOf = (kv: Deno.Kv) => new Response(exportEntries({ prefix: [] }, { kv })).text();
const unstamped = (backup: string) => backup.replaceAll(/,"versionstamp":"\w+","kvkit":{.*?}/g, "");
const line = (name: string, value: string) =>
  `{"key":[{"type":"string","value":"${name}"}],"value":${value}}`;
const ONE = '{"type":"number","value":1}';
const nested = (depth: number) => Array(depth).fill(0).reduce((inner) => [inner], 1);

// Format 1 as it was first released. These lines must read the same in every later release.
const FORMAT_1: [unknown, string][] = [
  ["é\n\ud800", '{"type":"string","value":"é\\n\\ud800"}'],
  [-0, '{"type":"number","value":-0}'],
  [-Infinity, '{"type":"number","value":"-Infinity"}'],
  [-(10n ** 20n), '{"type":"bigint","value":"-100000000000000000000"}'],
  [false, '{"type":"boolean","value":false}'],
  [null, '{"type":"null","value":null}'],
  [undefined, '{"type":"undefined"}'],
  [new Deno.KvU64(9n), '{"type":"KvU64","value":"9"}'],
  [[1], `{"type":"Array","value":[${ONE}]}`],
  [new Set([1]), `{"type":"Set","value":[${ONE}]}`],
  [new Map([[1, 1]]), `{"type":"Map","value":[[${ONE},${ONE}]]}`],
  [JSON.parse('{"__proto__":1}'), `{"type":"object","value":{"__proto__":${ONE}}}`],
  [{ constructor: 1 }, `{"type":"object","value":{"constructor":${ONE}}}`],
  [new Date(86_400_000), '{"type":"Date","value":"1970-01-02T00:00:00.000Z"}'],
  [/a\/b/gu, '{"type":"RegExp","value":"/a\\\\/b/gu"}'],
  [new Uint8Array([251, 255]), '{"type":"Uint8Array","value":"-_8","byteLength":2}'],
  [new Int16Array([1, -2]), '{"type":"Int16Array","value":"AQD-_w","byteLength":4}'],
  [new ArrayBuffer(1), '{"type":"ArrayBuffer","value":"AA","byteLength":1}'],
  [new DataView(new ArrayBuffer(1)), '{"type":"DataView","value":"AA","byteLength":1}'],
  [
    Object.assign(new URIError("no", { cause: 1 }), { stack: "here" }),
    `{"type":"URIError","value":{"message":"no","cause":${ONE},"stack":"here"}}`,
  ],
];
const NAMES = FORMAT_1.map((_, i) => `k${10 + i}`);
const ENTRIES = FORMAT_1.map(([value], i): [Deno.KvKey, unknown] => [[NAMES[i]], value]);
const BACKUP = FORMAT_1.map(([, json], i) => `${line(NAMES[i], json)}\n`).join("");

testOnBoth("every type is written as the format spells it, and read back", async (kv) => {
  assert.equal(unstamped(await backupOf(kv)), BACKUP);
  await wipe({ kv });
  assert.deepEqual(await importEntries(BACKUP, { kv }), { ok: true, count: 20, skipped: 0 });
  assert.deepEqual(await listed(kv), ENTRIES);
}, ENTRIES);

Deno.test("a file as people save it reads the same as a clean one", async () => {
  const bytes = new TextEncoder().encode(BACKUP);
  for (
    const backup of [
      BACKUP.replaceAll("\n", "\r\n"),
      `\ufeff${BACKUP}`,
      `\n \t\n${BACKUP.replaceAll("\n", "\n\r\n")}`,
      BACKUP.trimEnd(),
      BACKUP.replace("1970-01-02T00:00:00.000Z", "1970-01-01 18:30:00-05:30"),
      new Blob([bytes]),
      ReadableStream.from(Array.from(bytes, (byte) => new Uint8Array([byte]))),
    ]
  ) {
    await using kv = await tempKv();
    assert.equal((await importEntries(backup, { kv })).ok, true);
    assert.deepEqual(await listed(kv), ENTRIES);
  }
});

testOnBoth("import skips keys that exist, unless told to overwrite", async (kv) => {
  await using source = await tempKv(numbered(1000, "n", () => "new"));
  const backup = await backupOf(source);
  assert.deepEqual(await importEntries(backup + backup, { kv }), {
    ok: true,
    count: 750,
    skipped: 1250,
  });
  assert.deepEqual(await listed(kv), numbered(1000, "n", (i) => i < 250 ? i : "new"));
  assert.equal((await importEntries(backup, { kv, overwrite: true })).count, 1000);
  assert.deepEqual(await listed(kv), await listed(source));
  const twice = `${line("a", ONE)}\n${line("a", '{"type":"undefined"}')}`;
  assert.deepEqual(await importEntries(twice, { kv }), { ok: true, count: 1, skipped: 1 });
  assert.equal((await kv.get(["a"])).value, 1);
}, numbered(250));

testOnBoth("a value without a readable form comes back from V8's bytes", async (from) => {
  const cycle = new Map();
  cycle.set("self", cycle);
  const values = [
    cycle,
    Object.assign([], { 2: 1 }),
    Object.assign([1], { name: 1 }),
    Object.assign(Array(1), { name: 1 }),
    Object(1),
    new Float16Array([1.5]),
    new ArrayBuffer(1, { maxByteLength: 2 }),
    nested(501),
    Array(3).fill({ text: "x".repeat(30_000) }),
  ];
  const entries = numbered(values.length, "odd", (i) => values[i]);
  const doubling = Array(60).fill(0).reduce((inner) => [inner, inner], 1);
  await multiSet([...entries, [["doubling"], doubling]], { kv: from });
  const backup = await backupOf(from);
  assert.equal(backup.match(/"value":{"type":"v8"/g)!.length, 10);

  await using kv = await tempKv();
  assert.deepEqual(await importEntries(backup, { kv }), { ok: true, count: 10, skipped: 0 });
  assert.deepEqual(await listed(kv, { prefix: ["odd"] }), entries);
  assert.equal((await kv.get<ArrayBuffer>(["odd", 6])).value!.maxByteLength, 2);
  const [left, right] = (await kv.get<unknown[]>(["doubling"])).value!;
  assert(Array.isArray(left) && left === right);
  assert.deepEqual(await Array.fromAsync(diff(from, kv)), []);
});

Deno.test("shared objects, views, invalid dates and the deepest nesting come back equal", async () => {
  const now = new Date();
  const view = new Uint16Array([1, 2, 3]).subarray(1, 2);
  const entries = numbered(3, "n", (i) => [{ created: now, updated: now }, view, nested(500)][i]);
  await using from = await tempKv([...entries, [["z"], new Date(NaN)]]);
  await using kv = await tempKv();
  assert((await importEntries(await backupOf(from), { kv })).ok);
  assert.deepEqual(await listed(kv, { prefix: ["n"] }), entries);
  assert.equal((await kv.get<Date>(["z"])).value!.getTime(), NaN);
});

Deno.test("a bad line is reported with its number and cause, and quotes no value", async () => {
  const bad: [string, RegExp][] = [
    [line("a", '{"type":"string","value":"secret"}').slice(0, -4), /not valid JSON/],
    ["secret", /not valid JSON/],
    ["[]", /not an object/],
    [`{"key":[{"type":"null","value":null}],"value":${ONE}}`, /key part/],
    ['{"key":[{"type":"string","value":"a"}]}', /a value must be/],
    [line("a", '{"type":"number","value":"12"}'), /number is malformed/],
    [line("a", '{"type":"number","value":1e999}'), /too large to keep/],
    [line("a", '{"type":"bigint","value":""}'), /bigint is malformed/],
    [line("a", '{"type":"Date","value":"2023-02-30T00:00:00.000Z"}'), /Date is malformed/],
    [line("a", '{"type":"RegExp","value":"/(secret/"}'), /RegExp is malformed/],
    [line("a", '{"type":"Uint8Array","value":"AQID","byteLength":2}'), /byteLength/],
    [line("a", '{"type":"Int32Array","value":"AQID"}'), /multiple of 4/],
    [line("a", '{"type":"v8","value":"_w9c"}'), /v8 is malformed/],
    [line("a", `${ONE},"expiresAt":"2030-01-01"`), /expiresAt/],
    [line("a", `${ONE},"kvkit":{"format":2,"store":"kv"}`), /"kvkit" is malformed/],
    [`{"key":[],"value":${ONE}}`, /empty/],
    [line("a", '{"type":"toString","value":1}'), /unknown type/],
    [line("a", '{"type":"Set","value":['.repeat(501) + "]}".repeat(501)), /500 levels/],
    ["[".repeat(15_000_000), /500 levels/],
  ];
  await using kv = await tempKv();
  const text = [line("first", ONE), "", ...bad.map(([text]) => text), line("last", ONE), ""];
  const result = await importEntries(new Blob([text.join("\n"), new Uint8Array([0xe6])]), { kv });
  assert.deepEqual([result.ok, result.count, result.errors!.length], [false, 2, bad.length + 1]);
  bad.forEach(([, reason], i) => {
    assert.match(result.errors![i].message, new RegExp(`^Line ${i + 3}: .*${reason.source}`));
    assert.doesNotMatch(Deno.inspect(result.errors![i]), /secret/);
  });
  assert.match(result.errors!.at(-1)!.message, /not UTF-8/);
  assert.deepEqual(result.failedKeys!.slice(3, 5), [[], ["a"]]);
});

Deno.test("a line that is not UTF-8 harms none around it", async () => {
  await using kv = await tempKv();
  const lines = numbered(9).map((_, i) => i % 4 === 2 ? "\xe6" : line(`k${i}`, ONE));
  const result = await importEntries(Buffer.from(lines.join("\n"), "latin1"), { kv });
  assert.equal(result.count, 7);
  assert.deepEqual(result.errors!.map(({ message }) => message), [
    "Line 3: not UTF-8 text",
    "Line 7: not UTF-8 text",
  ]);
});

Deno.test("an endless line, or a file that is no backup, is refused early", async () => {
  await using kv = await tempKv();
  let megabytes = 0;
  async function* endless(fill: string) {
    for (megabytes = 0;; megabytes++) yield fill.repeat(2 ** 20 / fill.length);
  }
  await bulkError(importEntries(endless("x"), { kv }), /Line 1: longer than 16 MB/);
  assert.equal(megabytes, 16);
  await bulkError(importEntries(endless("a,b\n"), { kv }), /not an export: it seems to be CSV/);
  assert.equal(megabytes, 0);
});

Deno.test("any entries come back equal from a backup", async () => {
  await using from = await tempKv();
  await using kv = await tempKv();
  await fc.assert(
    fc.asyncProperty(fc.array(fc.tuple(anyKey, anyValue)), async (entries) => {
      await Promise.all([wipe({ kv: from }), wipe({ kv })]);
      assert((await multiSet(entries, { kv: from })).ok);
      assert((await importEntries(exportEntries({ prefix: [] }, { kv: from }), { kv })).ok);
      assert.deepEqual(await listed(kv), await listed(from));
      assert.deepEqual(await Array.fromAsync(diff(from, kv)), []);
    }),
    { seed: 4, numRuns: 100 },
  );
});

Deno.test("a damaged line is applied or reported, and harms no other line", async () => {
  await using kv = await tempKv();
  const lines = BACKUP.trimEnd().split("\n");
  const patch = fc.oneof(
    fc.string({ maxLength: 3 }),
    fc.constantFrom("null", "[", "{}", '"', "\\"),
  );
  await fc.assert(
    fc.asyncProperty(fc.nat(19), fc.nat(), fc.nat(8), patch, async (index, at, length, patch) => {
      const start = 40 + at % (lines[index].length - 40);
      const damaged = lines[index].slice(0, start) + patch + lines[index].slice(start + length);
      await wipe({ kv });
      const result = await importEntries(lines.with(index, damaged).join("\n"), { kv });
      assert.equal(result.count, result.ok ? 20 : 19);
      if (!result.ok) assert.match(result.errors![0].message, new RegExp(`^Line ${index + 1}: `));
      const others = (await listed(kv)).filter(([key]) => key[0] !== NAMES[index]);
      assert.deepEqual(others, ENTRIES.toSpliced(index, 1));
    }),
    { seed: 5, numRuns: 300 },
  );
});
