// Bulk calls on a remote whose commits meet a 5xx, before or after they were applied.
import assert from "node:assert/strict";
import { memoryKv } from "@scope/kvkit/fixtures";
import {
  copy,
  deleteBlob,
  getBlob,
  multiDelete,
  multiSet,
  scan,
  setBlob,
  updateEach,
  wipe,
} from "@scope/kvkit/kv";
import { buildCommit } from "../../../../kv/database/atomic_operation.ts";
import { until } from "../../../support/valkey.ts";
import { bulkError } from "../../../support/bulk_error.ts";
import { listed, numbered } from "../../../support/kv.ts";
import {
  type ScriptedServer,
  startScriptedServer,
  status,
} from "../../backends/remote/scripted_server.ts";

type Serve = () => Promise<Response>;

/** `fail` answers the commit at `place`, counted from now. */
function atCommit(
  server: ScriptedServer,
  place: number,
  fail: (serve: Serve) => Promise<Response>,
) {
  const target = server.count("atomic_write") + place;
  server.script = ({ kind, number }, serve) =>
    kind === "atomic_write" && number === target ? fail(serve) : undefined;
}

const FAULTS: Record<string, (serve: Serve) => Promise<Response>> = {
  before: () => Promise.resolve(status(503)),
  after: (serve) => serve().then(() => status(502)),
};

for (const [when, fault] of Object.entries(FAULTS)) {
  Deno.test(`every bulk call gets through a 5xx ${when} a commit is applied`, async () => {
    await using server = startScriptedServer();
    const kv = await server.open();
    using source = await memoryKv(numbered(250));
    const options = { kv, concurrency: 1 };
    for (const place of [1, 2]) {
      atCommit(server, place, fault);
      assert.deepEqual(await multiSet(numbered(1100), options), { ok: true, count: 1100 });
      assert.deepEqual(await listed(kv), numbered(1100));

      atCommit(server, place, fault);
      assert.deepEqual(await wipe(options), { ok: true, count: 1100 });
      assert.deepEqual(await listed(kv), []);

      atCommit(server, place, fault);
      assert.deepEqual(await copy(source, kv, { concurrency: 1 }), {
        ok: true,
        count: 250,
        skipped: 0,
      });

      atCommit(server, place, fault);
      const addOne = ({ value }: Deno.KvEntry<unknown>) => ({ value: value as number + 1 });
      assert.equal((await updateEach({ prefix: [] }, addOne, options)).count, 250);
      assert.deepEqual(await listed(kv), numbered(250, "n", (index) => index + 1));

      atCommit(server, place, fault);
      const content = new Uint8Array(1_000_000).fill(place);
      await setBlob(["blob"], content, options);
      assert.deepEqual(await (await getBlob(["blob"], options))!.bytes(), content);
      await wipe(options);
    }
  });
}

Deno.test("a batch that was applied is not sent again over what the app has written since", async () => {
  await using server = startScriptedServer();
  const kv = await server.open();
  const thenWrite = (key: Deno.KvKey) => async (serve: Serve) => {
    await serve();
    await kv.set(key, "newer");
    return status(502);
  };
  atCommit(server, 2, thenWrite(["n", 1050]));
  assert.deepEqual(await multiSet(numbered(1100), { kv, concurrency: 1 }), {
    ok: true,
    count: 1100,
  });
  assert.equal((await kv.get(["n", 1050])).value, "newer");

  atCommit(server, 2, thenWrite(["n", 1060]));
  const keys = numbered(1100).map(([key]) => key);
  assert.deepEqual(await multiDelete(keys, { kv, concurrency: 1 }), { ok: true, count: 1100 });
  assert.deepEqual(await listed(kv), [[["n", 1060], "newer"]]);

  atCommit(server, 1, thenWrite(["n", 3]));
  assert.deepEqual(await multiSet(numbered(10), { kv }), { ok: true, count: 10 });
  assert.equal((await kv.get(["n", 3])).value, "newer");

  // Here no key of the batch shows that it was applied.
  atCommit(server, 1, thenWrite(["only"]));
  assert.deepEqual(await multiSet([[["only"], "loaded"]], { kv }), { ok: true, count: 1 });
  assert.equal((await kv.get(["only"])).value, "newer");
  atCommit(server, 1, thenWrite(["only"]));
  assert.deepEqual(await multiDelete([["only"]], { kv }), { ok: true, count: 1 });
  assert.equal((await kv.get(["only"])).value, "newer");
});

Deno.test("an earlier call's entries are not taken for the lost batch", async () => {
  await using server = startScriptedServer();
  const kv = await server.open();
  for (const place of [1, 2]) {
    await multiSet(numbered(1100), { kv, expireIn: 60_000 });
    await kv.set(["n", 1050], "edited");
    atCommit(server, place, FAULTS.before);
    assert((await multiSet(numbered(1100), { kv, concurrency: 1 })).ok);
    assert.deepEqual(await listed(kv), numbered(1100));
    const [entries] = await server.backend.read([{
      start: "",
      end: "\xff",
      limit: 2000,
      reverse: false,
    }]);
    assert(entries.every(({ expiresAt }) => expiresAt === undefined));
  }
});

