// tree, list, get, set and delete on Deno KV.
import assert from "node:assert/strict";
import * as fc from "fast-check";
import { getBlob, multiGet, multiSet, setBlob } from "@scope/kvkit/kv";
import { formatKey, parseKvKey } from "../../cli/keys.ts";
import { encodeKey } from "../../kv/database/codec/encode_key.ts";
import { anyKey, listed, numbered } from "../support/kv.ts";
import { spawnDeno } from "../support/run_deno.ts";
import { app, CLI_ARGS, kvkit, kvkitJson, linesOf, linesOfEach, testOnKv } from "./kvkit.ts";

const HOUR = 3_600_000;
const NASTY = "\x1b[2J\x9b\u202e\r\x07";
const noise = (length: number) => Uint8Array.from({ length }, (_, i) => i * i % 251);

Deno.test("a key's spelling reads back as that key, and is safe between single quotes", () => {
  fc.assert(
    fc.property(anyKey, (key) => {
      assert.equal(encodeKey(parseKvKey(formatKey(key))), encodeKey(key));
      assert.doesNotMatch(formatKey(key), /['\p{Cc}]/u);
    }),
    { seed: 14, numRuns: 1000, examples: [[["L'Aquila", 2 ** 60, -0, NASTY]]] },
  );
});

testOnKv(
  "list is in order both ways, with a blob as one entry",
  ["file", "remote", "upstash"],
  async (at) => {
    const { kv, store } = at;
    await multiSet(
      [...numbered(150, "a"), ...numbered(120, "c"), [["c"], 0], [["x", true, 1], 0]],
      { kv },
    );
    await multiSet(numbered(150).map(([[, i]]) => [["b", 1, "kvkit-blob", "id", i], noise(9)]), {
      kv,
    });
    await setBlob(["b", 2], noise(300_000), { kv, type: "image/png" });
    await setBlob(["b", 3], "small", { kv });
    await multiSet([[["b", 3, "z"], 0], [["y"], 0]], { kv });
    const spelt = (entries: [Deno.KvKey, unknown][]) => entries.map(([key]) => JSON.stringify(key));
    const blobs = ['["b",1]', '["b",2]', '["b",3]', '["b",3,"z"]'];
    const keys = [
      ...spelt(numbered(150, "a")),
      ...blobs,
      '["c"]',
      ...spelt(numbered(120, "c")),
      '["y"]',
    ];
    const [all, reversed, first, last, tree] = await linesOfEach([
      ["list", store, "--keys", "--exclude", "x"],
      ["list", store, "--keys", "--exclude", "x", "--reverse"],
      ["list", store, "--keys", "--limit", "152"],
      ["list", store, "--prefix", "b", "--reverse", "--limit", "4"],
      ["tree", store, "--exclude", "a"],
    ], at);
    assert.deepEqual([all, reversed, first], [keys, keys.toReversed(), keys.slice(0, 152)]);
    assert.deepEqual(last, [
      '["b",3,"z"]  0',
      '["b",3]      blob, 5 bytes',
      '["b",2]      blob, 300,000 bytes, image/png',
      '["b",1]      unfinished blob',
    ]);
    assert.deepEqual(
      tree.slice(1).map((line) => line.replace(/ {2,}(?=\d+$)/, " ")),
      [
        "├─ c 121",
        "├─ b 4",
        "│  ├─ 3 2",
        "│  └─ (others) 2",
        "├─ x 1",
        "│  └─ true 1",
        "└─ y 1",
      ],
    );
  },
);

testOnKv(
  "get shows type and expiry, and set takes it back",
  ["file", "remote", "valkey"],
  async (at) => {
    const { kv, store, kind } = at;
    const key = ["users", 7n, new Uint8Array([255])];
    const value = { born: new Date(0), id: 2n ** 70n, zero: -0, tags: new Set(["a"]) };
    await kv.set(key, value, { expireIn: HOUR });
    const [spelt] = await linesOf(["list", store, "--keys"], at);
    const [, type, expires] = await linesOf(["get", store, spelt], at);
    assert.equal(type, "type     object");
    assert.match(expires, kind === "remote" ? /unknown/ : /^expires {2}2.*Z \(in \d\d min\)$/);

    const [input] = await linesOf(["get", store, spelt, "--json"], at);
    await linesOf(["set", store, '["twin"]', "-"], { ...at, input });
    const [twin] = await multiGet([["twin"]], { kv });
    assert.deepEqual(twin.value, value);
    assert.equal(twin.expiresAt !== undefined, kind !== "remote");

    const plain = { key: ["a"], type: "Date", value: { type: "bigint", value: "1" } };
    const fixed = await kvkit(["set", store, "twin", JSON.stringify(plain)], at);
    assert.match(
      fixed.stderr,
      kind === "remote" ? /does not reveal expiry/ : /^Replaced .* expires/,
    );
    const [after] = await multiGet([["twin"]], { kv });
    assert.deepEqual([after.value, after.expiresAt !== undefined], [plain, kind !== "remote"]);
    await linesOf(["set", store, "twin", "-5", "--expire-in", "never"], at);
    const [last] = await multiGet([["twin"]], { kv });
    assert.deepEqual([last.value, last.expiresAt], [-5, undefined]);
  },
);

Deno.test("the report of a failed get is not taken for a value", async () => {
  await using at = await app();
  const { code, stdout } = await kvkit(["get", "app.db", "typo", "--json"], at);
  assert.deepEqual([code, JSON.parse(stdout).ok], [1, false]);
  assert.equal((await kvkit(["set", "app.db", '["n",0]', stdout], at)).code, 2);
  const large = await kvkit(["set", "app.db", '["n",0]', `"${"x".repeat(70_000)}"`], at);
  assert.deepEqual([large.code, await listed(at.kv)], [1, numbered(3)]);
});

testOnKv(
  "a blob comes from a file, goes to one, and is deleted",
  ["remote", "valkey"],
  async (at) => {
    const { kv, store, cwd } = at;
    const [key, bytes] = ['["avatar",1]', noise(200_000)];
    await Deno.writeFile(`${cwd}/in`, bytes);
    await linesOf(["set", store, key, "--file", "in", "--type", "image/png"], at);
    assert.deepEqual(await (await getBlob(["avatar", 1], { kv }))?.bytes(), bytes);
    assert.deepEqual((await linesOf(["get", store, key], at)).slice(1), [
      "type     blob",
      "expires  never",
      "value    200,000 bytes, image/png",
    ]);
    await linesOf(["get", store, key, "-o", "out.gz"], at);
    assert.deepEqual(await Deno.readFile(`${cwd}/out.gz`), bytes);

    await multiSet([[["avatar", 1], "caption"], [["avatar", 1, "views"], 3]], { kv });
    assert.equal((await kvkitJson(["delete", store, key, "--dry-run"], at)).count, 1);
    assert.notEqual(await getBlob(["avatar", 1], { kv }), null);
    assert.deepEqual(await kvkitJson(["delete", store, key], at), { ok: true, count: 1 });
    assert.deepEqual(await listed(kv), [[["avatar", 1, "views"], 3]]);
    assert.deepEqual(await kvkitJson(["delete", store, key], at), { ok: true, count: 0 });
  },
);

Deno.test("delete takes a prefix with the key that equals it, and nothing beside", async () => {
  const kept: [Deno.KvKey, unknown][] = [[["t", 1, "audit", 1], 0], [["t", 10], 0]];
  await using at = await app([[["t", 1], 0], [["t", 1, "user"], 0], ...kept]);
  const command = ["delete", "app.db", "--prefix-json", '["t",1]', "--exclude", '["t",1,"audit"]'];
  const dry = await kvkit([...command, "--dry-run"], at);
  assert.equal(dry.stderr, "2 keys of app.db will be deleted.\nDry run: nothing was changed.\n");
  assert.deepEqual(await kvkitJson([...command, "--yes"], at), { ok: true, count: 2 });
  assert.deepEqual(await listed(at.kv), kept);
});

Deno.test("stored text never comes out as control characters", async () => {
  const error = new Error(NASTY);
  await using at = await app([[[NASTY, NASTY], { [NASTY]: [NASTY, error] }], [["e"], error]]);
  const key = JSON.stringify([NASTY, NASTY]);
  const commands = [["tree"], ["list"], ["list", "--json"], ["get", key], ["get", "e"]];
  const outputs = await linesOfEach(commands.map((words) => words.toSpliced(1, 0, "app.db")), at);
  for (const [index, [name]] of commands.entries()) {
    const text = outputs[index].join("");
    assert.match(text, /\[2J/);
    assert.doesNotMatch(text, /[\p{Cc}\u202e]/u, name);
  }
});

Deno.test("list ends quietly when its reader leaves", async () => {
  await using at = await app(numbered(30_000));
  const child = spawnDeno([...CLI_ARGS, "list", "app.db"], at);
  await child.stdin.close();
  for await (const _ of child.stdout) break;
  assert.deepEqual([await new Response(child.stderr).text(), (await child.status).code], ["", 0]);
});
