// `transform`, and what an export remembers for its mirror.
import assert from "node:assert/strict";
import { startValkey, tempKv } from "@scope/kvkit/fixtures";
import { copy, count, exportEntries, exportToFile, importEntries, multiSet } from "@scope/kvkit/kv";
import type { ExportOptions, KvSelectors } from "@scope/kvkit/kv";
import { bulkError } from "../../support/bulk_error.ts";
import { listed, numbered } from "../../support/kv.ts";
import { assertExpiry, HOUR, tamper } from "../../support/kv_backup.ts";

const ALL = { prefix: [] };
const textOf = (selectors: KvSelectors, options: ExportOptions) =>
  new Response(exportEntries(selectors, options)).text();

Deno.test("a transform decides about each entry, and what it fails on is never written", async () => {
  const expiresAt = Date.now() + HOUR;
  await using from = await tempKv(
    numbered(9).map(([key]) => ({ key, value: { mail: "secret" }, expiresAt })),
  );
  const reused = { mail: "" };
  const answers = [
    (entry: { value: typeof reused }) => void (entry.value.mail = "in place"),
    () => null,
    () => Promise.resolve({ value: Object.assign(reused, { mail: "two" }) }),
    () => ({ key: ["moved"], value: Object.assign(reused, { mail: "three" }) }),
    () => ({ key: ["n", 0] }),
    () => Promise.reject(new Error("no")),
    () => ({ mail: "unwrapped" }),
    () => false,
    () => ({ value: undefined }),
  ];
  const transform = (entry: Deno.KvEntry<unknown>) =>
    answers[entry.key[1] as number](entry as never) as never;
  for (const way of ["copy", "export"]) {
    await using to = await tempKv();
    const path = `${to.path}.ndjson`;
    const result = way === "copy"
      ? await copy(from, to, { transform })
      : await exportToFile(path, ALL, { kv: from, transform });
    if (way === "export") assert((await importEntries(Deno.readFileSync(path), { kv: to })).ok);
    assert.deepEqual([result.count, result.failedKeys!.map(([, n]) => n)], [4, [4, 5, 6, 7]]);
    assert.deepEqual(await listed(to), [
      [["moved"], { mail: "three" }],
      [["n", 0], { mail: "in place" }],
      [["n", 2], { mail: "two" }],
      [["n", 8], undefined],
    ]);
    await assertExpiry(to, ["moved"], expiresAt);
    for (const file of [to.path, `${to.path}-wal`]) {
      assert(!Deno.readTextFileSync(file).includes("secret"));
    }
  }
});

Deno.test("a transform sees one snapshot, and goes with no mirror", async () => {
  await using from = await tempKv(numbered(1500));
  await using to = await tempKv();
  await copy(from, to, {
    transform: async ({ value }) => void (value === 0 && await from.delete(["n", 1499])),
  });
  assert.deepEqual(await listed(to), numbered(1500));

  const transform = ({ value }: { value: unknown }) => ({ value: -Number(value) - 1 });
  for (const options of [{ mirror: true }, { follow: AbortSignal.abort() }]) {
    await assert.rejects(copy(from, to, { transform, ...options }), TypeError);
  }
  await bulkError(copy(to, to, { transform }), /updateEach/);
  const reversed = (await textOf(ALL, { kv: from, transform })).split("\n").reverse().join("\n");
  await bulkError(importEntries(reversed, { kv: to, mirror: true }), /cannot be mirrored/);
  assert.deepEqual(await listed(to), numbered(1500));
});

Deno.test("a mirror of an export deletes only within what that selected", async () => {
  await using kv = await tempKv([[["a", 1n, "x", 0], 0], [["b", 0], 0]]);
  const added = [["a"], ["a", 1n, "x", 1], ["a", 1n, "y"], ["a", -0, "x"], ["b", 1], ["c"]];
  const a = { prefix: ["a"], inclusive: true };
  const inA = await textOf(a, { kv, exclude: { prefix: ["a", -0] } });
  const inB = await textOf({ start: ["b", 0], end: ["b", 2] }, { kv });
  const cases: [input: string, deleted: number[], options?: object][] = [
    [inA, [0, 1, 2]],
    [inA, [0, 1], { exclude: { prefix: ["a", 1n, "y"], inclusive: true } }],
    [await textOf({ match: ["a", "*", "x"] }, { kv }), [1, 3]],
    [await textOf(ALL, { kv, exclude: a }), [4, 5]],
    [inB + inA, [0, 1, 2, 4]],
    [inB + await textOf(ALL, { kv }), [0, 1, 2, 3, 4, 5]],
  ];
  for (const [input, deleted, options] of cases) {
    await multiSet(added.map((key) => ({ key, value: 1 })), { kv });
    assert((await importEntries(input, { kv, mirror: true, ...options })).ok);
    const left = await kv.getMany(added);
    assert.deepEqual(left.flatMap(({ value }, index) => value ? [] : index), deleted);
  }
  assert.match(
    inB,
    /"line":1,"selected":{"only":\[{"start":\[{"type":"string","value":"b"},.*"exclude":\[]},"last":true}}\n$/,
  );
});

Deno.test("so does a mirror of Redis keys", async () => {
  await using server = await startValkey();
  const { client } = server;
  await client.mset("user:1", 1, "user:admin", 1, "log:1", 1);
  const exported = client.exportEntries({ prefix: "user:" }, { exclude: { match: "*:admin" } });
  const text = await new Response(exported).text();
  await client.set("user:2", 1);
  assert.equal((await client.importEntries(text, { mirror: true })).deleted, 1);
  assert.deepEqual((await client.keys("*")).sort(), ["log:1", "user:1", "user:admin"]);
});

Deno.test("a mirror of an export deletes no entry that failed to export", async () => {
  const secret = await crypto.subtle.generateKey({ name: "HMAC", hash: "SHA-256" }, true, ["sign"]);
  await using kv = await tempKv([[["a"], 1], [["b"], 2], [["secret"], secret]]);
  // Deno 2.5 keeps nothing of a CryptoKey, so there the entry is one that a newer Deno wrote.
  const isKept = (await kv.get(["secret"])).value instanceof CryptoKey;
  if (!isKept) tamper(kv, "UPDATE kv SET v = x'ff7f4902' WHERE k = x'0273656372657400'");
  const text = await new Response(exportEntries({ prefix: [] }, { kv, onResult() {} })).text();
  const { errors, deleted } = await importEntries(text, { kv, mirror: true });
  assert.match(errors![0].message, /cannot be mirrored/);
  assert.equal(deleted, 0);
  assert.equal(await count({ prefix: [] }, { kv }), 3);
  if (isKept) assert((await kv.get(["secret"])).value instanceof CryptoKey);
});