Deno.test("a commit that a gateway gave up on cannot land later", async () => {
  await using server = startScriptedServer();
  const kv = await server.open();
  let late: Serve;
  atCommit(server, 1, (serve) => (late = serve, Promise.resolve(status(504))));
  assert((await multiSet([[["a"], "old"]], { kv })).ok);
  await kv.set(["a"], "newer");
  await late!();
  assert.equal((await kv.get(["a"])).value, "newer");
});

Deno.test("nor can a late commit of a blob replace or delete a newer one", async () => {
  await using server = startScriptedServer();
  const kv = await server.open();
  const calls = [
    () => setBlob(["blob"], "old", { kv }),
    () => setBlob(["blob"], new Uint8Array(200_000), { kv }),
    () => deleteBlob(["blob"], { kv }),
  ];
  for (const call of calls) {
    let late: Serve;
    atCommit(server, 1, (serve) => (late = serve, Promise.resolve(status(504))));
    await call();
    await setBlob(["blob"], "newer", { kv });
    await late!();
    assert.equal(await (await getBlob(["blob"], { kv }))?.text(), "newer");
  }
});

Deno.test("a mirror onto a remote ends equal, whichever commit meets a 5xx", async () => {
  await using server = startScriptedServer();
  const kv = await server.open();
  using source = await memoryKv(numbered(1100));
  for (const fault of Object.values(FAULTS)) {
    for (const place of [1, 2, 3]) {
      await wipe({ kv });
      await multiSet(numbered(20, "stale"), { kv });
      atCommit(server, place, fault);
      assert((await copy(source, kv, { mirror: true, concurrency: 1 })).ok);
      server.script = undefined;
      assert.deepEqual(await listed(kv), numbered(1100));
    }
  }
});

Deno.test("a versionstamped key is not written twice", async () => {
  await using server = startScriptedServer();
  const kv = await server.open();
  atCommit(server, 1, FAULTS.after);
  const result = await multiSet([[["log", kv.commitVersionstamp()], 1]], { kv });
  assert.deepEqual([result, (await listed(kv)).length], [{ ok: true, count: 1 }, 1]);
});

Deno.test("a commit that a proxy sends twice is applied once", async () => {
  await using server = startScriptedServer();
  const kv = await server.open();
  const commit = server.backend.commit.bind(server.backend);
  server.backend.commit = async (sent) => {
    await commit(sent);
    await commit(buildCommit((atomic) => atomic.set(["n", 1], "newer")));
    return await commit(sent);
  };
  assert.deepEqual(await multiSet(numbered(2), { kv }), { ok: true, count: 2 });
  assert.deepEqual(await listed(kv), [[["n", 0], 0], [["n", 1], "newer"]]);
});

Deno.test("a call goes on when its receipts are deleted under it, and bulk reads leave them out", async () => {
  await using server = startScriptedServer();
  const kv = await server.open();
  const receipts = () => listed(kv, { prefix: ["kvkit-receipt"] });
  async function* entries() {
    yield* numbered(1000);
    await until(async () => (await receipts()).length > 0);
    const scanned = await Array.fromAsync(scan({ prefix: [] }, { kv }));
    assert.deepEqual(new Set(scanned.map(({ key }) => key[0])), new Set(["n"]));
    for (const [key] of await receipts()) await kv.delete(key);
    yield* numbered(1000, "o");
  }
  assert.deepEqual(await multiSet(entries(), { kv }), { ok: true, count: 2000 });
  assert.equal((await listed(kv)).length, 2000);
});

Deno.test("a lost commit stays unknown if the tries that follow fail too", async () => {
  await using server = startScriptedServer();
  const kv = await server.open();
  await multiSet(numbered(5), { kv });
  const calls = [
    () => multiSet(numbered(5), { kv, timeout: 0.3 }),
    () => updateEach({ prefix: ["n"] }, () => ({ value: 0 }), { kv, timeout: 0.3 }),
  ];
  for (const call of calls) {
    for (const later of [502, 429]) {
      let commits = 0;
      server.script = ({ kind }) =>
        kind === "atomic_write" ? status(commits++ ? later : 502) : undefined;
      const error = await bulkError(call());
      assert.deepEqual([error.applied, error.unknown], [0, 5]);
    }
  }
});

Deno.test("a reload that changes a few values gets through a 5xx", async () => {
  await using server = startScriptedServer();
  const kv = await server.open();
  await multiSet(numbered(10), { kv });
  const reloaded = numbered(10, "n", (index) => index === 3 ? "changed" : index);
  atCommit(server, 1, FAULTS.before);
  assert.deepEqual(await multiSet(reloaded, { kv }), { ok: true, count: 10 });
  assert.deepEqual(await listed(kv), reloaded);
});

Deno.test("receipts are removed even if that meets a 5xx too", async () => {
  await using server = startScriptedServer();
  const kv = await server.open();
  // The batch, the removal of its receipts, and the removal of the update's.
  server.script = ({ kind, number }) =>
    kind === "atomic_write" && [1, 4, 7].includes(number) ? status(503) : undefined;
  assert((await multiSet(numbered(5), { kv })).ok);
  assert.deepEqual(await listed(kv), numbered(5));
  assert((await updateEach({ prefix: ["n"] }, () => ({ value: 9 }), { kv })).ok);
  assert.deepEqual(await listed(kv), numbered(5, "n", () => 9));
  assert.equal(server.count("atomic_write"), 8);
});
