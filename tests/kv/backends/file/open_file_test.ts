import assert from "node:assert/strict";
import { tempKv } from "@scope/kvkit/fixtures";
import { copy, multiGet, multiSet, openKv, scan, updateEach } from "@scope/kvkit/kv";
import { listed } from "../../../support/kv.ts";
import { runProgram, tempDir } from "../../../support/run_deno.ts";
import { openSqlite } from "../../../support/sqlite.ts";

const KV = import.meta.resolve("@scope/kvkit/kv");

Deno.test("a commit that finds the file locked lands once, as it was when it was made", async () => {
  await using kv = await tempKv();
  using plain = await Deno.openKv(kv.path);
  await Promise.all([kv.get(["a"]), plain.get(["a"])]);
  const other = openSqlite(kv.path);
  other.exec("BEGIN IMMEDIATE");
  const [key, bytes] = [["a"], new Uint8Array([1])];
  const build = (handle: Deno.Kv) =>
    handle.atomic().check({ key, versionstamp: null }).set(key, bytes).sum(["n"], 1n);
  const committing = build(kv).commit();
  await assert.rejects(build(plain).commit(), /database is locked/);
  // It is answered after the commit's first try.
  await kv.get(["a"]);
  [key[0], bytes[0]] = ["reused", 9];
  other.close();
  assert((await committing).ok);
  assert.deepEqual(await listed(kv), [[["a"], new Uint8Array([1])], [["n"], new Deno.KvU64(1n)]]);
  assert(build(kv) instanceof Deno.AtomicOperation);
  assert.equal(Deno.inspect(build(kv)), Deno.inspect(build(plain)));
});

Deno.test("scan reads the store that list reads, wherever Deno's variables put it", async () => {
  await using folder = await tempDir();
  {
    using decoy = await Deno.openKv(`${folder.path}/app.db`);
    await decoy.set(["decoy"], 1);
  }
  const cases: [Record<string, string>, string, string[], boolean][] = [
    [{ DENO_KV_PATH_PREFIX: "other-" }, '"app.db"', ["-E"], true],
    [{ DENO_KV_PATH_PREFIX: "other-" }, '"app.db"', [], false],
    [{ DENO_KV_DB_MODE: "memory" }, '"app.db"', ["-E"], true],
    [{ DENO_KV_DB_MODE: "memory" }, '"app.db"', [], true],
    [{ DENO_KV_DEFAULT_PATH: "default.db" }, "", ["-E"], true],
  ];
  for (const [env, source, flags, showsExpiry] of cases) {
    const { stdout, stderr } = await runProgram(
      `import { openKv, scan } from "${KV}";
       using kv = await openKv(${source});
       await kv.set(["mine"], 1, { expireIn: 60_000 });
       for await (const entry of scan({ prefix: [] }, { kv })) {
         console.log(entry.key[0], "expiresAt" in entry);
       }`,
      ["--unstable-kv", "-R", "-W", ...flags],
      { cwd: folder.path, env },
    );
    assert.equal(stdout, `mine ${showsExpiry}\n`, JSON.stringify([env, flags, stderr]));
  }
});

Deno.test('":memory:" reveals expiry, so that updateEach and copy keep it', async () => {
  using kv = await openKv(":memory:");
  const expireIn = 60_000;
  const before = Date.now();
  await kv.set(["kept"], 1, { expireIn });
  await kv.set(["rewritten"], 1, { expireIn });
  await kv.set(["rewritten"], 2);
  await kv.atomic().set(["twice"], 1, { expireIn }).set(["twice"], 2).commit();
  await kv.set(["stamped", kv.commitVersionstamp()], 1, { expireIn });
  await multiSet([{ key: ["bulk"], value: 1, expireIn }], { kv });
  await updateEach({ prefix: [] }, () => ({ value: 3 }), { kv });
  await using file = await tempKv();
  await copy(kv, file);
  const expiring = (await Array.fromAsync(scan({ prefix: [] }, { kv: file })))
    .filter(({ expiresAt }) => expiresAt).map(({ key }) => key[0]);
  assert.deepEqual(expiring, ["bulk", "kept", "stamped"]);
  const [{ expiresAt }] = await multiGet([["kept"]], { kv });
  assert(expiresAt! >= before + expireIn && expiresAt! <= Date.now() + expireIn);
});
