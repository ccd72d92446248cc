// Format 1, as docs/internals/backup-file.md gives it. Every later release must read these rows.
import assert from "node:assert/strict";
import { DatabaseSync } from "node:sqlite";
import { tempKv } from "@scope/kvkit/fixtures";
import { backup, listMessages, multiGet, openBackup } from "@scope/kvkit/kv";
import { ROOT } from "../../support/run_deno.ts";
import { entriesAt, tempBackup } from "./recorder.ts";

const SCHEMA = `
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE points (at INTEGER PRIMARY KEY, until INTEGER NOT NULL, last_version INTEGER NOT NULL,
  lasting INTEGER NOT NULL, added INTEGER NOT NULL, changed INTEGER NOT NULL,
  deleted INTEGER NOT NULL, messages INTEGER NOT NULL, warning TEXT);
CREATE INDEX points_by_version ON points (last_version);
CREATE INDEX points_with_warning ON points (at) WHERE warning IS NOT NULL;
CREATE TABLE versions (id INTEGER PRIMARY KEY, key BLOB NOT NULL, replaces INTEGER,
  encoding INTEGER, versionstamp TEXT, expires_at INTEGER, rewritten_as TEXT, rewritten_at INTEGER,
  value BLOB);
CREATE INDEX versions_by_key ON versions (key);
CREATE INDEX versions_by_expiry ON versions (expires_at) WHERE expires_at IS NOT NULL;`;

const MESSAGE =
  '{"state":"failed","dueAt":900,"failures":2,"error":"Error: no","backoffSchedule":[5],"keysIfUndelivered":[]}\n';

const ROWS = `
PRAGMA application_id = 1802922850;
PRAGMA user_version = 1;
INSERT INTO settings VALUES ('keep', 'null'), ('source', '{"hasQueue":true,"isExact":true}'),
  ('selection', '{"selector":[{"prefix":""}],"exclude":[{"prefix":"027800","inclusive":true}]}');
INSERT INTO points VALUES (1000, 1500, 4, 2, 3, 0, 0, 1, NULL), (2000, 2000, 6, 1, 0, 1, 1, 0, NULL);
INSERT INTO versions VALUES
  (1, x'026100', NULL, 1, '00000000000000010000', NULL, NULL, NULL, x'ff0f22026869'),
  (2, x'026200', NULL, 2, '00000000000000010000', NULL, NULL, NULL, x'0700000000000000'),
  (3, x'026300', NULL, 3, '00000000000000010000', 1800, NULL, NULL, x'0102'),
  (4, x'ff6d31', NULL, 0, NULL, NULL, NULL, NULL, CAST('${MESSAGE}' || x'ff0f4902' AS BLOB)),
  (5, x'026100', 1, 1, '00000000000000020000', NULL, '00000000000000030000', 2000, x'ff0f4904'),
  (6, x'026200', 2, NULL, NULL, NULL, NULL, NULL, NULL);`;

function sql(path: string, statements: string, query = "SELECT 1") {
  const sqlite = new DatabaseSync(path);
  sqlite.exec(statements);
  const rows = sqlite.prepare(query).all().map((row) => Object.values(row));
  sqlite.close();
  return rows;
}

Deno.test("a file of format 1 is read, and recorded into", async () => {
  await using file = await tempBackup();
  sql(file.path, SCHEMA + ROWS);
  const first = [[["a"], "hi"], [["b"], new Deno.KvU64(7n)], [["c"], new Uint8Array([1, 2])]];
  assert.deepEqual(await entriesAt(file.path, new Date(1999)), first);
  assert.deepEqual(await entriesAt(file.path), [[["a"], 2]]);
  {
    using kv = await openBackup(file.path, { at: new Date(1000) });
    assert.equal((await multiGet([["c"]], { kv }))[0].expiresAt, 1800);
    assert.deepEqual(await Array.fromAsync(listMessages({ kv })), [
      { id: "m1", value: 1, state: "failed", dueAt: 900, failures: 2, error: "Error: no" },
    ]);
  }
  await using source = await tempKv([[["a"], 3], [["x"], "left out"]]);
  await backup(source, file.path);
  assert.deepEqual(await entriesAt(file.path), [[["a"], 3]]);
  assert.deepEqual(await entriesAt(file.path, new Date(1000)), first);
});

Deno.test("a new file has that format, which the docs show, and a newer one is refused", async () => {
  await using file = await tempBackup();
  await using kv = await tempKv([[["c"], new Uint8Array([1, 2])]]);
  await backup(kv, file.path);
  const squeeze = (text: string) => text.replace(/\s+/g, "");
  const statements = sql(file.path, "", "SELECT sql || ';' FROM sqlite_master");
  assert.equal(squeeze(statements.join("")), squeeze(SCHEMA));
  assert(
    squeeze(await Deno.readTextFile(`${ROOT}docs/internals/backup-file.md`)).includes(
      squeeze(SCHEMA),
    ),
  );
  assert.deepEqual(
    sql(
      file.path,
      "",
      `SELECT application_id, user_version, id, hex(key), encoding, hex(value)
      FROM versions, pragma_application_id, pragma_user_version`,
    ),
    [[1802922850, 1, 1, "026300", 3, "0102"]],
  );
  sql(file.path, "PRAGMA user_version = 2");
  await assert.rejects(openBackup(file.path), /format 2 .* Upgrade kvkit/);
  await assert.rejects(backup(kv, file.path), /format 2/);
});
