import assert from "node:assert/strict";
import { startValkey } from "@scope/kvkit/fixtures";
import { backup, listDatabases, openKv } from "@scope/kvkit/kv";
import { app, CLI_ARGS, kvkitEach } from "../cli/kvkit.ts";
import { type RunOptions, spawnDeno } from "../support/run_deno.ts";

/** Starts `kvkit ui`, and logs in with the address that it prints. */
async function startUi(args: string[], options?: RunOptions) {
  const child = spawnDeno([...CLI_ARGS, "ui", ...args, "--port", "0"], options);
  await child.stdin.close();
  let printed = "";
  for await (printed of child.stdout.pipeThrough(new TextDecoderStream())) break;
  const url = new URL(printed);
  const login = await fetch(url, { redirect: "manual" });
  await login.body?.cancel();
  const headers = { cookie: login.headers.get("set-cookie")!.split(";")[0] };
  return {
    url,
    async open(query: string, init?: RequestInit) {
      const response = await fetch(new URL(query, url), { headers, ...init });
      return `${response.status} ${await response.text()}`;
    },
    async [Symbol.asyncDispose]() {
      child.kill("SIGINT");
      const said = await new Response(child.stderr).text();
      assert.equal((await child.status).code, 0, said);
      assert.doesNotMatch(said, /hunter2/);
    },
  };
}

const add = () => ({ method: "POST", body: new URLSearchParams({ key: "new", value: "1" }) });

Deno.test("ui shows a file on loopback, read-only, and under no other host name", async () => {
  await using file = await app([[["user", 1], "Ada"]]);
  await using ui = await startUi(["app.db"], file);
  assert.match(ui.url.href, /^http:\/\/127\.0\.0\.1:\d+\/\?token=[\w-]{32}$/);
  assert.match(await ui.open("?view=data"), /^200 [^]*app\.db[^]*Ada/);
  assert.match(await ui.open("?view=edit", add()), /^403/);

  using socket = await Deno.connect({ hostname: "127.0.0.1", port: Number(ui.url.port) });
  const request = `GET /${ui.url.search} HTTP/1.0\r\nHost: rebound.example:${ui.url.port}\r\n\r\n`;
  await socket.write(new TextEncoder().encode(request));
  const reply = new Uint8Array(12);
  await socket.read(reply);
  assert.match(new TextDecoder().decode(reply), / 403$/);
});

Deno.test("ui lists a server's databases, makes none, and shows no password", async () => {
  await using valkey = await startValkey();
  await using shop = await openKv(valkey.client, { name: "my shop" });
  await valkey.client.call("ACL", "SETUSER", "support", "on", ">hunter2", "~*", "&*", "+@all");
  await using ui = await startUi([valkey.url.replace("//", "//support:hunter2@"), "--write"]);
  const pages = [
    await ui.open("?view=data"),
    await ui.open("?view=edit&db=my+shop", add()),
    await ui.open("?view=data&db=absent"),
  ];
  assert.match(pages[0], /^200 [^]*db=my\+shop/);
  assert.match(pages[2], /^404/);
  assert.doesNotMatch(pages.join(), /hunter2/);
  assert.equal((await shop.get(["new"])).value, 1);
  assert.equal((await listDatabases(valkey.client)).length, 1);
});

Deno.test("ui shows a backup as it grows, and refuses what cannot work", async () => {
  await using file = await app([[["user", 1], "Ada"]]);
  await backup(file.kv, `${file.cwd}/app.backup`);
  await using ui = await startUi(["app.backup"], file);
  await file.kv.set(["user", 2], "Grace");
  await backup(file.kv, `${file.cwd}/app.backup`);
  assert.match(await ui.open("?view=data"), /^200 [^]*Ada[^]*Grace/);
  assert.match(await ui.open("?view=past"), /^200 [^]*2 restore points/);

  const results = await kvkitEach([
    ["ui", "app.backup", "--write"],
    ["ui", "valkey://127.0.0.1:1", "--backup", "app.backup"],
    ["ui", "absent.db"],
    ["ui", "app.db", "--backup", "app.db"],
  ], file);
  assert.deepEqual(results.map(({ code }) => code), [2, 2, 1, 1]);
});
