import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import { startRemoteKv, startUpstash, tempKv } from "@scope/kvkit/fixtures";
import { multiSet, openKv, setBlob } from "@scope/kvkit/kv";
import { visitor } from "./visitor.ts";

const orders = (length: number) =>
  Array.from({ length }, (_, id): [Deno.KvKey, unknown] => [
    ["order", id],
    {
      total: id,
      paid: id % 2 === 0,
      by: id === 7 ? "Trinidad and Tobago" : "a=b",
      ...id === 3 && { rare: 1 },
    },
  ]);

Deno.test("pages hold each entry once, forwards and backwards, with blobs at their edges", async () => {
  await using kv = await tempKv(orders(130));
  for (const id of [48, 49, 97]) await setBlob(["order", id], new Uint8Array(70_000), { kv });
  await kv.set(["order", 98, "x".repeat(2028)], "the longest key");
  const { open } = visitor(kv);
  for (const q of ["", "order"]) {
    const pages = [await open({ prefix: '["order"]', q })];
    while (pages.at(-1)!.links.some(({ label }) => label === "Next")) {
      pages.push(await pages.at(-1)!.follow("Next"));
    }
    const keys = pages.flatMap(({ keys }) => keys);
    assert.deepEqual([keys.length, new Set(keys).size], [134, 131]);
    for (const index of [2, 1]) {
      assert.deepEqual((await pages[index].follow("Previous")).keys, pages[index - 1].keys);
    }
    assert.deepEqual((await pages[0].follow("Last")).keys, keys.slice(-50));
    assert(!(await pages[1].follow("Previous")).links.some(({ label }) => label === "Previous"));
  }
  assert.match((await open()).text, /Key total paid by Other fields/);
});

Deno.test("every kind of key part leads to its entry", async () => {
  const parts = [
    "",
    "1",
    1,
    1n,
    -0,
    0,
    NaN,
    -Infinity,
    true,
    new Uint8Array([1]),
    "a&b=#%/\n",
    "[1]",
  ];
  await using kv = await tempKv(parts.map((part, index) => [[part], `value ${index}.`]));
  const { open } = visitor(kv);
  const links = (await open()).links.filter(({ href }) => href.includes("view=entry"));
  const values = await Promise.all(
    links.map(async ({ href }) => /value \d+\./.exec((await open(href)).text)![0]),
  );
  assert.equal(new Set(values).size, parts.length);
  assert.equal(new Set(links.map(({ label }) => label)).size, parts.length);
  for (const key of ["[", "[]", "[null]", `["${"x".repeat(3000)}"]`]) {
    assert.equal((await open({ view: "entry", key })).status, 400);
  }
  assert.equal((await open({ view: "entry", key: "absent" })).status, 404);
});

Deno.test("one box takes text, conditions and a pattern, and downloads what they find", async () => {
  await using kv = await tempKv([...orders(120), [["shop", "a", "x", 1], 1], [
    ["shop", "b", "y", 1],
    2,
  ]]);
  const { open, send } = visitor(kv);
  const find = async (q: string) => (await (await open()).press("Search", { q })).keys;
  assert.deepEqual(await find("trinidad AND tobago"), ["order / 7"]);
  assert.deepEqual(await find("total > 115 and paid = true"), ["order / 116", "order / 118"]);
  assert.deepEqual(await find('by = "Trinidad and Tobago" and tobago'), ["order / 7"]);
  assert.deepEqual(await find('"a=b" and total < 1'), ["order / 0"]);
  assert.deepEqual(await find('["shop", "*", "y"]'), ["shop / b / y / 1"]);
  assert.match(
    (await open({ q: "totl > 1" })).text,
    /No entry has the field totl\..*Nothing matches/,
  );
  const bad = await open({ q: "total >> 1" });
  assert.deepEqual([bad.status, bad.fields("Search").q], [400, "total >> 1"]);

  const page = await open({ q: "total >= 10" });
  const json = await (await send(page.href("Download JSON"))).json();
  assert.deepEqual([json.length, json[0]], [110, {
    key: ["order", 10],
    value: { total: 10, paid: true, by: "a=b" },
  }]);
  const lines = (await (await send(page.href("Download CSV"))).text()).trim().split("\r\n");
  assert.deepEqual([lines.length, lines[1]], [111, "order,10,10,true,a=b"]);
  assert.deepEqual(await (await send("?view=download&format=json&q=absent")).json(), []);
});

Deno.test("the tree counts each level down to the open prefix", async () => {
  await using kv = await tempKv([...orders(1200), [["shop", "a", 1], 1], [["shop", "b", 1], 2], [[
    "shop",
  ], 0]]);
  const { open } = visitor(kv);
  const page = await open({ prefix: '["shop","a"]' });
  assert.doesNotMatch(page.text, /1,200/);
  const { text } = await page.press("Count");
  assert.match(
    text,
    /All entries 1,203 [\d.]+ kB order 1,200 [\d.]+ kB shop 3 \d+ B a 1 \d+ B b 1 \d+ B/,
  );
});

Deno.test("on Upstash, a page costs the same whatever lies beyond it, and nothing counts", async () => {
  await using upstash = await startUpstash();
  await using kv = await openKv(upstash.client);
  const { open, entry } = visitor(kv);
  const costs = [];
  for (const length of [200, 200, 3000]) {
    await multiSet(orders(length), { kv });
    const before = await upstash.billedCommands();
    assert.match((await open()).html, /aria-busy="false"/);
    costs.push(await upstash.billedCommands() - before);
  }
  assert.equal(costs[2], costs[1]);
  for (const { html } of [await entry(["order", 1]), await open({ view: "queue" })]) {
    assert.doesNotMatch(/<input type="checkbox"[^>]*>/.exec(html)![0], /checked/);
  }
});

Deno.test("a slow search reports its progress, and reads no more once the visitor has left", async () => {
  await using remote = await startRemoteKv(orders(4000));
  await using kv = await openKv(remote.url);
  const { send, open } = visitor(kv);
  remote.delay = 150;
  const whole = await open({ q: "total > 3997" });
  assert.deepEqual(whole.keys, ["order / 3998", "order / 3999"]);
  assert.match(whole.text, /Searching: [\d,]+ read Stop/);

  const reader = (await send("?q=absent")).body!.getReader();
  await reader.read();
  await reader.cancel();
  const reads = remote.requests.read;
  await delay(400);
  assert.equal(remote.requests.read, reads);
});
