import assert from "node:assert/strict";
import { csvText } from "../../formats/csv.ts";
import { plainJsonLines } from "../../formats/plain_json.ts";
import { FieldPath } from "../../kv/search/field_path.ts";

async function written(write: typeof csvText, entries: [Deno.KvKey, unknown][], fields?: string) {
  async function* pages() {
    for (const [key, value] of entries) yield [{ kind: "value", key, value, versionstamp: "" }];
  }
  const paths = fields === undefined ? undefined : FieldPath.parseList(fields);
  return (await Array.fromAsync(write(pages() as never, paths))).join("");
}

Deno.test("CSV has every key part and field, and keeps text from becoming a formula", async () => {
  const text = await written(csvText, [
    [["o", 1], { total: -5, note: "=1+1", by: { name: "Zoë" } }],
    [["o", -2n], { total: -(2n ** 64n), note: 'a "b",\nc', "by.name": "x;=2" }],
    [["@o", 3, true], { "=late": new Date(0), tags: new Set(["a"]), note: "-5", total: null }],
    [["n"], new Deno.KvU64(7n)],
  ]);
  assert.deepEqual(text.split("\r\n"), [
    '\ufeffkey[0],key[1],key[2],total,note,by.name,"""by.name""","""=late""",tags,value',
    "o,1,,-5,'=1+1,Zoë,,,,",
    'o,-2,,-18446744073709551616,"a ""b"",\nc",,"x;=2",,,',
    `'@o,3,true,,'-5,,,1970-01-01T00:00:00.000Z,"[""a""]",`,
    "n,,,,,,,,,7",
    "",
  ]);
});

Deno.test("CSV that outgrows memory comes back whole", async () => {
  const entries = Array.from({ length: 200 }, (_, id) => [[id], { a: "é".repeat(50_000) }]);
  const lines = (await written(csvText, [...entries, [[200], { b: 1 }]] as never)).split("\r\n");
  assert.deepEqual([lines[0], lines[201]], ["\ufeffkey[0],a,b", "200,,1"]);
  assert(lines.slice(1, 201).every((line, id) => line === `${id},${"é".repeat(50_000)},`));
});

Deno.test("more fields than a spreadsheet has columns are refused", async () => {
  const wide = Object.fromEntries(Array.from({ length: 16_384 }, (_, id) => [id, 1]));
  await assert.rejects(written(csvText, [[["a"], wide]]), /at most 16384 columns/);
});

Deno.test("plain JSON spells each type as other programs expect", async () => {
  const cycle: Record<string, unknown> = JSON.parse('{"__proto__":1}');
  cycle.self = cycle;
  const values = [5n, 2n ** 64n, new Date(0), Uint8Array.of(255), new Map([["a", 1]])]
    .concat([new Map([[1, 2]]), undefined, { a: undefined }, NaN, /a/g, cycle] as never);
  assert.equal(
    await written(plainJsonLines, [[["k", 1n], values]]),
    '{"key":["k",1],"value":[5,"18446744073709551616","1970-01-01T00:00:00.000Z","/w==",{"a":1},' +
      '[[1,2]],null,{},null,"/a/g",{"__proto__":1,"self":"[Circular]"}]}\n',
  );
  const doubling = Array.from({ length: 40 }).reduce((inner) => [inner, inner], 0);
  await assert.rejects(written(plainJsonLines, [[["k"], doubling]]), /\["k"].*too large/);
});

Deno.test("chosen fields keep their order in CSV, and their place in plain JSON", async () => {
  const entries = [[["o"], { a: 1, by: { name: "Ada", mail: "x" }, z: 2 }], [["p"], 3]] as never;
  assert.equal(
    await written(csvText, entries, "z, by.name"),
    "\ufeffkey[0],z,by.name\r\no,2,Ada\r\np,,\r\n",
  );
  assert.equal(
    await written(plainJsonLines, entries, "z,by.name"),
    '{"key":["o"],"value":{"z":2,"by":{"name":"Ada"}}}\n{"key":["p"],"value":{}}\n',
  );
});
