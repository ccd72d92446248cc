import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { exportEntries, importEntries, type MultiResult } from "@scope/kvkit";
import { startUpstash, startValkey, startValkeyCluster, tempKv } from "@scope/kvkit/fixtures";
import { bulkError } from "../../support/bulk_error.ts";
import { onlyOnce, pass } from "../../support/fault_proxy.ts";
import { assertSameData, BYTES, fillWithEveryType } from "../../support/redis_data.ts";
import { until } from "../../support/valkey.ts";
import {
  backupOf,
  callsOf,
  fillWithPendingEntries,
  items,
  pendingOf,
  startLimited,
} from "../helpers.ts";

const linesOf = (backup: string) => backup.trimEnd().split("\n");
const messagesOf = ({ errors = [] }: MultiResult<string>) =>
  errors.map(({ message }) => message).join("\n");

// Users keep files like this one. It must import, with this meaning, for ever.
const STORED = await Deno.readTextFile(new URL("redis_backup.ndjson", import.meta.url));

Deno.test("the stored format reads as documented, and is what an export writes", async () => {
  await using valkey = await startValkey();
  const { client } = valkey;
  assert.deepEqual(await client.importEntries(STORED), {
    ok: true,
    count: 8,
    skipped: 0,
    expired: 1,
  });
  assert.deepEqual([await client.get("text"), await client.pexpiretime("text")], [
    "é東",
    32503680000000,
  ]);
  assert.deepEqual(await client.getBuffer(BYTES), BYTES);
  assert.deepEqual(await client.hgetall("hash"), { name: "Ada", city: "London" });
  assert.deepEqual(await client.lrange("parted", 0, -1), ["a", "b", "c"]);
  assert.deepEqual(await client.lrange("list", 0, -1), ["a", "a", ""]);
  assert.deepEqual(await client.smembersBuffer("set"), [BYTES]);
  assert.deepEqual(await client.zrange("zset", 0, -1, "WITHSCORES"), [
    "low",
    "-inf",
    "half",
    "0.5",
  ]);
  assert.deepEqual(await client.xrange("jobs", "-", "+"), [["1-0", ["task", "mail"]]]);
  assert.deepEqual(await pendingOf(client), [["1-0", "ada", 2]]);

  const unmarked = (backup: string) =>
    linesOf(backup).filter((line) => !/"parted"|"expired"/.test(line))
      .map((line) => line.replace(/"id":.*/, "").replace(/(?<="ada",)\d+/, "")).sort();
  assert.deepEqual(unmarked(await backupOf(client)), unmarked(STORED));
});

