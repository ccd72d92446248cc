import assert from "node:assert/strict";
import { startValkey, tempKv } from "@scope/kvkit/fixtures";
import { diff, exportToFile, importEntries, jsonRecords, scan } from "@scope/kvkit/kv";
import { bulkError } from "../../support/bulk_error.ts";
import { listed } from "../../support/kv.ts";

function lines(...records: unknown[]): string {
  return records.map((record) => typeof record === "string" ? record : JSON.stringify(record))
    .join("\n");
}

function messages({ errors = [] }: { errors?: Error[] }): string[] {
  return errors.map(({ message }) => message);
}

Deno.test("plain entries keep their JSON types, however typed a value looks", async () => {
  await using kv = await tempKv();
  const lookalike = { type: "bigint", value: "1" };
  const expiresAt = Date.now() + 3_600_000;
  const input = lines(
    { key: ["a", 1, true], value: lookalike },
    { key: ["b", lookalike], value: [lookalike, null], versionstamp: "00000000000000010000" },
    { key: "c", value: null, expiresAt: null },
    '{"key":["d",-0],"value":{"__proto__":9007199254740992,"e":1e21,"t":"9007199254740993"}}',
    { key: ["expires"], value: 1, expiresAt },
    { key: ["gone"], value: 1, expiresAt: 1 },
    { key: ["in"], value: 1, expireIn: 3_600_000 },
  );
  assert.deepEqual(await importEntries(input, { kv }), {
    ok: true,
    count: 6,
    skipped: 0,
    expired: 1,
  });
  assert.deepEqual(await listed(kv), [
    [["a", 1, true], lookalike],
    [["b", 1n], [lookalike, null]],
    [["c"], null],
    [["d", -0], { ["__proto__"]: 2 ** 53, e: 1e21, t: "9007199254740993" }],
    [["expires"], 1],
    [["in"], 1],
  ]);
  const expiring = (await Array.fromAsync(scan({ prefix: [] }, { kv }))).filter((e) => e.expiresAt);
  assert.equal(
    expiring.filter((entry) => Math.abs(entry.expiresAt! - expiresAt) < 60_000).length,
    2,
  );
  assert.deepEqual(await Array.fromAsync(diff(input, kv)), []);
});

Deno.test("a plain entry that would lose something fails with its line", async () => {
  await using kv = await tempKv();
  const bad: [string, RegExp][] = [
    ['{"key":["a"],"value":{"n":[9007199254740993]}}', /too large to keep exactly/],
    ['{"key":["a"],"value": -9007199254740993.0}', /too large to keep exactly/],
    ['{"key":["a",12345678901234567890],"value":1}', /too large to keep exactly/],
    ['{"key":["a"],"value":1e999}', /too large to keep exactly/],
    ['{"key":["a"],"value":1,"ttl":5}', /a field other than/],
    ['{"key":["a"],"value":NaN}', /NaN or Infinity/],
    ['{"key":["a"],"value":"NaN // ,]",}', /trailing comma/],
    ["// books", /a comment/],
    ['{"key":["a"],"value":1}\r{"key":["b"],"value":1}', /CR alone/],
    ['{"key":["a"]}', /lacks "key" or "value"/],
    ['{"key":["a",null],"value":1}', /key part/],
    ['{"key":["a"],"value":1,"expireIn":"1h"}', /expireIn must be/],
    [`{"key":["a"],"value":${"[".repeat(9000)}${"]".repeat(9000)}}`, /500 levels/],
    ['{"key":["a"],"type":"blob","size":3,"kvkit":"blob"}', /only describes a blob/],
  ];
  const input = lines(...bad.map(([line]) => line), { key: ["good"], value: 1 });
  const result = await importEntries(input, { kv });
  assert.equal(result.errors!.length, bad.length);
  for (const [index, message] of messages(result).entries()) {
    assert.match(message, new RegExp(`^Line ${index + 1}: .*${bad[index][1].source}`));
  }
  assert.deepEqual(await listed(kv), [[["good"], 1]]);
});

Deno.test("records go under keys made from their fields", async () => {
  await using kv = await tempKv();
  const at = { "a.b": "own", city: "Oslo" };
  const good = [{ id: 1, at }, { id: "1", at }, { id: true, at, key: 1, value: 2, kvkit: {} }];
  const input = lines(
    ...good,
    { at },
    { id: null, at },
    { id: [1], at },
    { id: 1, at, second: true },
    `{"id":9007199254740993,"at":{"city":"Oslo"}}`,
    "7",
  );
  const result = await importEntries(jsonRecords(input, [7n, "{{{at.city}}}", "{id}"]), { kv });
  assert.deepEqual(messages(result), [
    'Line 4: the record has no field "id"',
    'Line 5: the field "id" must be text, a number or a boolean to go in a key',
    'Line 6: the field "id" must be text, a number or a boolean to go in a key',
    "Line 7: an earlier record has the same key",
    "Line 8: a number is too large to keep exactly: write it as a string",
    "Line 9: a record must be an object",
  ]);
  assert.deepEqual(result.failedKeys![3], [7n, "{Oslo}", 1]);
  assert.deepEqual(await listed(kv), [1, 0, 2].map((i) => [[7n, "{Oslo}", good[i].id], good[i]]));

  await importEntries(jsonRecords(lines(at), "{a.b}-{city}"), { kv });
  assert.deepEqual((await kv.get(["own-Oslo"])).value, at);
  await bulkError(importEntries(jsonRecords(input, "{toString}"), { kv }), /no field "toString"/);
  for (const key of [["users"], "user:{id", "{}", undefined as never]) {
    assert.throws(() => jsonRecords("", key), TypeError);
  }
});

