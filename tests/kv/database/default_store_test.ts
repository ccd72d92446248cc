// The default store is only ever reached in a subprocess with a DENO_DIR of its own.
import assert from "node:assert/strict";
import { finished, spawnDeno, tempDir } from "../../support/run_deno.ts";

const KV = new URL("../../../kv/mod.ts", import.meta.url);

async function run(body: string, flags = ["--unstable-kv", "--no-check"]) {
  await using folder = await tempDir();
  await Deno.writeTextFile(
    `${folder.path}/main_test.js`,
    `import assert from "node:assert/strict"; import * as kit from "${KV}";
     Deno.test({ name: "t", sanitizeOps: true, sanitizeResources: true, async fn() { ${body} } });`,
  );
  await Deno.writeTextFile(`${folder.path}/deno.json`, "{}");
  const { code, stdout, stderr } = await finished(spawnDeno(["test", ...flags], {
    cwd: folder.path,
    env: { DENO_DIR: `${folder.path}/.deno` },
  }));
  assert.equal(code, 0, stdout + stderr);
  assert.match(stdout, /1 passed/);
}

Deno.test("without { kv }, calls use the default store and leave nothing open", () =>
  run(`
    const entries = new Map(Array.from({ length: 100 }, (_, i) => [["key", i], "value-" + i]));
    assert.deepEqual(await kit.multiSet(entries), { ok: true, count: 100 });
    const own = await Deno.openKv();
    assert.equal((await own.get(["key", 5])).value, "value-5");
    own.close();
    assert.equal((await kit.multiDelete({ prefix: ["key"], end: ["key", 7] })).count, 7);
    assert.equal((await kit.multiDelete([["key", 7]])).ok, true);
    assert.equal(await kit.count({ prefix: ["key"] }), 92);
    assert.equal((await kit.multiGet([["key", 8]]))[0].value, "value-8");
    for await (const entry of kit.scan({ prefix: [] })) break;
    await kit.exportEntries({ prefix: [] }).cancel();
    const source = await Deno.openKv(":memory:");
    await source.set(["key", "pulled"], 1);
    assert.equal((await kit.replaceLocalDataWithRemote(source)).deleted, 92);
    source.close();
    assert.deepEqual(await kit.wipeKvStore(), { ok: true, count: 1 });
    assert.equal(await kit.countAll(), 0);
  `));

Deno.test("a call removes its receipts before it closes the default store, also after a fault", () =>
  run(`
    await kit.multiSet(Array.from({ length: 1000 }, (_, i) => [["key", i], 0]));
    const update = ({ value }) => ({ value: value + 1 });
    assert.equal((await kit.updateEach({ prefix: ["key"] }, update)).count, 1000);
    const onProgress = ({ done }) => assert.equal(done, 0);
    await assert.rejects(kit.updateEach({ prefix: ["key"] }, update, { onProgress }), kit.BulkError);
    const own = await Deno.openKv();
    const keys = (await Array.fromAsync(own.list({ prefix: [] }))).map(({ key }) => key);
    own.close();
    assert.deepEqual(keys.filter(([first]) => first !== "key"), []);
  `));

Deno.test("a slip is a TypeError and does not reach the default store", () =>
  run(`
    await kit.multiSet([[["user", 1], "precious"]]);
    const kv = await Deno.openKv(":memory:");
    const slips = [
      () => kit.wipe(kv),
      () => kit.wipe(null),
      () => kit.wipe("./test.db"),
      () => kit.wipe(Promise.resolve(kv)),
      () => kit.wipe({ kv: undefined }),
      () => kit.wipe({ kv: null }),
      () => kit.wipe({ kv: Promise.resolve(kv) }),
      () => kit.wipe({ db: kv }),
      () => kit.wipe({ prefix: ["cache"] }),
      () => kit.multiSet([[["user", 1], "test"]], kv),
      () => kit.multiSet(kv, [[["user", 1], "test"]]),
      () => kit.multiDelete("user"),
      () => kit.multiDelete(["user", 1]),
      () => kit.multiDelete(new Uint8Array([1])),
      () => kit.multiDelete(),
      () => kit.multiDelete({}),
      () => kit.multiDelete({ prefix: undefined }),
      () => kit.multiDelete({ prefix: "" }),
      () => kit.multiDelete({ prefix: ["user", undefined] }),
      () => kit.multiDelete({ prefix: ["user"], kv }),
      () => kit.multiDelete({ prefix: ["a"], end: ["z"] }),
      () => kit.multiGet(["user", 1]),
      () => kit.countAll(kv),
      async () => kit.scan({ prefix: [] }, kv),
      () => kit.importEntries("", kv),
      () => kit.replaceLocalDataWithRemote(kv, { kv }),
      () => kit.replaceLocalDataWithRemote(kv, undefined, kv),
      () => kit.wipe({ concurrency: 0 }),
      () => kit.wipe({ timeout: NaN }),
    ];
    for (const slip of slips) await assert.rejects(slip, TypeError, String(slip));
    kv.close();
    assert.equal((await kit.multiGet([["user", 1]]))[0].value, "precious");
  `));

Deno.test("without --unstable-kv the error says how to turn KV on", () =>
  run(`await assert.rejects(kit.countAll(), /--unstable-kv.*deno\\.json/);`, ["--no-check"]));
