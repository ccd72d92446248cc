import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { startRemoteKv, tempKv } from "@scope/kvkit/fixtures";
import {
  copy,
  countAll,
  exportEntries,
  multiSet,
  openKv,
  replaceLocalDataWithRemote as pull,
} from "@scope/kvkit/kv";
import { bulkError } from "../../support/bulk_error.ts";
import { listed, numbered } from "../../support/kv.ts";
import { expireUnswept, tamper } from "../../support/kv_backup.ts";
import { runProgram, tempDir } from "../../support/run_deno.ts";

const LOCAL = [...numbered(3, "draft"), ...numbered(2000, "user", () => "local")];
const REMOTE = [...numbered(5, "session"), ...numbered(1500, "user", () => "remote")];

Deno.test("a pull makes the local store equal to the remote, and never writes to it", async () => {
  await using remote = await startRemoteKv(REMOTE);
  for (const source of [remote.url, remote.url.toUpperCase(), new URL(remote.url), remote.kv]) {
    await using kv = await tempKv(LOCAL);
    const result = await pull(source, undefined, { kv });
    assert.deepEqual(result, { ok: true, count: 1505, deleted: 503 });
    assert.deepEqual(await listed(kv), REMOTE);
  }
  assert.equal(remote.requests.write, 0);
});

Deno.test("selectors may overlap, and keys outside them are untouched", async () => {
  await using remote = await startRemoteKv(REMOTE);
  await using kv = await tempKv([...LOCAL, [["user"], "the prefix itself"]]);
  assert.deepEqual(await pull(remote.url, [], { kv }), { ok: true, count: 0, deleted: 0 });
  const selectors = [{ start: ["user", 1000], end: ["user", 1800] }, { prefix: ["user"] }];
  assert.deepEqual(await pull(remote.url, selectors, { kv }), {
    ok: true,
    count: 1500,
    deleted: 500,
  });
  assert.deepEqual(await listed(kv), [
    ...LOCAL.slice(0, 3),
    [["user"], "the prefix itself"],
    ...REMOTE.slice(5),
  ]);
});

Deno.test("any fault while reading leaves local data exactly as it was", async () => {
  await using remote = await startRemoteKv(numbered(60_000, "user"));
  await using kv = await tempKv(LOCAL);
  const before = await Array.fromAsync(kv.list({ prefix: [] }));
  const attempt = (options = {}) => pull(remote.url, undefined, { kv, ...options });

  remote.fault = ({ number }) => number === 50 ? { status: 400, message: "page 50" } : undefined;
  assert.equal((await bulkError(attempt(), /page 50/)).applied, 0);

  remote.fault = ({ kind }) => kind === "read" ? "hang" : undefined;
  await bulkError(attempt({ timeout: 0.2 }), /not answered/);

  remote.fault = undefined;
  const controller = new AbortController();
  await bulkError(attempt({ signal: controller.signal, onProgress: () => controller.abort() }));

  assert.deepEqual(await Array.fromAsync(kv.list({ prefix: [] })), before);
});

Deno.test("a bad token or a dead server changes nothing, and the token is not shown", async () => {
  const dead = await startRemoteKv();
  await using remote = await startRemoteKv(REMOTE);
  await dead[Symbol.asyncDispose]();
  for (const url of [remote.url, dead.url]) {
    const { stdout, stderr } = await runProgram(
      `import { countAll, replaceLocalDataWithRemote as pull } from "@scope/kvkit/kv";
       const kv = await Deno.openKv(":memory:");
       await kv.set(["mine"], 1);
       const error = await pull("${url}", undefined, { kv, timeout: 1 }).catch((error) => error);
       console.log(error.name, await countAll({ kv }), error);
       Deno.exit();`,
      ["-A"],
      { env: { DENO_KV_ACCESS_TOKEN: "wrong-secret" } },
    );
    assert.match(stdout, /^BulkError 1 /);
    assert.doesNotMatch(stdout + stderr, /wrong-secret/);
  }
});

Deno.test("a source that is no URL, or an empty remote, is refused", async () => {
  await using remote = await startRemoteKv();
  await using kv = await tempKv(LOCAL);
  for (const source of ["", "api.deno.com/x", "./remote.db", "file:///x", undefined, kv]) {
    await assert.rejects(pull(source as string, undefined, { kv }), TypeError);
  }
  await bulkError(pull(remote.url, undefined, { kv }), /no keys at all.*allowEmpty/);
  assert.deepEqual(await listed(kv), LOCAL);

  await remote.kv.set(["other"], 1);
  assert.equal((await pull(remote.url, [{ prefix: ["draft"] }], { kv })).deleted, 3);
  await remote.kv.delete(["other"]);
  assert.equal((await pull(remote.url, undefined, { kv, allowEmpty: true })).deleted, 2000);
});

Deno.test("stale keys go only after all is written, and a rerun finishes the job", async () => {
  await using source = await tempKv(numbered(5000, "new"));
  await using local = await startRemoteKv(LOCAL, {
    fault: ({ kind, number }) =>
      kind === "write" && number === 4 ? { status: 400, message: "killed" } : undefined,
  });
  const { kv } = local;
  const { applied } = await bulkError(pull(source, undefined, { kv }), /killed/);
  assert.equal(await countAll({ kv }), LOCAL.length + applied);
  await pull(source, undefined, { kv });
  assert.deepEqual(await listed(kv), await listed(source));
});