Deno.test("among many records, exactly those with a repeated key fail", async () => {
  await using kv = await tempKv();
  const ids = Array.from({ length: 100_000 }, (_, id) => id);
  const repeats = ids.filter((id) => id % 1000 === 0);
  const input = [...ids, ...repeats].map((id) => `{"id":${id}}`).join("\n");
  const selectors = { prefix: ["none"] };
  const result = await importEntries(jsonRecords(input, ["n", "{id}"]), { kv, selectors });
  assert.deepEqual(result.failedKeys, repeats.map((id) => ["n", id]));
});

Deno.test("on Redis, plain JSON becomes strings in which numbers stay as written", async () => {
  await using valkey = await startValkey();
  const { client } = valkey;
  const record = '{"id":9007199254740993,"price":1.50,"name":"Zoë"}';
  const entries = lines(
    `{"key":"json","value":${record},"expireIn":3600000}`,
    { key: "text", value: "as it is" },
    { key: 7, value: { base64: "AA==" } },
    { key: ["parts"], value: 1 },
  );
  assert.match(messages(await client.importEntries(entries)).join(), /^Line 4: A key with parts/);
  assert((await client.importEntries(jsonRecords(record, "user:{{{id}}}"))).ok);
  assert.deepEqual(
    await client.multiGet(["json", "text", "7", "user:{9007199254740993}"]),
    [record, "as it is", '{"base64":"AA=="}', record],
  );
  assert(await client.ttl("json") > 3000);
  await bulkError(client.importEntries(jsonRecords(record, ["{id}"])), /^A key with parts/);
});

Deno.test("kv-toolbox's containers are read, at any depth", async () => {
  await using kv = await tempKv();
  const one = { type: "bigint", value: "1" };
  const map = { type: "json_map", value: [[one, { type: "json_set", value: [one] }]] };
  const value = { type: "json_object", value: { list: { type: "json_array", value: [map] } } };
  assert((await importEntries(lines({ key: [one], value }), { kv })).ok);
  assert.deepEqual(await listed(kv), [[[1n], { list: [new Map([[1n, new Set([1n])]])] }]]);
});

Deno.test("a file in another format gets one error, which names it", async () => {
  await using kv = await tempKv([[["a"], 1]]);
  const files: [string | Uint8Array, RegExp][] = [
    ["\ufeffid,name\r\n1,Ada\r\n", /seems to be CSV/],
    ['"id";"name"\n'.repeat(500), /seems to be CSV/],
    [`REDIS0011${"x".repeat(17_000_000)}`, /seems to be an RDB file/],
    ["*2\r\n$6\r\nSELECT\r\n", /seems to be an append-only file/],
    [await Deno.readFile(kv.path), /seems to be a SQLite database/],
    ["PK\x03\x04", /seems to be a ZIP archive/],
    [new Uint8Array([0xff, 0xfe, 0x7b, 0]), /seems to be text in UTF-16/],
    ["// a, b\n[\n{\n}\n]\n", /seems to be JSON with comments/],
    ["<!doctype html>", /seems to be XML or HTML/],
    ["---\nusers:\n  - id: 1\n", /seems to be YAML/],
    ["-- dump\nCREATE TABLE t (a, b);", /seems to be SQL/],
    ['[\n{"key":["a"],"value":1},\n{}]', /seems to be a JSON array/],
    [lines({ id: 1 }, { key: "a", name: "b" }), /Line 1: it lacks "key" or "value"/],
  ];
  for (const [file, format] of files) {
    const error = await bulkError(importEntries(file, { kv }), format);
    assert.match(error.message, /takes an export, JSON entries such as .* jsonRecords/);
    assert.deepEqual([error.applied, error.failedKeys], [0, []]);
  }
});

Deno.test("an export replaces no database file, open or not", async () => {
  await using kv = await tempKv([[["a"], 1]]);
  const [copy, rdb] = [`${kv.path}.copy`, `${kv.path}.rdb`];
  await Deno.copyFile(kv.path, copy);
  await Deno.writeTextFile(rdb, "REDIS0011");
  const before = await Deno.readFile(copy);
  for (const path of [copy, `${copy}-wal`, rdb]) {
    await assert.rejects(exportToFile(path, { prefix: [] }, { kv }), /SQLite database|RDB file/);
  }
  assert.deepEqual(await Deno.readFile(copy), before);
  assert.equal(await Deno.readTextFile(rdb), "REDIS0011");
});

Deno.test("records that are refused as a whole get the reason", async () => {
  await using kv = await tempKv();
  const load = (...records: unknown[]) =>
    importEntries(jsonRecords(lines(...records), ["users", "{id}"]), { kv });
  await assert.rejects(load({ users: [{ id: 1 }] }), /no field "id", but an array in it holds/);
  await assert.rejects(load(...Array(100).fill({}), { id: 1 }), /None of the first 100 lines can/);
});
