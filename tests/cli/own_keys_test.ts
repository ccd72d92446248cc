// A server that holds both its own keys and Deno KV databases.
import assert from "node:assert/strict";
import { listDatabases, openKv } from "@scope/kvkit";
import { startUpstash, startValkey } from "@scope/kvkit/fixtures";
import { app, filesIn, kvkitEach } from "./kvkit.ts";

for (const kind of ["valkey", "upstash"]) {
  Deno.test(`${kind}: no command takes a database for the server's own keys`, async () => {
    await using server = await (kind === "valkey" ? startValkey() : startUpstash());
    await using folder = await app();
    const { client } = server;
    const url = server.url.replace("http", "upstash");
    const env = { UPSTASH_REDIS_REST_TOKEN: "token" in server ? server.token : "" };
    const run = (...lines: string[]) =>
      kvkitEach(lines.map((line) => line.replaceAll("URL", url).split(" ")), { ...folder, env });
    await using kv = await openKv(client);
    await using shop = await openKv(client, { name: "shop" });
    await Promise.all([
      kv.set(["users", 1], "Ada"),
      shop.set(["a"], 1),
      client.multiSet([["own", 1]]),
    ]);
    await Deno.writeTextFile(`${folder.cwd}/in`, '{"key":"kvkit:{shop}:meta","value":1}');

    const ambiguous = await run(
      ...["wipe URL --yes", "delete URL --prefix users --yes", "delete URL own", "set URL a 1"],
      ...["list URL", "count URL", "tree URL", "get URL own", "export URL -o out.csv"],
      ...["export URL -o out", "import URL in", "copy URL URL", "diff URL in"],
    );
    for (const { code, stderr, stdout } of ambiguous) {
      assert.deepEqual([code, stdout], [2, ""], stderr);
      assert.match(stderr, /Put kv\+ before it for the database, or add --redis-keys/);
    }
    assert.deepEqual([await client.countAll(), filesIn(folder.cwd)], [75, ["app.db", "in"]]);

    const refused = await run(
      "set URL kvkit:{shop}:meta 1 --redis-keys",
      "delete URL kvkit:{default}:index --redis-keys",
      "import URL in --overwrite --redis-keys",
    );
    for (const { code, stderr } of refused) {
      assert.deepEqual([code, /are a Deno KV database/.test(stderr)], [1, true], stderr);
    }

    const [named, , wiped] = await run(
      "list URL#shop",
      "delete URL --prefix kvkit: --redis-keys --yes",
      "wipe URL --redis-keys --yes",
      ...kind === "valkey" ? ["wipe URL?keyPrefix=kvkit: --yes"] : [],
    );
    assert.equal(named.stdout, '["a"]  1\n');
    assert.match(wiped.stderr, /All 1 key of .* stay, with 74 keys.*drop\.\n1 deleted, 74 skipped/);
    assert.equal(await client.countAll(), 74);
    const databases = await listDatabases(client);
    assert.deepEqual(databases.map(({ entries, status }) => [entries, status]), [[1, "ok"], [
      1,
      "ok",
    ]]);
  });
}