Deno.test("expireIn may be a function, and a key that fails keeps its local value", async () => {
  await using source = await tempKv([[["bad"], "new"], [["cache"], "new"], [["user"], "new"]]);
  await using local = await startRemoteKv([[["bad"], "old"]]);
  const expiries: Record<string, number> = { bad: -1, cache: 1 };
  const expireIn = ({ key }: { key: Deno.KvKey }) => expiries[key[0] as string];
  const result = await pull(source, undefined, { kv: local.kv, expireIn });
  assert.deepEqual([result.ok, result.count, result.failedKeys], [false, 2, [["bad"]]]);
  await sleep(5);
  assert.deepEqual(await listed(local.kv), [[["bad"], "old"], [["user"], "new"]]);
});

Deno.test("a large pull goes through a temporary file, and keeps every value", async () => {
  const cycle: unknown[] = [];
  cycle.push(cycle);
  await using remote = await startRemoteKv(numbered(800, "big", () => new Uint8Array(60_000)));
  await multiSet([[["z", 1], cycle], [["z", 2], new Deno.KvU64(5n)]], { kv: remote.kv });
  await using scratch = await tempDir();
  const program = `
    import { replaceLocalDataWithRemote as pull } from "@scope/kvkit/kv";
    const kv = await Deno.openKv(":memory:");
    const result = await pull("${remote.url}", undefined, { kv }).catch((error) => error.cause.name);
    const [cycle, counter] = (await kv.getMany([["z", 1], ["z", 2]])).map((entry) => entry.value);
    console.log(result, cycle?.[0] === cycle, counter instanceof Deno.KvU64);`;
  const run = (...flags: string[]) =>
    runProgram(program, ["--allow-net", "--allow-env", ...flags], {
      env: { TMPDIR: scratch.path },
    });

  assert.equal((await run()).stdout, "NotCapable false false\n");
  const { stdout, stderr } = await run("--allow-read", "--allow-write");
  assert.equal(stdout, "{ ok: true, count: 802, deleted: 0 } true true\n", stderr);
  assert.deepEqual(await Array.fromAsync(Deno.readDir(scratch.path)), []);
});

Deno.test("a large pull keeps expiry and CryptoKeys, and needs no --unstable-kv", async () => {
  const large = numbered(400, "big", (index) => `${index}`.padEnd(60_000));
  await using source = await tempKv(large);
  const secret = await crypto.subtle.generateKey({ name: "AES-GCM", length: 128 }, true, [
    "encrypt",
  ]);
  await source.atomic().set(["z", 1], { secret }).set(["z", 2], "é", { expireIn: 60_000 }).commit();
  await using kv = await tempKv();
  assert.deepEqual(await pull(source, undefined, { kv }), { ok: true, count: 402, deleted: 0 });
  assert.deepEqual((await listed(kv)).slice(0, 400), large);
  // Deno 2.5 stores a CryptoKey as an empty object.
  const kindIn = async (store: Deno.Kv) =>
    (await store.get<{ secret: object }>(["z", 1])).value!.secret.constructor;
  assert.equal(await kindIn(kv), await kindIn(source));
  assert.match(
    await new Response(exportEntries({ start: ["z", 2], end: ["zz"] }, { kv })).text(),
    /é.*expiresAt/,
  );

  await using remote = await startRemoteKv(large);
  await using local = await startRemoteKv();
  const { stdout, stderr } = await runProgram(
    `import { openKv, replaceLocalDataWithRemote as pull } from "./kv/mod.ts";
     const result = await pull("${remote.url}", undefined, { kv: await openKv("${local.url}") });
     console.log(typeof Deno.openKv, result.count);`,
    ["-A", "--no-config"],
  );
  assert.equal(stdout, "undefined 400\n", stderr);
});

Deno.test("a pull whose two ends are one store is refused, and changes no entry", async () => {
  await using file = await tempKv();
  await using remote = await startRemoteKv();
  using plain = await Deno.openKv(file.path);
  using aware = await openKv(file.path);
  const ends = [[plain, file], [file, plain], [aware, file], [remote.url, remote.kv]] as const;
  for (const entries of [[], LOCAL]) {
    for (const [source, kv] of ends) {
      await multiSet(entries, { kv });
      // Only some handles see this first entry.
      expireUnswept(file, ["draft", 0]);
      const before = await Array.fromAsync(kv.list({ prefix: [] }, { batchSize: 1000 }));
      await bulkError(pull(source, undefined, { kv, allowEmpty: true }), /are the same/);
      assert.deepEqual(await Array.fromAsync(kv.list({ prefix: [] }, { batchSize: 1000 })), before);
    }
  }
});

Deno.test("a source that refuses all writes is pulled and copied, also into its twin", async () => {
  await using source = await startRemoteKv(numbered(5), {
    fault: ({ kind }) => kind === "write" ? { status: 403, message: "read-only" } : undefined,
  });
  const version = BigInt(`0x${(await source.kv.get(["n", 0])).versionstamp!.slice(0, 16)}`);
  for (const move of [copy, (from: Deno.Kv, kv: Deno.Kv) => pull(from, undefined, { kv })]) {
    await using twin = await tempKv(numbered(1));
    tamper(twin, `UPDATE kv SET version = ${version}`);
    tamper(twin, `UPDATE data_version SET version = ${version}`);
    assert((await move(source.kv, twin)).ok);
    assert.deepEqual(await listed(twin), numbered(5));
  }
  assert.equal(source.requests.write, 0);
});
