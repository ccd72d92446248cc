// Choosing keys, expiry, dry runs, diff and --verify.
import assert from "node:assert/strict";
import { startRemoteKv, startValkey } from "@scope/kvkit/fixtures";
import { multiGet, multiSet, openKv } from "@scope/kvkit/kv";
import { listed, numbered } from "../support/kv.ts";
import { tempDir } from "../support/run_deno.ts";
import { app, filesIn, kvkit, kvkitEach, kvkitJson, linesOf, testOnKv } from "./kvkit.ts";

const HOUR = 3_600_000;

Deno.test("an export of nothing keeps the old backup, and an import of nothing fails", async () => {
  await using at = await app();
  await using valkey = await startValkey();
  await Deno.writeTextFile(`${at.cwd}/nightly`, "last night");
  await Deno.writeTextFile(`${at.cwd}/empty`, "");
  const commands = [
    "export app.db --prefix n --prefix orders -o nightly",
    `export ${valkey.url} -o nightly`,
    "import new.db empty",
    "import app.db -",
    `import ${valkey.url} empty`,
  ];
  for (const { code, stderr } of await kvkitEach(commands.map((line) => line.split(" ")), at)) {
    assert.deepEqual([code, /add --allow-empty/.test(stderr)], [1, true], stderr);
  }
  assert.equal(await Deno.readTextFile(`${at.cwd}/nightly`), "last night");
  assert.deepEqual(filesIn(at.cwd), ["app.db", "empty", "nightly"]);
  await linesOf(["import", "app.db", "empty", "--allow-empty"], at);
});

Deno.test("an import that fails before its first entry creates no store", async () => {
  await using at = await app();
  await using valkey = await startValkey();
  const ofKv = (await linesOf(["export", "app.db"], at)).join("\n");
  await valkey.client.set("a", "1");
  const ofRedis = (await linesOf(["export", valkey.url])).join("\n");
  await using inputs = await tempDir();
  const commands = ["", "not JSON", ofRedis, ofKv].flatMap((input, index) => {
    const file = `${inputs.path}/${index}`;
    Deno.writeTextFileSync(file, input);
    return ["new.db", `kv+${valkey.url}`].map((store) => ["import", store, file, "--only", "typo"]);
  });
  for (const { code } of await kvkitEach(commands, at)) assert.equal(code, 1);
  assert.deepEqual([filesIn(at.cwd), await valkey.client.keys("*")], [["app.db"], ["a"]]);
  await linesOf(["import", "new.db", "-", "--allow-empty"], at);
  assert.deepEqual(await linesOf(["count", "new.db"], at), ["0"]);
});

Deno.test("--only and --exclude choose keys, and a prefix includes its own key", async () => {
  const tenant: [Deno.KvKey, unknown][] = [[["t", 1], "own"], [["t", 1, "user"], 0]];
  await using at = await app([...tenant, [["t", 2], 0], [["session"], 0], ...numbered(2)]);
  const count = async (line: string) => (await kvkitJson(line.split(" "), at)).count;
  assert.equal(await count("export app.db --exclude session --exclude n -o all.gz"), 3);
  assert.deepEqual([...(await Deno.readFile(`${at.cwd}/all.gz`)).slice(0, 2)], [0x1f, 0x8b]);
  assert.equal(await count('import new.db all.gz --only ["t",1] --verify'), 2);
  using restored = await openKv(`${at.cwd}/new.db`);
  assert.deepEqual(await listed(restored), tenant);
  assert.equal(await count('copy app.db other.db --only n --only t --exclude ["t",1]'), 3);
  assert.equal(await count('count app.db --prefix-json ["t",1]'), 2);
});

Deno.test("a dry run checks the file, and creates no file and no database", async () => {
  await using at = await app();
  await using valkey = await startValkey();
  const lines = await linesOf(["export", "app.db"], at);
  for (const store of ["new.db", `kv+${valkey.url}`]) {
    const copied = await kvkitJson(["copy", "app.db", store, "--dry-run"], at);
    assert.deepEqual(copied, { ok: true, count: 3, skipped: 0, dryRun: true });
    const input = lines.slice(0, 2).join("\n");
    const cut = await kvkit(["import", store, "-", "--dry-run"], { ...at, input });
    assert.equal(cut.code, 1);
    assert.match(
      cut.stderr,
      /^The export is incomplete.*\n2 would be imported, 1 failed.\nDry run/,
    );
  }
  const typo = await kvkit(["count", `kv+${valkey.url}#typo`]);
  assert.deepEqual([typo.code, /no KV database "typo"/.test(typo.stderr)], [1, true]);
  assert.deepEqual([filesIn(at.cwd), await valkey.client.dbsize()], [["app.db"], 0]);
  assert.match((await kvkit(["diff", valkey.url, "typo.gz"], at)).stderr, /typo.gz does not exist/);
  const wrongKind = await kvkit(["import", valkey.url, "-"], { input: lines.join("\n") });
  assert.match(wrongKind.stderr, /export of Deno KV/);
});

