import assert from "node:assert/strict";
import { gunzipSync, gzipSync } from "node:zlib";
import * as fc from "fast-check";
import { startRemoteKv, tempKv } from "@scope/kvkit/fixtures";
import {
  exportEntries,
  exportToFile,
  importEntries,
  type MultiResult,
  wipe,
} from "@scope/kvkit/kv";
import { bulkError } from "../../support/bulk_error.ts";
import { listed, numbered } from "../../support/kv.ts";
import { ALL, assertExpiry, backupOf, cryptoKey, tamper } from "../../support/kv_backup.ts";
import { tempDir } from "../../support/run_deno.ts";

// Format 2 as it was first released. These lines must read the same in every later release.
const FORMAT_2 =
  `{"key":[{"type":"string","value":"a"}],"value":{"type":"v8","value":"_w87XgBeADoC","byteLength":9},"versionstamp":"00000000000000010000","kvkit":{"format":2,"store":"kv","id":"ID","line":1}}
{"key":[{"type":"string","value":"b"}],"value":{"type":"number","value":1},"versionstamp":"00000000000000010000","expiresAt":32503680000000,"kvkit":{"format":2,"store":"kv","id":"ID","line":2}}
{"key":[{"type":"string","value":"c"},{"type":"number","value":"NaN","negated":true}],"value":{"type":"null","value":null},"versionstamp":"00000000000000010000","kvkit":{"format":2,"store":"kv","id":"ID","line":3,"last":true}}
`;

const messages = ({ errors = [] }: MultiResult) => errors.map(({ message }) => message);
const linesOf = (backup: string) => backup.match(/.*\n/g)!;
const filesIn = (folder: string) => Array.from(Deno.readDirSync(folder), ({ name }) => name);

Deno.test("format 2 is read and written as it is spelt", async () => {
  await using kv = await tempKv();
  assert.deepEqual(await importEntries(FORMAT_2, { kv }), { ok: true, count: 3, skipped: 0 });
  const { value: cycle } = await kv.get<Map<unknown, unknown>>(["a"]);
  assert.equal(cycle!.get(cycle), cycle);
  await assertExpiry(kv, ["b"], Date.UTC(3000, 0));
  tamper(kv, "UPDATE kv SET version = 1, expiration_ms = min(expiration_ms, 32503680000000)");
  assert.equal((await backupOf(kv)).replaceAll(/"id":"[0-9a-f]{8}"/g, '"id":"ID"'), FORMAT_2);
});

Deno.test("a backup that lacks lines says which, and the rest is applied", async () => {
  await using from = await tempKv(numbered(20));
  const lines = linesOf(await backupOf(from));
  const cases: [string[], string][] = [
    [lines.slice(0, 10), "everything after line 10"],
    [lines.slice(0, 19), "everything after line 19"],
    [lines.slice(5), "lines 1 to 5"],
    [lines.toSpliced(7, 1), "line 8"],
    [lines.slice(1, 9).toSpliced(2, 3), "line 1, and lines 4 to 6, and everything after line 9"],
    [lines.filter((_, i) => i % 2), "line 1, and line 3, and line 5, and lines in 7 more places"],
  ];
  for (const [kept, lacks] of cases) {
    await using kv = await tempKv();
    const result = await importEntries(kept.join(""), { kv });
    assert.deepEqual([result.ok, result.count, result.failedKeys], [false, kept.length, [[]]]);
    assert.deepEqual(messages(result), [`The export is incomplete: it lacks ${lacks}`]);
  }
});