Deno.test("every type goes Valkey → file → cluster → file → Upstash → file → Valkey", async () => {
  await using first = await startValkey();
  await using cluster = await startValkeyCluster();
  await using upstash = await startUpstash();
  await using last = await startValkey();
  await using prefixed = cluster.client.duplicate([], { keyPrefix: "é*:" });
  const count = await fillWithEveryType(first.client) + 3;
  await fillWithPendingEntries(first.client);
  await first.client.set("long text", "東".repeat(4_000_000), "PX", 900_000);
  await first.client.setbit("bitmap", 50_000_000, 1);
  const chain = [first.client, prefixed, upstash.client, last.client];
  for (let i = 1; i < chain.length; i++) {
    const backup = await backupOf(chain[i - 1]);
    assert(linesOf(backup).every((line) => Buffer.byteLength(line) < 1_500_000));
    assert(!linesOf(backup).some((line) => /^{"key":"long text".*base64/.test(line)));
    assert.deepEqual(await chain[i].importEntries(backup), { ok: true, count, skipped: 0 });
    assert.deepEqual(await chain[i].importEntries(backup), { ok: true, count: 0, skipped: count });
  }
  await assertSameData(last.client, first.client);
  assert.deepEqual(await pendingOf(last.client), await pendingOf(first.client));
});

Deno.test("selectors, exclude, overwrite and a dry run", async () => {
  await using from = await startValkey();
  await using to = await startValkey();
  await from.client.multiSet(["a:1", "a:2", "a:3", "b:1", "session:1"].map((key) => [key, "new"]));
  const backup = await backupOf(from.client, undefined, { exclude: { prefix: "session:" } });
  assert.equal(linesOf(backup).length, 4);
  assert.equal(linesOf(await backupOf(from.client, [{ match: "?:1" }, { prefix: "b" }])).length, 2);

  await to.client.set("a:1", "old");
  const options = { selectors: [{ prefix: "a:" }], exclude: [{ match: "*3" }] };
  const expected = { ok: true, count: 1, skipped: 1 };
  assert.deepEqual(await to.client.importEntries(backup, { ...options, dryRun: true }), expected);
  assert.equal(await to.client.dbsize(), 1);
  assert.deepEqual(await to.client.importEntries(backup, options), expected);
  assert.deepEqual(await to.client.multiGet(["a:1", "a:2", "a:3", "b:1"]), [
    "old",
    "new",
    null,
    null,
  ]);
  assert.equal((await to.client.importEntries(backup, { overwrite: true })).count, 4);
  assert.equal(await to.client.get("a:1"), "new");

  const nothing = { match: "none" };
  await bulkError(backupOf(from.client, nothing, { allowEmpty: false }), /matches nothing/);
  await bulkError(to.client.importEntries("", { allowEmpty: false }), /empty/);
  await bulkError(
    to.client.importEntries(backup, { selectors: nothing, allowEmpty: false }),
    /nothing/,
  );
  assert.throws(() => from.client.exportEntries("a:*" as never), TypeError);
});

Deno.test("a backup that is cut or lacks a part is not ok, and restores no part of a key", async () => {
  await using from = await startValkey();
  await using to = await startValkey();
  await from.client.rpush("list", ...items(13_000));
  const lines = linesOf(await backupOf(from.client));
  const damaged = [
    lines.slice(0, 2),
    lines.slice(1),
    lines.toSpliced(1, 1),
    lines.with(2, lines[2].slice(0, 100)),
    lines.toReversed(),
  ];
  for (const kept of damaged) {
    for (const dryRun of [true, false]) {
      const result = await to.client.importEntries(kept.join("\n"), { dryRun });
      assert.deepEqual(result.failedKeys?.filter(Boolean), ["list"]);
      assert.match(messagesOf(result), /part \d of this key is missing/);
      assert.deepEqual([result.count, await to.client.dbsize()], [0, 0]);
    }
  }
  await from.client.multi().del("list").mset("a", 1, "b", 2).exec();
  const cut = await to.client.importEntries(linesOf(await backupOf(from.client))[0]);
  assert.match(messagesOf(cut), /incomplete: it lacks everything after line 1/);
});

Deno.test("an import that is aborted while its source stalls leaves no draft", async () => {
  await using from = await startValkey();
  await using to = await startValkey();
  await from.client.rpush("list", ...items(13_000));
  const [first] = linesOf(await backupOf(from.client));
  const stopper = new AbortController();
  async function* stalling() {
    yield `${first}\n`;
    await until(() => to.client.dbsize());
    stopper.abort();
    await new Promise(() => {});
  }
  await bulkError(to.client.importEntries(stalling(), { signal: stopper.signal }), /abort/);
  assert.equal(await to.client.dbsize(), 0);
});

Deno.test("a key that joined backups hold twice is never merged", async () => {
  await using valkey = await startValkey();
  const { client } = valkey;
  await client.rpush("list", "first");
  let joined = await backupOf(client);
  await client.lset("list", 0, "second");
  joined += await backupOf(client);
  for (const [overwrite, wins] of [[false, "first"], [true, "second"]] as const) {
    await client.flushdb();
    assert((await client.importEntries(joined, { overwrite })).ok);
    assert.deepEqual(await client.lrange("list", 0, -1), [wins]);
  }
});

Deno.test("a backup of the other kind of store is refused by name", async () => {
  await using kv = await tempKv([[["user", 1], "Ada"]]);
  await using valkey = await startValkey();
  await bulkError(
    valkey.client.importEntries(exportEntries({ prefix: [] }, { kv })),
    /export of Deno KV/,
  );
  await bulkError(importEntries(STORED, { kv }), /export of Valkey or Upstash/);
});

Deno.test("a key that an export cannot carry is named, and the others are saved", async () => {
  await using from = await startValkey();
  await using to = await startValkey();
  await from.client.set("fine", 1);
  await from.client.rpush("giant", ...items(9000), "x".repeat(17_000_000));
  await bulkError(backupOf(from.client), /lacks 1 key, and holds the other 1. "giant": .*16 MB/);
  let result: MultiResult<string> | undefined;
  const backup = await backupOf(from.client, undefined, { onResult: (given) => result = given });
  assert.deepEqual([result?.count, result?.failedKeys], [1, ["giant"]]);
  assert.equal((await to.client.importEntries(backup)).count, 1);
  assert.deepEqual(await to.client.keys("*"), ["fine"]);
});

Deno.test("the parts of a huge key that changed under the export are void", async () => {
  await using from = await startLimited();
  await using to = await startValkey();
  await from.admin.rpush("list", ...items(36, 1_000_000));
  let reads = 0;
  from.proxy.requests = onlyOnce(async (chunk, link) => {
    await from.admin.lmove("list", "list", "LEFT", "RIGHT");
    pass(chunk, link);
  }, (chunk) => chunk.includes("\r\n20\r\n$2\r\n20\r\n") && ++reads === 2);
  const backup = await backupOf(from.client);
  assert(backup.includes('"abandoned":true'));
  assert.deepEqual(await to.client.importEntries(backup), { ok: true, count: 1, skipped: 0 });
  await assertSameData(to.client, from.admin);
  assert.deepEqual(await to.client.importEntries(backup), { ok: true, count: 0, skipped: 1 });
});

Deno.test("an export reads only as fast as it is read, and can be cancelled", async () => {
  await using valkey = await startValkey();
  const { client } = valkey;
  await client.multiSet(items(50_000).map((i) => [i, i]));
  for await (const _ of client.exportEntries(undefined, { concurrency: 2 })) break;
  const [read] = await callsOf(client, "get");
  assert(read > 0 && read < 10_000, `${read} keys were read`);
});