Deno.test("a remote's lost expiry takes one line, and --expire-in differs by prefix", async () => {
  await using at = await app([]);
  const keys = [["s"], ["s", "a"], ["s", "long", 1], ["user"]];
  await using remote = await startRemoteKv(keys.map((key): [Deno.KvKey, number] => [key, 0]));
  const rules = ["--expire-in", `["s","long"]=${9 * HOUR}`, "--expire-in", `s=${HOUR}`];
  const { stderr } = await kvkit(["copy", remote.url, "app.db", ...rules], at);
  assert.match(stderr, /^A remote does not reveal expiry.*--expire-in.*\n4 copied.\n$/);
  const hours = (await multiGet(keys, { kv: at.kv }))
    .map(({ expiresAt }) => expiresAt && Math.round((expiresAt - Date.now()) / HOUR));
  assert.deepEqual(hours, [1, 1, 9, undefined]);
  assert.match((await kvkit(["export", remote.url])).stderr, /^A remote.*\n4 exported.\n$/);
  assert.equal((await kvkit(["export", "app.db"], at)).stderr, "4 exported.\n");
});

Deno.test("an entry that no backup can carry is exit 1, and the rest is saved", async () => {
  await using at = await app();
  const secret = await crypto.subtle.generateKey({ name: "HMAC", hash: "SHA-256" }, true, ["sign"]);
  await at.kv.set(["key"], secret);
  const { ok, count, failedKeys = [] } = await kvkitJson(["export", "app.db", "-o", "backup"], at);
  // Deno 2.5 stores a CryptoKey as an empty object.
  const isKept = (await at.kv.get(["key"])).value instanceof CryptoKey;
  assert.deepEqual([ok, count, failedKeys], isKept ? [false, 3, [["key"]]] : [true, 4, []]);
  assert.equal((await kvkitJson(["import", "new.db", "backup"], at)).count, count);
});

Deno.test("diff takes an export on either side, and --verify finds a skipped key", async () => {
  await using at = await app();
  await linesOf(["export", "app.db", "-o", "old.gz"], at);
  assert.deepEqual(await linesOf(["diff", "old.gz", "app.db"], at), ["No differences."]);
  await at.kv.atomic().delete(["n", 0]).set(["n", 1], "new").set(["x"], 0).set(["y"], 0).commit();
  const { code, stdout } = await kvkit(["diff", "old.gz", "app.db"], at);
  assert.deepEqual([code, ...stdout.split("\n").sort()], [
    1,
    "",
    "4 differences: 1 missing, 2 extra, 1 changed.",
    'changed  ["n",1]',
    'extra    ["x"]',
    'extra    ["y"]',
    'missing  ["n",0]',
  ]);
  const swapped = await kvkitJson(["diff", "app.db", "old.gz", "--limit", "1"], at);
  assert.deepEqual([swapped.missing, swapped.extra, swapped.differences.length], [2, 1, 1]);

  const verified = await kvkit(["import", "app.db", "old.gz", "--verify"], at);
  assert.equal(verified.code, 1);
  assert.match(
    verified.stderr,
    /^1 imported, 2 skipped.\nchanged {2}\["n",1]\nNot verified. 1 diff/,
  );
  assert.deepEqual(await kvkitJson(["import", "app.db", "old.gz", "--verify", "--overwrite"], at), {
    ok: true,
    count: 3,
    skipped: 0,
    verified: true,
    extra: 2,
  });
});

testOnKv("a database on a server is pulled, pulled into and wiped", ["upstash"], async (at) => {
  await multiSet(numbered(3), { kv: at.kv, expireIn: HOUR });
  const pulled = await kvkitJson(["pull", at.store, "new.db", "--yes"], at);
  assert.deepEqual(pulled, { ok: true, count: 3, deleted: 0 });
  assert((await kvkitJson(["get", "new.db", '["n",1]'], at)).expiresAt > Date.now());
  const twin = at.store.replace(/#.*/, "");
  assert.equal((await kvkitJson(["pull", at.store, twin, "--yes"], at)).count, 3);
  assert.match((await kvkitJson(["pull", twin, twin, "--yes"], at)).error, /are the same/);
  assert.deepEqual(await kvkitJson(["wipe", twin, "--yes"], at), { ok: true, count: 3 });
  assert.deepEqual(await listed(at.kv), numbered(3));
});
