import assert from "node:assert/strict";
import { startRemoteKv, startValkey, tempKv } from "@scope/kvkit/fixtures";
import { countAll, getEntry, openKv, setBlob } from "@scope/kvkit/kv";
import { visitor } from "./visitor.ts";

const RICH = {
  name: "Ada",
  born: new Date(0),
  big: 2n ** 70n,
  map: new Map<unknown, unknown>([[1, new Set(["a"])]]),
  bytes: new Uint8Array([1, 2]),
  odd: [-0, NaN, undefined, "\r\n\ud800\0"],
  error: new RangeError("kept"),
};

for (const kind of ["file", "valkey"]) {
  Deno.test(`${kind}: an edit keeps the types and the expiry, and a conflict loses neither side`, async () => {
    await using valkey = kind === "valkey" ? await startValkey() : undefined;
    await using kv = valkey ? await openKv(valkey.client) : await tempKv();
    const stored = async () => (await getEntry(["a"], { kv })).entry!;
    await kv.set(["a"], RICH, { expireIn: 600_000 });
    const before = await stored();
    const editor = await (await visitor(kv, { writable: true }).entry(["a"])).follow("Edit");
    const typed = (name: string) => ({ value: editor.fields("Save").value.replace("Ada", name) });

    assert.match((await editor.press("Save", typed("Grace"))).text, /Saved\./);
    assert.deepEqual((await stored()).value, { ...RICH, name: "Grace" });
    assert(Math.abs((await stored()).expiresAt! - before.expiresAt!) < 1000);

    const conflict = await editor.press("Save", typed("Emmy"));
    assert.equal(conflict.status, 409);
    assert.match(conflict.text, /name Grace string Emmy string/);
    assert.deepEqual((await stored()).value, { ...RICH, name: "Grace" });
    await conflict.press("Save anyway", { expiry: "never" });
    assert.deepEqual([(await stored()).value, (await stored()).expiresAt], [{
      ...RICH,
      name: "Emmy",
    }, undefined]);

    await kv.delete(["a"]);
    assert.equal((await editor.press("Save", typed("Emmy"))).status, 409);
    assert.equal(await countAll({ kv }), 0);
  });
}

Deno.test("of several saves of one version, one wins", async () => {
  await using kv = await tempKv([[["a"], 0]]);
  const editor = await (await visitor(kv, { writable: true }).entry(["a"])).follow("Edit");
  const pages = await Promise.all(
    ["1", "2", "3", "4"].map((value) => editor.press("Save", { value })),
  );
  assert.deepEqual(pages.map(({ status }) => status).sort(), [200, 409, 409, 409]);
  assert.equal((await kv.get(["a"])).value, 1 + pages.findIndex(({ status }) => status === 200));
});

Deno.test("adding never replaces, and a bad edit gives back what was typed", async () => {
  await using kv = await tempKv([[["taken"], 1]]);
  await kv.set(["expired"], 1, { expireIn: 1 });
  const form = await (await visitor(kv, { writable: true }).open()).follow("Add entry");
  const cases: [Record<string, string>, number, RegExp][] = [
    [{ key: '["taken"]' }, 409, /has an entry already/],
    [{ key: "[1," }, 400, /JSON array/],
    [{ key: "" }, 400, /at least one part/],
    [{ value: '{\n"a": oops}' }, 400, /Line 2: expected a value.*oops/],
    [{ value: `"${"x".repeat(70_000)}"` }, 400, /too large/],
    [{ expiry: "days", amount: "" }, 400, /needs a number/],
    [{ expiry: "never", amount: "3" }, 400, /Choose minutes/],
  ];
  for (const [changes, status, message] of cases) {
    const sent = { key: "new", value: '"typed"', ...changes };
    const page = await form.press("Save", sent);
    assert.match(page.text, message);
    assert.deepEqual([page.status, page.fields(status === 409 ? "Save anyway" : "Save").value], [
      status,
      sent.value,
    ]);
  }
  assert.deepEqual([await countAll({ kv }), (await kv.get(["taken"])).value], [1, 1]);

  await form.press("Save", { key: "expired", value: 'KvU64("5")', expiry: "hours", amount: "1.5" });
  const { value, expiresAt } = (await getEntry(["expired"], { kv })).entry!;
  assert.deepEqual([value, Math.round((expiresAt! - Date.now()) / 60_000)], [
    new Deno.KvU64(5n),
    90,
  ]);
});

Deno.test("deleting asks first, is checked, and takes all of a blob", async () => {
  await using kv = await tempKv([[["a"], 1], [["a", "below"], 1]]);
  await setBlob(["a"], new Uint8Array(200_000), { kv });
  let question = await (await visitor(kv, { writable: true }).entry(["a"])).press("Delete");
  for (
    const change of [() => kv.set(["a"], 2), () => setBlob(["a"], new Uint8Array(100_000), { kv })]
  ) {
    await change();
    question = await question.press("Yes, delete it");
    assert.equal(question.status, 409);
  }
  assert.equal(await countAll({ kv }), 5);
  assert.match((await question.press("Yes, delete it")).text, /was deleted/);
  assert.equal(await countAll({ kv }), 1);
});

Deno.test("an entry has no content for one who has seen it, until it changes", async () => {
  await using kv = await tempKv([[["a"], 1]]);
  const { open, entry } = visitor(kv);
  const again = /id="entry" data-src="([^"]*)"/.exec((await entry(["a"])).html)![1].replaceAll(
    "&amp;",
    "&",
  );
  assert.equal((await open(again)).status, 204);
  await kv.delete(["a"]);
  assert.match((await open(again)).text, /No entry has this key/);
});

Deno.test("a remote's hidden expiry is named, and its refusal keeps the edit and hides the token", async () => {
  await using remote = await startRemoteKv([[["a"], 1]]);
  await using kv = await openKv(remote.url, { token: remote.token });
  const { open, entry } = visitor(kv, { writable: true });
  const editor = await (await entry(["a"])).follow("Edit");
  assert.match(editor.text, /does not reveal when an entry expires/);
  remote.fault = () => ({ status: 400, message: "Closed today" });
  const pages = [await editor.press("Save", { value: '"typed"' }), await open()];
  for (const { status, text, html } of pages) {
    assert.deepEqual([status, html.includes(remote.token)], [503, false]);
    assert.match(text, /The store failed: .*Closed today/);
  }
  remote.fault = undefined;
  await pages[0].press("Save");
  assert.equal((await kv.get(["a"])).value, "typed");
});