Deno.test("backups may be joined, sorted or gzipped, and then any cut is caught", async () => {
  await using one = await tempKv(numbered(6, "a"));
  await using other = await tempKv(numbered(6, "b"));
  await using kv = await tempKv();
  const [a, b] = [await backupOf(one), await backupOf(other)];
  const format1 = '{"key":[{"type":"string","value":"c"}],"value":{"type":"undefined"}}\n';
  const sorted = linesOf(a + b).sort().reverse().join("");
  for (const whole of [a + b, a + format1 + b + a, sorted, gzipSync(a + b)]) {
    assert.equal((await importEntries(whole, { kv, dryRun: true })).ok, true);
  }

  const isCaught = (input: string | Uint8Array) =>
    importEntries(input, { kv, dryRun: true }).then(({ ok }) => !ok, () => true);
  const lines = linesOf(a + b);
  for (let start = 0; start < 12; start++) {
    for (let end = start + 1; end <= 12; end++) {
      const leavesWholeBackups = start % 6 === 0 && end % 6 === 0;
      const cut = lines.toSpliced(start, end - start).join("");
      assert.equal(await isCaught(cut), !leavesWholeBackups, `lines ${start} to ${end}`);
    }
  }
  for (let length = 1; length < a.length - 1; length++) {
    assert(await isCaught(a.slice(0, length)), `the first ${length} bytes`);
    assert(await isCaught(a.slice(length)), `all but ${length} bytes`);
  }
  const zipped = gzipSync(a);
  for (let length = 1; length < zipped.length; length++) {
    await bulkError(importEntries(zipped.subarray(0, length), { kv, dryRun: true }), /incomplete/);
  }
});

Deno.test("a damaged line of format 2 harms no other, and is never lost in silence", async () => {
  await using kv = await tempKv();
  const lines = linesOf(FORMAT_2);
  const patch = fc.oneof(fc.string({ maxLength: 3 }), fc.constantFrom("9", "_", "null", '"'));
  await fc.assert(
    fc.asyncProperty(fc.nat(2), fc.nat(), fc.nat(8), patch, async (index, at, length, patch) => {
      const line = lines[index].trim();
      const start = 40 + at % (line.length - 40);
      const damaged = `${line.slice(0, start)}${patch}${line.slice(start + length)}\n`;
      await wipe({ kv });
      const input = lines.with(index, damaged).join("");
      const result = await importEntries(input, { kv }).catch((error) => {
        assert.match(error.message, /needs a newer kvkit/);
      });
      if (!result) return;
      const names = (await listed(kv)).map(([key]) => key[0]);
      assert(["a", "b", "c"].toSpliced(index, 1).every((name) => names.includes(name)));
      if (result.ok) assert.equal(result.count + (result.expired ?? 0), 3);
    }),
    { seed: 6, numRuns: 300 },
  );
});

Deno.test("a backup of Redis, of a later format, or of nothing is refused", async () => {
  await using kv = await tempKv();
  const attempt = (from: string, to: string) =>
    importEntries(FORMAT_2.replaceAll(from, to), { kv });
  await bulkError(attempt('"store":"kv"', '"store":"redis"'), /export of Valkey or Upstash/);
  await bulkError(attempt('"format":2', '"format":3'), /format 3, which needs a newer kvkit/);
  assert.deepEqual(await importEntries("", { kv }), { ok: true, count: 0, skipped: 0 });
  await bulkError(importEntries("\n", { kv, allowEmpty: false }), /export is empty/);
  const selectors = { prefix: ["typo"] };
  await bulkError(importEntries(FORMAT_2, { kv, selectors, allowEmpty: false }), /is selected/);
  assert.deepEqual(await listed(kv), []);
});

