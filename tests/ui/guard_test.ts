import assert from "node:assert/strict";
import { tempKv } from "@scope/kvkit/fixtures";
import { countMessages, setBlob } from "@scope/kvkit/kv";
import { uiHandler } from "@scope/kvkit/ui";
import { BASE, TOKEN, visitor } from "./visitor.ts";

const VIEWS = [
  "data",
  "tree",
  "download",
  "entry",
  "blob",
  "queue",
  "counts",
  "past",
  "edit",
  "style",
];
const MARKUP = `"><script>alert(1)</script><slot></slot></textarea><img src=x onerror='alert(1)'>`;

Deno.test("uiHandler refuses a missing token, and options that would be ignored", async () => {
  await using kv = await tempKv();
  for (
    const options of [undefined, {}, { token: " " }, { token: "t", write: true }, {
      token: "t",
      writable: "no",
    }]
  ) {
    assert.throws(() => uiHandler(kv, options as never), TypeError);
  }
});

Deno.test("the token becomes a cookie, and nothing is shown without one of them", async () => {
  await using kv = await tempKv([[["secret"], "hidden"]]);
  const { handler } = visitor(kv);
  const get = (query: string, headers = {}, base = BASE) =>
    handler(new Request(base + query, { headers }));
  for (const view of VIEWS) {
    for (const token of ["", "&token=", "&token=wrong", `&token=${TOKEN}x`]) {
      const response = await get(`?view=${view}&key=secret${token}`, {
        cookie: `kvkit-ui-0=${TOKEN}`,
      });
      assert.equal(response.status, 401);
      assert.doesNotMatch(await response.text(), /secret|"hidden"/);
    }
  }

  const exchange = await get(`?view=entry&token=${TOKEN}&key=secret`);
  assert.deepEqual([exchange.status, exchange.headers.get("location")], [
    303,
    "?view=entry&key=secret",
  ]);
  const [cookie, ...attributes] = exchange.headers.get("set-cookie")!.split("; ");
  assert.deepEqual(attributes.sort(), ["HttpOnly", "SameSite=Lax"]);
  assert(!cookie.includes(TOKEN));
  assert.match(await (await get("", { cookie })).text(), />hidden</);
  assert.equal((await get("", { cookie }, "http://rebound.example/admin/kv")).status, 401);
  assert.match(
    (await get(`?token=${TOKEN}`, {}, "https://app.example/")).headers.get("set-cookie")!,
    /Secure/,
  );
});

Deno.test("another site can neither change nor embed anything", async () => {
  await using kv = await tempKv();
  const { send } = visitor(kv, { writable: true });
  const add = (headers: Record<string, string>) =>
    send("?view=edit", {
      method: "POST",
      headers,
      body: new URLSearchParams({ key: "a", value: "1" }),
    });
  const foreign: Record<string, string>[] = [
    { origin: "http://other.example" },
    { origin: "http://localhost:3000" },
    { origin: "null" },
    { "sec-fetch-site": "same-site" },
    { "sec-fetch-site": "cross-site", "sec-fetch-dest": "iframe" },
  ];
  for (const headers of foreign) {
    assert.equal((await add(headers)).status, 403);
    assert.equal((await send("", { headers })).status, 403);
  }
  const navigation = { "sec-fetch-site": "cross-site", "sec-fetch-dest": "document" };
  assert.equal((await add(navigation)).status, 403);
  assert.equal((await kv.get(["a"])).value, null);
  assert.equal((await send("", { headers: navigation })).status, 200);
  assert.equal(
    (await add({ origin: "https://app.example", "x-forwarded-host": "app.example" })).status,
    303,
  );
});

Deno.test("without writable, the server refuses each change, and the page offers none", async () => {
  await using kv = await tempKv([[["a"], 1]]);
  await kv.enqueue("later", { delay: 60_000 });
  const { versionstamp } = await kv.get(["a"]);
  const { open, entry } = visitor(kv);
  const body = new URLSearchParams({ value: "2", version: versionstamp! });
  for (const view of ["edit", "delete", "restore", "messages"]) {
    const query = { view, key: "a", version: versionstamp!, state: "delayed", action: "delete" };
    assert.equal((await open(query, { method: "POST", body })).status, 403);
  }
  assert.equal((await kv.get(["a"])).versionstamp, versionstamp);
  assert.equal((await countMessages({ kv })).delayed, 1);
  for (
    const { text } of [
      await open(),
      await entry(["a"]),
      await open({ view: "queue", state: "delayed" }),
    ]
  ) {
    assert.doesNotMatch(text, /Add|Edit|Delete|Retry/);
  }
});

Deno.test("stored text stays text in every view, under a strict policy", async () => {
  await using kv = await tempKv([[[MARKUP, MARKUP], {
    [MARKUP]: MARKUP,
    map: new Map([[MARKUP, 1]]),
  }]]);
  await setBlob(["blob"], new Blob([MARKUP]), { kv, type: `text/html;${MARKUP}` });
  await kv.enqueue({ [MARKUP]: MARKUP });
  const { open } = visitor(kv, { writable: true });
  const [key, prefix] = [JSON.stringify([MARKUP, MARKUP]), JSON.stringify([MARKUP])];
  const queries: Record<string, string>[] = [
    ...["entry", "edit", "delete"].map((view) => ({ view, key })),
    ...["data", "tree"].map((view) => ({ view, prefix })),
    { view: "entry", key: "blob" },
    { view: "queue" },
    { q: MARKUP },
    { q: `a >> ${MARKUP}` },
  ];
  for (const query of queries) {
    const { html, headers } = await open(query);
    assert.match(html, /&lt;script&gt;alert/);
    assert.doesNotMatch(html, /<script>|<img src=x|<slot|(src|href)="(https?:)?\/\//);
    assert.match(
      headers.get("content-security-policy")!,
      /^default-src 'none'; script-src 'self';/,
    );
    assert.doesNotMatch(headers.get("content-security-policy")!, /unsafe/);
  }
});

Deno.test("a blob is sent as a sandboxed download, and keeps its type only as a plain picture", async () => {
  await using kv = await tempKv();
  const { send } = visitor(kv);
  const content = crypto.getRandomValues(new Uint8Array(65_000));
  for (const type of ["text/html", "image/svg+xml", "image/png,text/html", "image/png"]) {
    await setBlob(['a"\r\nb'], new Blob([content, content]), { kv, type });
    const response = await send(`?view=blob&key=${encodeURIComponent('a"\r\nb')}`);
    assert.deepEqual(await response.bytes(), new Uint8Array([...content, ...content]));
    const sent = [
      "content-type",
      "content-disposition",
      "content-security-policy",
      "x-content-type-options",
    ];
    assert.deepEqual(sent.map((name) => response.headers.get(name)), [
      type.includes("png") ? "image/png" : "application/octet-stream",
      'attachment; filename="a-b"',
      "default-src 'none'; sandbox",
      "nosniff",
    ]);
  }
});
