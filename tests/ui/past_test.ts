import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import { tempKv } from "@scope/kvkit/fixtures";
import { backup, getBlob, getEntry, setBlob } from "@scope/kvkit/kv";
import { tempDir } from "../support/run_deno.ts";
import { visitor } from "./visitor.ts";

async function recorded() {
  const own = new AsyncDisposableStack();
  const [path, kv] = [`${own.use(await tempDir()).path}/app.backup`, own.use(await tempKv())];
  const record = () => delay(5).then(() => backup(kv, path)).then(({ at }) => at.toJSON());
  const ui = visitor(kv, { writable: true, backup: path });
  return { kv, record, ...ui, [Symbol.asyncDispose]: () => own.disposeAsync() };
}

Deno.test("the past has a chart, and the data and the queue of a moment, which cannot be changed", async () => {
  await using app = await recorded();
  const { kv, open } = app;
  await kv.atomic().set(["a"], "first").set(["b"], "gone").enqueue("job", { delay: 60_000 })
    .commit();
  const at = await app.record();
  await kv.atomic().set(["a"], "second").delete(["b"]).commit();
  await app.record();
  await kv.set(["a"], "unrecorded");

  const past = await open({ view: "past" });
  assert.match(
    (await past.follow(/1 changed, 0 added, 1 deleted/)).text,
    /the past.* a second 1 entry/,
  );
  assert.match((await past.press("Show the data")).text, / a second /);
  const then = await past.follow("Data before");
  assert.match(then.text, / a first b gone /);
  assert.match((await then.follow("Queue")).text, /delayed 1.* job /);
  assert.match((await (await then.follow("a")).follow("Back to the present")).text, /unrecorded/);
  const body = new URLSearchParams({ key: "c", value: "1" });
  assert.equal((await open({ view: "edit", at }, { method: "POST", body })).status, 403);
  assert.equal((await open({ at: "2001-01-01T00:00" })).status, 404);
  assert.equal((await open({ at: "soon" })).status, 400);
  assert.equal((await visitor(kv).open({ view: "past" })).status, 404);
});

Deno.test("versions show what changed, and one comes back with its types and expiry, checked", async () => {
  await using app = await recorded();
  const { kv, entry } = app;
  const first = { total: 5n, at: new Date(0), error: new Error("kept") };
  await kv.set(["a"], first, { expireIn: 600_000 });
  await app.record();
  await kv.set(["a"], { ...first, total: 0 });
  await app.record();
  await kv.delete(["a"]);
  await app.record();

  const gone = await entry(["a"]);
  assert.match(gone.text, /Versions deleted .* changed .* total 5n bigint 0 number added /);
  const editor = await gone.follow("Restore this version", -1);
  await kv.set(["a"], "meanwhile");
  const conflict = await editor.press("Restore");
  assert.deepEqual([conflict.status, (await kv.get(["a"])).value], [409, "meanwhile"]);
  await conflict.press("Save anyway");
  const { value, expiresAt } = (await getEntry(["a"], { kv })).entry!;
  assert.deepEqual([value, Math.round((expiresAt! - Date.now()) / 600_000)], [first, 1]);
});

Deno.test("versions come in pages", async () => {
  await using app = await recorded();
  for (let count = 0; count < 22; count++) await app.kv.set(["a"], count).then(app.record);
  const older = await (await app.entry(["a"])).follow("2 older versions");
  assert.match(older.text, /Versions changed .* 0 number 1 number added /);
});

Deno.test("an earlier blob comes back, unless the blob has changed since it was shown", async () => {
  await using app = await recorded();
  const { kv } = app;
  const write = (text: string) =>
    setBlob(["b"], new Blob([text.repeat(20_000)], { type: "text/plain" }), { kv });
  const content = async () => (await (await getBlob(["b"], { kv }))!.text()).slice(-5);
  for (const text of ["first", "later"]) await write(text).then(app.record);
  const question = await (await app.entry(["b"])).follow("Restore this version", -1);
  await write("third");
  const conflict = await question.press("Yes, restore it");
  assert.deepEqual([conflict.status, await content()], [409, "third"]);
  await conflict.press("Yes, restore it");
  assert.equal(await content(), "first");
});
