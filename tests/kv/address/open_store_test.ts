import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { startValkey } from "@scope/kvkit/fixtures";
import { listDatabases, openKv } from "@scope/kvkit/kv";
import { openStore } from "../../../kv/address/open_store.ts";
import { parseAddress } from "../../../kv/address/parse_address.ts";
import { tempDir } from "../../support/run_deno.ts";

const create = (address: string) => openStore(parseAddress(address), { ifMissing: "create" });

Deno.test("a new file is not removed once an app has opened it, or has left a message", async () => {
  await using folder = await tempDir();
  const [opened, queued, unused] = ["a", "b", "c"].map((name) => `${folder.path}/${name}.db`);
  using first = await create(opened);
  using second = await create(queued);
  using third = await create(unused);
  using app = await Deno.openKv(opened);
  await second.kv.enqueue("later", { delay: 3_600_000 });
  for (const store of [first, second, third]) await store.undoCreation!();
  assert.deepEqual([opened, queued, unused].map((path) => existsSync(path)), [true, true, false]);
  assert((await app.set(["a"], 1)).ok);
});

Deno.test("a new file behind a symbolic link is removed, and the link stays", async () => {
  await using folder = await tempDir();
  const [link, target] = ["link.db", "target.db"].map((name) => `${folder.path}/${name}`);
  await Deno.symlink(target, link);
  using store = await create(link);
  assert(existsSync(target));
  await store.undoCreation!();
  assert.deepEqual([Deno.lstatSync(link).isSymlink, existsSync(target)], [true, false]);
});

Deno.test("a new file is closed although it is locked for a moment", async () => {
  await using folder = await tempDir();
  const path = `${folder.path}/new.db`;
  using store = await create(path);
  const holdsLock = `
    import { DatabaseSync } from "node:sqlite";
    const sqlite = new DatabaseSync(${JSON.stringify(path)});
    sqlite.exec("PRAGMA busy_timeout = 5000; BEGIN IMMEDIATE");
    console.log("locked");
    setTimeout(() => sqlite.exec("ROLLBACK"), 100);
    await Deno.stdin.read(new Uint8Array(1));`;
  const holder = new Deno.Command(Deno.execPath(), {
    args: ["eval", "--no-config", holdsLock],
    stdin: "piped",
    stdout: "piped",
  }).spawn();
  for await (const _ of holder.stdout) break;
  await store.undoCreation!();
  await assert.rejects(store.kv.get(["a"]), Deno.errors.BadResource);
  await holder.stdin.close();
  await holder.status;
});

Deno.test("a new database is not removed once an app has written to it", async () => {
  await using valkey = await startValkey();
  const writes: Record<string, (kv: Deno.Kv) => unknown> = {
    entry: (kv) => kv.set(["a"], 1),
    message: (kv) => kv.enqueue("later", { delay: 3_600_000 }),
    nothing: () => {},
  };
  for (const [name, write] of Object.entries(writes)) {
    using store = await create(`${valkey.url}#${name}`);
    using app = await openKv(valkey.client, { name });
    await write(app);
    await store.undoCreation!();
  }
  const names = (await listDatabases(valkey.client)).map(({ name }) => name);
  assert.deepEqual(names, ["entry", "message"]);
});
