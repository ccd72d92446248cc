import assert from "node:assert/strict";
import { countMessages, openKv, processQueue, retryMessages } from "@scope/kvkit/kv";
import { tempDir } from "../../../support/run_deno.ts";
import { counts, enqueueAll, messagesOf, range } from "../../queue/stores.ts";
import { openSqlite } from "../../../support/sqlite.ts";

const [HOUR, DAY] = [3_600_000, 86_400_000];
const fail = () => Promise.reject(new Error("no luck"));

async function openFile() {
  const folder = await tempDir();
  const path = `${folder.path}/app.db`;
  const errors: unknown[] = [];
  const kv = await openKv(path, { onError: (error) => errors.push(error) });
  const sqlite = openSqlite(path);
  const close = () => (sqlite.close(), kv.close(), folder[Symbol.asyncDispose]());
  return { kv, sqlite, errors, [Symbol.asyncDispose]: close };
}

Deno.test("a file keeps up to 10,000 failed messages, for 30 days", async () => {
  await using file = await openFile();
  const { kv, sqlite } = file;
  await kv.enqueue("oldest", { backoffSchedule: [] });
  await processQueue(fail, { kv });
  sqlite.exec(`UPDATE kvkit_failed SET failed_at = ${Date.now() - 29 * DAY};
    WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 9998)
    INSERT INTO kvkit_failed SELECT n, failed_at + n, 1, '', '[]', '[]', x'ff0f30'
    FROM numbers, kvkit_failed`);
  assert.equal((await messagesOf(kv))[0].value, "oldest");
  await enqueueAll(kv, range(2), { backoffSchedule: [] });
  await processQueue(fail, { kv });
  const failed = await messagesOf(kv);
  assert(failed.length === 10_000 && failed.every(({ value }) => value !== "oldest"));

  sqlite.exec(`UPDATE kvkit_failed SET failed_at = failed_at - ${2 * DAY}`);
  assert.deepEqual(await countMessages({ kv }), counts({ failed: 2 }));
  assert.equal(await retryMessages("failed", { kv }), 2);
  assert.equal(sqlite.prepare("SELECT count(*) AS n FROM kvkit_failed").get()!.n, 0);
});

Deno.test("keysIfUndelivered are one commit, with the failure or not at all", async () => {
  await using file = await openFile();
  const { kv, sqlite, errors } = file;
  const keys = range(30).map((n) => ["lost", n]);
  const before = await kv.set(keys[0], "old", { expireIn: HOUR });
  await kv.enqueue("x".repeat(60_000), { backoffSchedule: [], keysIfUndelivered: keys });
  await processQueue(fail, { kv });
  const entries = await Array.fromAsync(kv.list({ prefix: ["lost"] }));
  const stamps = [...new Set(entries.map(({ versionstamp }) => versionstamp))];
  assert(entries.length === 30 && stamps.length === 1 && stamps[0] > before.versionstamp);
  assert((await kv.set(["later"], 1)).versionstamp > stamps[0]);
  assert.equal(sqlite.prepare("SELECT max(expiration_ms) AS at FROM kv").get()!.at, -1);

  sqlite.exec(`CREATE TRIGGER refuse BEFORE INSERT ON kv WHEN instr(new.k, 'second')
    BEGIN SELECT raise(ABORT, 'refused'); END`);
  await kv.enqueue("job", { backoffSchedule: [], keysIfUndelivered: [["first"], ["second"]] });
  await processQueue(fail, { kv }).catch((error) => errors.push(error));
  assert.match(`${errors.at(-1)}`, /refused/);
  assert.equal((await kv.get(["first"])).value, null);
  assert.deepEqual(await countMessages({ kv }), counts({ running: 1, failed: 1 }));
});

Deno.test("the tables of kvkit 0.3 open, and still take its rows", async () => {
  await using file = await openFile();
  const { kv, sqlite } = file;
  await kv.enqueue("job", { backoffSchedule: [0] });
  sqlite.exec(`CREATE TABLE kvkit_failures (id TEXT PRIMARY KEY, failures INTEGER NOT NULL,
      error TEXT, claims INTEGER NOT NULL) WITHOUT ROWID;
    INSERT INTO kvkit_failures SELECT id, 2, 'before', 0 FROM queue`);
  assert.deepEqual(await countMessages({ kv }), counts({ waiting: 1 }));
  const [{ failures, error }] = await messagesOf(kv);
  assert.deepEqual([failures, error], [2, "before"]);
  assert.deepEqual(await processQueue(fail, { kv }), { succeeded: 0, failed: 2 });
  assert.equal((await messagesOf(kv, "failed"))[0].failures, 4);
  sqlite.exec(`INSERT INTO kvkit_failures VALUES ('a', 0, NULL, 1);
    INSERT INTO kvkit_received VALUES ('a')`);
});

Deno.test("a listener whose file is damaged tells onError, and ends", async () => {
  await using file = await openFile();
  const listening = file.kv.listenQueue(() => {});
  file.sqlite.exec("ALTER TABLE queue RENAME TO gone");
  await listening;
  assert.deepEqual(file.errors.map((error) => /no such table/.test(`${error}`)), [true]);
});
