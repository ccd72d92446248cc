import assert from "node:assert/strict";
import { gzipSync } from "node:zlib";
import * as fc from "fast-check";
import { startValkey } from "@scope/kvkit/fixtures";
import { diff, listDatabases, openKv } from "@scope/kvkit/kv";
import { toJsonLines } from "../../cli/json_lines.ts";
import { listed } from "../support/kv.ts";
import { app, filesIn, kvkit, kvkitEach, linesOf } from "./kvkit.ts";

const USERS = [{ id: 1, name: "Zoë\ufeff" }, { id: "1", tags: [], at: { type: "null" } }];
const BY_ID = ["--key", '["users","{id}"]'];

async function convert(text: string, chunkBytes = 1000): Promise<string> {
  const bytes = new TextEncoder().encode(text);
  const chunks = Array.from(
    { length: Math.ceil(bytes.length / chunkBytes) },
    (_, index) => bytes.subarray(index * chunkBytes, (index + 1) * chunkBytes),
  );
  return (await Array.fromAsync(toJsonLines(ReadableStream.from(chunks)))).join("");
}

async function writeFiles(folder: string, files: Record<string, string | Uint8Array>) {
  for (const [name, content] of Object.entries(files)) {
    await Deno.writeFile(`${folder}/${name}`, await new Blob([content as BlobPart]).bytes());
  }
}

Deno.test("an array becomes its elements' lines, wherever its chunks are cut", async () => {
  const cases = [fc.array(fc.jsonValue({ stringUnit: "binary" })), fc.nat(3), fc.nat(40)] as const;
  await fc.assert(
    fc.asyncProperty(...cases, async (records, indent, size) => {
      const lines = records.map((record) => `${JSON.stringify(record)}\n`).join("");
      assert.equal(await convert(JSON.stringify(records, null, indent), size + 1), lines);
    }),
    { seed: 22, numRuns: 200 },
  );
  assert.equal(await convert("[[9007199254740993, 1.50]]"), "[9007199254740993,1.50]\n");
  await assert.rejects(convert('[\n{"a":1},\n{"a":2},\n{"a":oops, "secret": "0123456789"}]'), {
    message: /^The JSON is not valid at record 3, near line 4\./,
  });
  await assert.rejects(convert('[{"a":1},{"a":2}'), /cut short, at record 3/);
  await assert.rejects(
    convert(`{"all":[${`"${"x".repeat(99)}",`.repeat(200_000)}`, 32_768),
    /16 MB/,
  );
});

Deno.test("JSON loads in any layout, as entries or as records", async () => {
  await using at = await app([]);
  const entries = USERS.map((value) => ({ key: ["users", value.id], value }));
  const layouts = (items: object[]) => [
    items.map((item) => JSON.stringify(item)).join("\r\n"),
    JSON.stringify(items),
    `\ufeff\n${JSON.stringify(items, null, "\t").replaceAll("\n", "\r\n")}`,
    items.map((item) => JSON.stringify(item, null, 2)).join("\n"),
    items.map((item) => JSON.stringify(item).replace(',"', ',\n"')).join("\n"),
    gzipSync(JSON.stringify(items)),
  ];
  const files = [...layouts(entries), ...layouts(USERS)];
  await writeFiles(at.cwd, { ...files } as Record<number, string | Uint8Array>);
  const outcomes = await kvkitEach(
    files.map((_, n) => ["import", `${n}.db`, `${n}`, "--verify", ...n < 6 ? [] : BY_ID]),
    at,
  );
  for (const [n, { stderr }] of outcomes.entries()) {
    assert.match(stderr, /^2 imported.\nVerified/, `${n}`);
    using kv = await openKv(`${at.cwd}/${n}.db`);
    assert.deepEqual(await listed(kv), entries.toReversed().map(({ key, value }) => [key, value]));
  }
});

Deno.test("a bad record gives its place, and keeps a mirror from deleting", async () => {
  await using at = await app([[["users", 9], "old"]]);
  const good = JSON.stringify(USERS);
  await writeFiles(at.cwd, {
    good,
    bad: `${good.slice(0, -1)},{"name":"Ada"},{"id":1},{"id":9007199254740993}]`,
    cut: good.slice(0, -1),
  });
  const mirror = (file: string) => ["import", "app.db", file, "--mirror", "--yes", ...BY_ID];
  const [bad, cut] = await kvkitEach([mirror("bad"), mirror("cut")], at);
  assert.deepEqual([bad.code, cut.code], [1, 1]);
  assert.match(
    bad.stderr,
    /^Record 3: .* no field "id"\n.*1 ]: Record 4: .* same key\n.*Record 5: .* too large/,
  );
  assert.equal((await at.kv.get(["users", 9])).value, "old");
  const done = await kvkit(mirror("-"), { cwd: at.cwd, input: good });
  assert.equal(done.stderr, "0 imported, 2 unchanged, 1 deleted.\n");
});

