import assert from "node:assert/strict";
import { memoryKv, startRemoteKv, startValkey, tempKv } from "@scope/kvkit/fixtures";
import { copy, deleteMessages, multiSet, openKv, processQueue, wipe } from "@scope/kvkit/kv";
import { workersOf } from "../../../../kv/database/handles.ts";
import { bulkError } from "../../../support/bulk_error.ts";
import { listed, numbered } from "../../../support/kv.ts";
import { HOUR } from "../../../support/kv_backup.ts";
import { tempDir } from "../../../support/run_deno.ts";
import { messagesOf } from "../../backup/recorder.ts";
import { follow } from "./follower.ts";

/** One whole pass, as a follower makes when it is started. */
function once(from: Deno.Kv, to: Deno.Kv, options = {}) {
  return copy(from, to, { follow: AbortSignal.abort(), queue: true, ...options });
}

for (const kind of ["file", "Valkey", "memory"]) {
  Deno.test(`${kind}: a standby gets new, failed and finished messages in every pass`, async () => {
    await using server = await startValkey();
    using from = await openKv(server.client, { onError() {} });
    await using to = await (kind === "file"
      ? tempKv()
      : kind === "memory"
      ? memoryKv()
      : openKv(server.client, { name: "standby" }));
    await from.atomic().set(["a"], 1).enqueue("done").enqueue("fails", { backoffSchedule: [] })
      .enqueue("again", { backoffSchedule: [HOUR] }).commit();
    {
      await using follower = follow(from, to, { queue: true });
      await follower.pass();
      assert.equal((await messagesOf(to)).length, 3);
      await processQueue((job) =>
        assert.equal(job, "done"), { kv: from });
      await from.enqueue("later", { delay: HOUR });
      const now = new Date();
      await follower.pass(({ at, whole, duration }) =>
        at! > now && Date.now() - duration > +now && !whole
      );
      assert.deepEqual(await messagesOf(to), await messagesOf(from));
    }
    // What happens while no follower runs is found by the next.
    await deleteMessages("failed", { kv: from });
    await to.enqueue("its own", { delay: HOUR });
    assert.equal((await once(from, to)).messages, 0);
    assert.deepEqual((await messagesOf(to)).map(({ value }) => value).sort(), [
      "again",
      "its own",
      "later",
    ]);
    assert.equal((await workersOf(to).queue.received()).length, 2);
  });
}

Deno.test("a follower that is started again refuses another source, unless told otherwise", async () => {
  await using server = await startValkey();
  await using file = await tempKv(numbered(3));
  await using otherFile = await tempKv(numbered(5));
  using database = await openKv(server.client);
  using otherDatabase = await openKv(server.client, { name: "other" });
  await multiSet(numbered(3), { kv: database });
  await multiSet(numbered(5), { kv: otherDatabase });
  await using inFile = await tempKv();
  using onServer = await openKv(server.client, { name: "standby" });
  for (
    const [first, second, standby] of [[database, otherDatabase, inFile], [
      file,
      otherFile,
      onServer,
    ]]
  ) {
    await first.enqueue("job", { delay: HOUR });
    await once(first, standby);
    await once(first, standby);
    await bulkError(once(second, standby), /not the database that this copy followed.*allowEmpty/);
    assert.deepEqual([await listed(standby), (await messagesOf(standby)).length], [numbered(3), 1]);
    await once(second, standby, { allowEmpty: true });
    assert((await once(second, standby)).ok);
    await bulkError(once(first, standby), /not the database/);
  }
});

Deno.test("it also refuses its own source, once that has been rolled back or wiped", async () => {
  await using folder = await tempDir();
  await using standby = await tempKv();
  await using second = await tempKv();
  await using remote = await startRemoteKv();
  const path = `${folder.path}/app.db`;
  async function start(to: Deno.Kv, work?: (kv: Deno.Kv) => Promise<unknown>) {
    using kv = await openKv(path);
    await work?.(kv);
    return await once(kv, to, { queue: false });
  }
  await start(standby, (kv) => multiSet(numbered(30), { kv }));
  await start(second);
  const older = await Deno.readFile(path);
  await start(standby, (kv) => kv.set(["n", 0], "newer"));
  await start(remote.kv);
  await Deno.writeFile(path, older);
  await bulkError(start(standby), /older than its copy/);
  await bulkError(
    start(second, (kv) => wipe({ kv }).then(() => kv.set(["a"], 1))),
    /1 entries and its copy 30/,
  );
  // A remote has no place for a note of what it followed.
  await bulkError(start(remote.kv), /1 entries and its copy 30/);
  assert.equal((await standby.get(["n", 0])).value, "newer");
});

Deno.test("it refuses a server that has gone back, also after new writes and each time", async () => {
  await using server = await startValkey();
  await using standby = await tempKv();
  async function start(key: string) {
    using kv = await openKv(server.url);
    await kv.set([key], 1);
    return await once(kv, standby);
  }
  await start("saved");
  // The restart goes back to this state.
  await server.client.save();
  await start("lost");
  await server.restart();
  for (const key of ["new", "newer"]) await bulkError(start(key), /older than its copy/);
  assert.deepEqual(await listed(standby), [[["lost"], 1], [["saved"], 1]]);
});

Deno.test("two sources can each keep their own keys in one standby", async () => {
  await using a = await tempKv(numbered(2, "a"));
  await using b = await tempKv(numbered(2, "b"));
  await using standby = await tempKv();
  for (const [from, name] of [[a, "a"], [b, "b"], [a, "a"], [b, "b"]] as const) {
    await once(from, standby, { selector: { prefix: [name] } });
  }
  await bulkError(once(a, standby), /not the database/);
  assert.equal((await listed(standby)).length, 4);
});
