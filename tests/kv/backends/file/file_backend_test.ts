// What a store from openKv(path) gains by reading its file, and how it gets on with other handles.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { tempKv } from "@scope/kvkit/fixtures";
import {
  copy,
  count,
  countAll,
  exportEntries,
  importEntries,
  multiDelete,
  multiGet,
  multiSet,
  openKv,
  scan,
  wipe,
} from "@scope/kvkit/kv";
import { bulkError } from "../../../support/bulk_error.ts";
import { listed, numbered } from "../../../support/kv.ts";
import { ALL, backupOf, tamper } from "../../../support/kv_backup.ts";
import { runProgram, tempDir } from "../../../support/run_deno.ts";
import { openSqlite } from "../../../support/sqlite.ts";

Deno.test("a scan of a file gives what kv.list gives, in its order", async () => {
  const shared = { twice: true };
  const values = (i: number) => [
    { id: i, at: new Date(i), text: "é€".repeat(i % 5) },
    [shared, { i }, shared],
    new Uint8Array(i % 3),
    new Deno.KvU64(BigInt(i)),
    { view: new Uint16Array([i, 94]).subarray(1) },
    new ArrayBuffer(2),
    i === 2995 ? "x".repeat(60_000) : `^${i}`,
  ];
  await using kv = await tempKv(numbered(4000, "n", (i) => values(i)[i % 7]));
  assert.deepEqual(
    await Array.fromAsync(scan(ALL, { kv })),
    await Array.fromAsync(kv.list(ALL, { batchSize: 1000 })),
  );
});

Deno.test("an export and a copy are one snapshot, while the app writes", async () => {
  await using from = await tempKv(numbered(5000));
  const meddle = () => from.atomic().delete(["n", 4998]).set(["n", 4999], 0).set(["z"], 1).commit();

  const chunks: Uint8Array[] = [];
  for await (const chunk of exportEntries(ALL, { kv: from })) {
    if (chunks.push(chunk) === 1) await meddle();
  }
  await using restored = await tempKv();
  assert((await importEntries(ReadableStream.from(chunks), { kv: restored })).ok);
  assert.deepEqual(await listed(restored), numbered(5000));

  await copy(restored, from, { overwrite: true });
  await from.delete(["z"]);
  await using copied = await tempKv();
  let meddling: Promise<unknown> | undefined;
  await copy(from, copied, { concurrency: 1, onProgress: () => meddling ??= meddle() });
  assert(await meddling);
  assert.deepEqual(await listed(copied), numbered(5000));
});

Deno.test("counts and deletes read no value", async () => {
  await using kv = await tempKv([...numbered(2500), [["other"], 1]]);
  // The number 1 in version 127 of V8's format.
  tamper(kv, "UPDATE kv SET v = x'ff7f4902'");
  await bulkError(Array.fromAsync(scan(ALL, { kv })), /newer Deno wrote it/);
  assert.equal(await count({ prefix: ["n"] }, { kv }), 2500);
  assert.equal((await multiDelete({ prefix: ["n"], start: ["n", 500] }, { kv })).count, 2000);
  assert.equal((await wipe({ kv })).count, 501);
});

Deno.test("a schema that we do not know is not read", async () => {
  await using kv = await tempKv(numbered(3));
  tamper(kv, "UPDATE migration_state SET version = 4");
  for (const call of [() => countAll({ kv }), () => backupOf(kv), () => wipe({ kv })]) {
    await bulkError(call(), /version 4 of Deno KV's schema.*Deno\.openKv/);
  }
  assert.deepEqual(await listed(kv), numbered(3));
});

Deno.test("a file that took the name of the open one is not read in its place", async () => {
  await using kv = await tempKv(numbered(3));
  await Deno.rename(kv.path, `${kv.path}.old`);
  await Deno.writeTextFile(kv.path, "");
  await bulkError(countAll({ kv }), /replaced by another file/);
});

Deno.test("closing a store ends an unfinished export, and leaves a single file", async () => {
  await using folder = await tempDir();
  const kv = await openKv(`${folder.path}/app.db`);
  await multiSet(numbered(3000), { kv });
  await countAll({ kv });
  const reader = exportEntries(ALL, { kv }).getReader();
  await reader.read();
  kv.close();
  reader.releaseLock();
  await bulkError(backupOf(kv), /store is closed/);
  assert(!existsSync(`${folder.path}/app.db-wal`));
});

Deno.test("reading a file needs only the permissions that opening it does", async () => {
  await using folder = await tempDir();
  const { stdout, stderr } = await runProgram(
    `import { countAll, exportEntries, openKv } from "${import.meta.resolve("@scope/kvkit/kv")}";
     const kv = await openKv("app.db");
     await kv.set(["a"], 1, { expireIn: 60_000 });
     const backup = await new Response(exportEntries({ prefix: [] }, { kv })).json();
     console.log(await countAll({ kv }), "expiresAt" in backup);`,
    ["--unstable-kv", "--allow-read=app.db", "--allow-write=app.db"],
    { cwd: folder.path },
  );
  assert.equal(stdout, "1 true\n", stderr);
});

Deno.test("an import lands whole beside another handle that keeps writing", async () => {
  await using from = await tempKv(numbered(5000));
  await using kv = await tempKv();
  using app = await Deno.openKv(kv.path);
  let [importing, writes] = [true, 0];
  const writing = (async () => {
    for (; importing; await sleep(1)) await app.set(["visits"], ++writes);
  })();
  const result = await importEntries(await backupOf(from), { kv }).finally(() => {
    importing = false;
    return writing;
  });
  assert.deepEqual(result, { ok: true, count: 5000, skipped: 0 });
  assert.deepEqual(await listed(kv), [...numbered(5000), [["visits"], writes]]);
});

Deno.test("a file that stays locked fails at the timeout, with nothing unknown", async () => {
  await using from = await tempKv(numbered(500));
  await using kv = await tempKv();
  // Deno sweeps before its first answer. Locked out of that, it neither answers nor closes.
  await kv.get(["n", 1]);
  const other = openSqlite(kv.path);
  using _unlock = { [Symbol.dispose]: () => void (other.isOpen && other.close()) };
  other.exec("BEGIN IMMEDIATE");
  const error = await bulkError(copy(from, kv, { timeout: 1 }), /locked by another handle/);
  assert.deepEqual([error.applied, error.unknown], [0, 0]);
  assert.equal((await multiGet([["n", 1]], { kv }))[0].value, null);

  const copying = copy(from, kv);
  await sleep(50);
  other.close();
  assert.equal((await copying).count, 500);
});

Deno.test("tempKv refuses arguments that it would ignore", async () => {
  const loose = tempKv as (...args: unknown[]) => Promise<unknown>;
  for (const args of [["./app.db"], [{ path: "app.db" }], [[], { delay: 20 }]]) {
    await assert.rejects(loose(...args), TypeError);
  }
});
