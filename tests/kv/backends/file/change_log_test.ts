import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import { tempKv } from "@scope/kvkit/fixtures";
import { backup, openKv } from "@scope/kvkit/kv";
import { Operation } from "../../../../core/bulk/operation.ts";
import { backendOf } from "../../../../kv/backends/backend_of.ts";
import { LEASE_CHANGES } from "../../../../kv/backends/file/change_log.ts";
import { decodeKey } from "../../../../kv/database/codec/decode_key.ts";
import { CLI_ARGS } from "../../../cli/kvkit.ts";
import { numbered } from "../../../support/kv.ts";
import { enlarge, largeFile } from "../../../support/large_file.ts";
import { finished, spawnDeno } from "../../../support/run_deno.ts";
import { until } from "../../../support/valkey.ts";
import { openSqlite } from "../../../support/sqlite.ts";

function follow(kv: Deno.Kv) {
  const feed = backendOf(kv).changeFeed!({ withQueue: false });
  return {
    /** The keys that have changed, or "whole". */
    async next() {
      await using changes = await feed.next(new Operation({}));
      if (!changes.changed) return "whole";
      return (await Array.fromAsync(changes.changed)).flat().map((key) => decodeKey(key).join());
    },
    [Symbol.asyncDispose]: () => feed[Symbol.asyncDispose](),
  };
}

function sql(path: string, query: string) {
  const sqlite = openSqlite(path);
  try {
    return Object.values(sqlite.prepare(query).all()[0] ?? {})[0];
  } finally {
    sqlite.close();
  }
}

const logObjects = (path: string) =>
  sql(
    path,
    `SELECT count(*) FROM sqlite_master
    WHERE type = 'trigger' OR name IN ('kvkit_changes', 'kvkit_followers')`,
  );
const logged = (path: string) => sql(path, "SELECT count(*) FROM kvkit_changes") as number;

/** Writes each of a file's 10,000 entries again and again, while no timer can run. */
function change(path: string, count: number): void {
  for (let done = 0; done < count; done += 10_000) sql(path, "UPDATE kv SET seq = 0");
}

Deno.test("followers share a file's log, and the last to leave removes it", async () => {
  await using kv = await largeFile();
  using app = await Deno.openKv(kv.path);
  await using first = follow(kv);
  await first.next();
  await app.set(["a"], 1);
  {
    await using second = follow(kv);
    assert.equal(await second.next(), "whole");
    await app.atomic().set(["b"], 1).delete(["a"]).sum(["c"], 1n).commit();
    assert.deepEqual(await second.next(), ["b", "a", "c"]);
  }
  await app.set(["d"], 1);
  assert.deepEqual(await first.next(), ["a", "b", "c", "d"]);
  await first[Symbol.asyncDispose]();
  assert.equal(logObjects(kv.path), 0);
  assert((await app.set(["e"], 1)).ok);
});

Deno.test("closing the store removes the log, and a single backup makes none", async () => {
  await using file = await largeFile();
  const schema = sql(file.path, "PRAGMA schema_version");
  await backup(file, `${file.path}.backup`);
  assert.equal(sql(file.path, "PRAGMA schema_version"), schema);

  const kv = await openKv(file.path);
  await follow(kv).next();
  assert.notEqual(logObjects(file.path), 0);
  kv.close();
  assert.equal(logObjects(file.path), 0);
});

Deno.test("the log ends when its follower stands still, who then reads everything", async () => {
  await using kv = await largeFile(numbered(10_000));
  await using follower = follow(kv);
  await follower.next();
  change(kv.path, LEASE_CHANGES + 10_000);
  assert.equal(logged(kv.path), 1);
  await kv.set(["unlogged"], 1);
  assert.equal(logged(kv.path), 1);
  assert.equal(await follower.next(), "whole");
  await kv.set(["logged"], 1);
  assert.deepEqual(await follower.next(), ["logged"]);
});

Deno.test("a live follower keeps its lease, and the log loses only what it has read", async () => {
  await using kv = await largeFile(numbered(10_000));
  await using follower = follow(kv);
  await follower.next();
  const changeUntilRenewed = async () => {
    const lease = () => sql(kv.path, "SELECT until_change FROM kvkit_followers");
    const before = lease();
    change(kv.path, LEASE_CHANGES / 2 + 10_000);
    for (let waits = 0; lease() === before; await delay(50)) assert(++waits < 200);
  };
  await kv.set(["early"], 1);
  await changeUntilRenewed();
  await changeUntilRenewed();
  const keys = await follower.next();
  assert.deepEqual([keys.length, keys[0]], [10_001, "early"]);
  assert.deepEqual(await follower.next(), []);
  await changeUntilRenewed();
  change(kv.path, 10_000);
  assert(logged(kv.path) < LEASE_CHANGES);
  assert.equal((await follower.next()).length, 10_001);
});

Deno.test("a small file is not written to, and no change is missed as it becomes large", async () => {
  await using kv = await tempKv(numbered(3));
  await using follower = follow(kv);
  await follower.next();
  await kv.delete(["n", 1]);
  assert.deepEqual(await follower.next(), ["n,1"]);
  assert.equal(sql(kv.path, "SELECT count(*) FROM sqlite_master WHERE name LIKE 'kvkit%'"), 0);

  await kv.set(["before"], 1);
  enlarge(kv.path);
  assert.deepEqual(await follower.next(), ["before"]);
  await kv.set(["after"], 1);
  assert.equal(logged(kv.path), 1);
  assert.deepEqual(await follower.next(), ["after"]);
});

Deno.test("a recorder that is started again removes the log that its kill left", async () => {
  await using kv = await largeFile(numbered(3));
  const lease = () => logObjects(kv.path) && sql(kv.path, "SELECT lease FROM kvkit_followers");
  for (const signal of ["SIGKILL", "SIGINT"] as const) {
    const before = lease();
    const recorder = spawnDeno([...CLI_ARGS, "backup", kv.path, `${kv.path}.backup`, "--follow"]);
    const ended = finished(recorder);
    await until(() => lease() !== before).finally(() => recorder.kill(signal));
    await ended;
    assert.equal(logObjects(kv.path) === 0, signal === "SIGINT");
  }
});
