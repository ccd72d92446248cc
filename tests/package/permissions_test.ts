// Runs each row of the table in the docs with its flags, and again without each of them.
import assert from "node:assert/strict";
import { startRemoteKv, startUpstash, startValkey } from "@scope/kvkit/fixtures";
import { backup } from "@scope/kvkit/kv";
import { ROOT, runProgram, tempDir } from "../support/run_deno.ts";

const table = Deno.readTextFileSync(`${ROOT}docs/reference/permissions.md`).split("\n")
  .filter((line) => line.startsWith("| ")).slice(2)
  .map((line) => line.replaceAll("`", "").split("|").map((cell) => cell.trim()))
  .map(([, entryPoint, use, flags]) =>
    [`${entryPoint}: ${use}`, flags.match(/\S+/g) ?? []] as const
  );

const VALKEY_ROW = "/register: Valkey in KVKIT_STORE";

// On Deno 2.5, node:net reports every failure to connect as ECONNREFUSED.
const DENIED = Deno.version.deno.startsWith("2.5.")
  ? /Requires \w+ access|ECONNREFUSED/
  : /Requires \w+ access/;

Deno.test("each entry point needs exactly the permissions that the docs list", async (t) => {
  await using remote = await startRemoteKv([[["a"], 1]]);
  await using upstash = await startUpstash();
  await using valkey = await startValkey();
  await using folder = await tempDir();
  const env = { UPSTASH_REDIS_REST_URL: upstash.url, UPSTASH_REDIS_REST_TOKEN: upstash.token };
  const onKv = `import * as kit from "@scope/kvkit/kv"; const kv = await Deno.openKv(":memory:");`;
  const onUpstash = `import { UpstashRedis } from "@scope/kvkit/upstash";`;
  const onRegister = `import "@scope/kvkit/register"; await (await Deno.openKv()).set(["a"], 1);`;
  const upstashAddress = `upstash://:${encodeURIComponent(upstash.token)}@${
    new URL(upstash.url).host
  }`;
  // A server of its own, since the copy below would refuse a database's keys.
  await using kvServer = await startValkey();
  const database = `${kvServer.url}?maxRetriesPerRequest=1`;
  const commands = [
    ["pull", remote.url, `${folder.path}/app.db`, "--yes"],
    ["export", `${folder.path}/app.db`, "-o", `${folder.path}/backup`],
    ["copy", valkey.url, upstash.url.replace("http", "upstash"), "--redis-keys"],
  ];

  await backup(remote.kv, `${folder.path}/ui.backup`);
  const onUi = (option: string, view: string) =>
    `${onKv} import { uiHandler } from "@scope/kvkit/ui";
    const request = new Request("http://localhost?view=${view}", { headers: { authorization: "Bearer t" } });
    const page = await uiHandler(kv, { token: "t", ${option} })(request);
    if (!page.ok) throw new Error(/role="alert">.*/.exec(await page.text())[0]);`;

  const onAddress = (address: string) =>
    `import { openKv } from "@scope/kvkit/kv";
    await using kv = await openKv("${address}");
    await kv.set(["a"], 1);`;

  const programs: Record<string, string> = {
    "/kv: Importing; the default store, or one that is already open": `${onKv}
      const shared = {};
      await kit.multiSet([[["a"], [shared, shared]]], { kv });
      await kit.importEntries(kit.exportEntries({ prefix: [] }, { kv }), { kv });
      await kit.wipe({ kv });`,
    "/kv: openKv(path), and exportToFile": `import * as kit from "@scope/kvkit/kv";
      const kv = await kit.openKv("${folder.path}/own.db");
      await kit.setBlob(["a"], new Uint8Array(100_000), { kv });
      await kit.exportToFile("${folder.path}/own.gz", undefined, { kv });`,
    "/kv: openKv(client), on Upstash": `import { openKv } from "@scope/kvkit/kv"; ${onUpstash}
      const auth = { type: "BEARER", token: "${upstash.token}" };
      using kv = await openKv(new UpstashRedis({ baseURL: "${upstash.url}", auth }));
      await kv.set(["a"], new Map());`,
    "/kv: openKv(url) of a remote store, with the token option": `
      import { openKv } from "@scope/kvkit/kv";
      using kv = await openKv("${remote.url}", { token: "${remote.token}" });
      await kv.get(["a"]);`,
    "/kv: openKv(url) without that option, or a pull from a URL": `${onKv}
      (await kit.openKv("${remote.url}")).close();
      await kit.replaceLocalDataWithRemote("${remote.url}", undefined, { kv });`,
    "/kv: openKv(address) on Upstash, with its token in the address": onAddress(upstashAddress),
    "/kv: openKv(address) on Valkey": onAddress(database),
    "/kv: A pull of over 16 MB, for its temporary file": `${onKv}
      const source = await Deno.openKv(":memory:");
      const value = new Uint8Array(60_000);
      await kit.multiSet(Array.from({ length: 300 }, (_, i) => [[i], value]), { kv: source });
      await kit.replaceLocalDataWithRemote(source, undefined, { kv });`,
    "/upstash: A client": `${onUpstash}
      const auth = { type: "BEARER", token: "${upstash.token}" };
      const redis = new UpstashRedis({ baseURL: "${upstash.url}", auth });
      await redis.multiSet([["a", 1]]);
      await using subscription = redis.subscribe("news");
      await subscription.ready;`,
    "/upstash: fromEnv()": `${onUpstash} await UpstashRedis.fromEnv().get("a");`,
    "/valkey: A client, over TCP or TLS": `import { Valkey } from "@scope/kvkit/valkey";
      await using valkey = new Valkey("${valkey.url}", { maxRetriesPerRequest: 1 });
      await valkey.multiSet([["a", 1]]);`,
    "The root: Importing": `import "@scope/kvkit";`,
    [VALKEY_ROW]: onRegister,
    "/register: Upstash in KVKIT_STORE, with its token in the address": onRegister,
    "/fixtures: memoryKv": `import { memoryKv } from "@scope/kvkit/fixtures";
      using kv = await memoryKv([[["a"], 1]]);
      await kv.advance(1);`,
    "/fixtures: All the others": `import * as fixtures from "@scope/kvkit/fixtures";
      for (const start of Object.values(fixtures)) { await using _ = await start(); }`,
    "/ui: uiHandler, beside what the store and the server need": onUi("", "data"),
    "/ui: With the backup option": onUi(`backup: "${folder.path}/ui.backup"`, "past"),
    "/cli: Every kind of store": `import { main } from "./cli/main.ts";
      for (const args of ${JSON.stringify(commands)}) if (await main(args)) Deno.exit(1);
      Deno.exit();`,
  };
  assert.deepEqual(table.map(([name]) => name), Object.keys(programs));

  for (const [name, flags] of table) {
    await t.step(name, async () => {
      const KVKIT_STORE = name === VALKEY_ROW ? database : upstashAddress;
      // What a denied fixture cannot remove goes with the folder.
      const options = { env: { ...env, KVKIT_STORE, TMPDIR: folder.path } };
      const { code, stderr } = await runProgram(programs[name], [...flags], options);
      assert.equal(code, 0, stderr);
      for (const flag of flags) {
        const denied = await runProgram(programs[name], flags.filter((f) => f !== flag), options);
        assert.match(denied.stderr, DENIED, `${flag} is not needed`);
      }
    });
  }
});