Deno.test("what list --json prints imports whole, on Deno KV and on Redis", async () => {
  await using at = await app([
    [["a", 1n, -0, NaN], new Map([[1n, new Date(0)]])],
    [[new Uint8Array([255])], { type: "bigint", value: "1" }],
  ]);
  await using valkey = await startValkey();
  await valkey.client.hset("hash", { a: "1" });
  await writeFiles(at.cwd, { users: JSON.stringify(USERS.slice(0, 1)) });
  const [one, other] = [`${valkey.url}/0`, `${valkey.url}/1`];
  await linesOf(["import", one, "users", "--key", "user:{id}"], at);
  assert.deepEqual(await valkey.client.getJson("user:1"), USERS[0]);

  const [kv, redis] = await kvkitEach([["list", "app.db", "--json"], ["list", one, "--json"]], at);
  await writeFiles(at.cwd, { kv: kv.stdout, redis: redis.stdout });
  const outcomes = await kvkitEach([
    ["import", "new.db", "kv"],
    ["import", other, "redis"],
    ["diff", one, other],
    ["import", "wrong.db", "redis"],
    ["import", other, "kv"],
  ], at);
  assert.deepEqual(outcomes.map(({ code }) => code), [0, 0, 0, 1, 1]);
  for (const { stderr } of outcomes.slice(3)) assert.match(stderr, /^kvkit: .*does not fit.*\n$/);
  using copy = await openKv(`${at.cwd}/new.db`);
  assert.deepEqual(await Array.fromAsync(diff(at.kv, copy)), []);
});

Deno.test("a command that fails leaves no empty database, and removes no other", async () => {
  await using at = await app([]);
  await using valkey = await startValkey();
  using taken = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  const large = { key: ["large"], value: "x".repeat(70_000) };
  await writeFiles(at.cwd, {
    large: JSON.stringify(large),
    partly: JSON.stringify([large, { key: ["small"], value: 1 }]),
    "blank.db": "",
  });
  (await openKv(valkey.client, { name: "older" })).close();
  const server = (name: string) => `kv+${valkey.url}#${name}`;
  const commands = ["new.db", "blank.db", "app.db", server("new"), server("older")].flatMap((
    to,
  ) => [
    ["import", to, "large"],
    ["set", to, "large", JSON.stringify(large.value)],
    ["set", to, "k".repeat(2040), "--file", "large"],
    ["copy", server("source"), to, "--mirror", "--yes"],
  ]);
  (await openKv(valkey.client, { name: "source" })).close();
  commands.push(
    ["serve", server("new"), "--port", `${taken.addr.port}`],
    ["import", "partly.db", "partly"],
    ["import", server("partly"), "partly"],
  );
  const env = { DENO_KV_ACCESS_TOKEN: "token" };
  for (const { code, stderr } of await kvkitEach(commands, { cwd: at.cwd, env })) {
    assert.equal(code, 1, stderr);
  }
  assert.deepEqual(filesIn(at.cwd), ["app.db", "blank.db", "large", "partly", "partly.db"]);
  assert.equal((await Deno.stat(`${at.cwd}/blank.db`)).size, 0);
  const names = (await listDatabases(valkey.client)).map(({ name }) => name);
  assert.deepEqual(names, ["older", "partly", "source"]);
});

Deno.test("--path loads the array at one place, and the refusals name that flag", async () => {
  await using at = await app([]);
  const document = { meta: { posts: [{ id: 9 }] }, data: [0, { posts: [{ id: 1, tags: [[]] }] }] };
  const files = {
    one: '{"posts":[{"id":2},{"id":3}],"users":[{"id":4}]}',
    nested: JSON.stringify(document, null, 2),
    pages: '{"posts":[{"id":5}]}\n{"error":"rate limit"}\n',
  };
  for (const [name, text] of Object.entries(files)) {
    Deno.writeTextFileSync(`${at.cwd}/${name}`, text);
  }
  const cases: [string, number, RegExp][] = [
    ["one", 1, /add --path posts\./],
    ["one --key {id}", 1, /add --path posts /],
    ["nested --key {id}", 1, /add --path meta\.posts /],
    ["nested --key {id} --path meta", 1, /at meta is not an array/],
    ["nested --key {id} --path posts", 1, /nothing at posts/],
    ["pages --key {id} --path posts --dry-run", 1, /nothing at posts/],
    ["app.db", 1, /use kvkit copy/],
    ["one --key {id} --path posts --verify", 0, /^2 imported/],
    ["nested --key {id} --path data[1].posts", 0, /^1 imported/],
  ];
  const commands = cases.map(([line]) => ["import", "app.db", ...line.split(" ")]);
  for (const [index, { code, stderr }] of (await kvkitEach(commands, at)).entries()) {
    assert.match(stderr, cases[index][2]);
    assert.equal(code, cases[index][1], stderr);
  }
  assert.deepEqual(await listed(at.kv), [
    [[1], { id: 1, tags: [[]] }],
    [[2], { id: 2 }],
    [[3], { id: 3 }],
  ]);
});