Deno.test("an entry that cannot be carried is a failed key, and the others are saved", async () => {
  await using folder = await tempDir();
  await using from = await tempKv([...numbered(3), [["key"], { signing: await cryptoKey() }]]);
  using plain = await Deno.openKv(from.path);
  // Deno 2.5 keeps nothing of a CryptoKey, so there the entry is one that a newer Deno wrote.
  const keepsKeys = (await from.get<{ signing: unknown }>(["key"])).value!.signing instanceof
    CryptoKey;
  if (!keepsKeys) tamper(from, "UPDATE kv SET v = x'ff7f4902' WHERE k = x'026b657900'");

  for (const kv of keepsKeys ? [from, plain] : [from]) {
    const chunks: Uint8Array[] = [];
    const reading = Array.fromAsync(exportEntries(ALL, { kv }), (chunk) => chunks.push(chunk));
    const error = await bulkError(reading, /lacks 1 key, and holds the other 3.*\[ "key" \]/);
    assert.deepEqual(error.failedKeys, [["key"]]);

    const result = await exportToFile(`${folder.path}/backup`, ALL, { kv });
    assert.deepEqual([result.ok, result.count, result.failedKeys], [false, 3, [["key"]]]);
    for (
      const saved of [ReadableStream.from(chunks), await Deno.readFile(`${folder.path}/backup`)]
    ) {
      await using restored = await tempKv();
      assert((await importEntries(saved, { kv: restored })).ok);
      assert.deepEqual(await listed(restored), numbered(3));
    }

    const piped = importEntries(exportEntries(ALL, { kv }), { kv });
    assert.equal((await bulkError(piped)).message.match(/applied/g)!.length, 1);
  }
});

Deno.test("exportToFile gzips by name, and writes a private file", async () => {
  await using folder = await tempDir();
  await using from = await tempKv(numbered(3000));
  const path = `${folder.path}/nightly.ndjson.gz`;
  assert.deepEqual(await exportToFile(path, undefined, { kv: from }), { ok: true, count: 3000 });
  assert.equal(gunzipSync(await Deno.readFile(path)).toString(), await backupOf(from));
  assert.equal((await Deno.stat(path)).mode! & 0o077, 0);
  await using kv = await tempKv();
  assert.equal((await importEntries((await Deno.open(path)).readable, { kv })).count, 3000);
  assert.deepEqual(await listed(kv), numbered(3000));
});

Deno.test("an export that fails or matches nothing keeps the old file", async () => {
  await using folder = await tempDir();
  await using remote = await startRemoteKv(numbered(3000));
  const { kv } = remote;
  const typo = { prefix: ["typo"] };
  for (const name of ["nightly", "nightly.gz"]) {
    const path = `${folder.path}/${name}`;
    await Deno.writeTextFile(path, "last night");
    await bulkError(exportToFile(path, typo, { kv }), /matches nothing.*allowEmpty/);
    const controller = new AbortController();
    const options = { kv, signal: controller.signal, onProgress: () => controller.abort() };
    await bulkError(exportToFile(path, ALL, options), /abort/);
    assert.deepEqual([await Deno.readTextFile(path), filesIn(folder.path)], ["last night", [name]]);

    assert.equal((await exportToFile(path, typo, { kv, allowEmpty: true })).count, 0);
    assert.deepEqual(await importEntries(await Deno.readFile(path), { kv }), {
      ok: true,
      count: 0,
      skipped: 0,
    });
    await Deno.remove(path);
  }
  assert.deepEqual(await Array.fromAsync(exportEntries(typo, { kv })), []);
  await bulkError(Array.fromAsync(exportEntries(typo, { kv, allowEmpty: false })), /nothing/);
});

Deno.test("exportToFile does not write over the store's own files", async () => {
  await using kv = await tempKv(numbered(3));
  for (const suffix of ["", "-wal", "-shm"]) {
    await assert.rejects(exportToFile(kv.path + suffix, ALL, { kv }), /open database/);
  }
  assert.deepEqual(await listed(kv), numbered(3));
});

Deno.test("exportToFile reports a disk that takes only part of the file", async () => {
  await using folder = await tempDir();
  await using kv = await tempKv(numbered(3));
  const { write } = Deno.FsFile.prototype;
  let room = 100;
  Deno.FsFile.prototype.write = function (bytes) {
    if (room === 0) return Promise.reject(new Error("No space left on device"));
    const part = bytes.subarray(0, room);
    room -= part.length;
    return write.call(this, part);
  };
  try {
    await assert.rejects(exportToFile(`${folder.path}/backup`, ALL, { kv }), /No space left/);
  } finally {
    Deno.FsFile.prototype.write = write;
  }
  assert.deepEqual(filesIn(folder.path), []);
});
