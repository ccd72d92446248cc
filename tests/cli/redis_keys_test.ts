// tree, list, get, set and delete on Valkey, a cluster and Upstash.
import assert from "node:assert/strict";
import { startUpstash, startValkey, startValkeyCluster } from "@scope/kvkit/fixtures";
import * as fc from "fast-check";
import { formatKey, parseRedisKey } from "../../cli/keys.ts";
import { itemJson } from "../../redis/export/line.ts";
import { textIfExact } from "../../redis/bytes.ts";
import { assertSameData, BYTES, fillWithEveryType } from "../support/redis_data.ts";
import { tempDir } from "../support/run_deno.ts";
import { kvkitEach, linesOfEach } from "./kvkit.ts";

Deno.test("a name's spelling reads back as that name", () => {
  const tricky = fc.constantFrom('"a"', '{"base64":"AA=="}', "-x", "", "it's", "{tag}a");
  const name = fc.oneof(tricky, fc.string({ unit: "binary" }), fc.uint8Array().map(textIfExact))
    .map(itemJson);
  fc.assert(fc.property(name, (name) => assert.deepEqual(parseRedisKey(formatKey(name)), name)), {
    seed: 14,
    numRuns: 1000,
  });
});

Deno.test("every type goes through list, get --json and set", async () => {
  await using from = await startValkey();
  await using to = await startValkey();
  const count = await fillWithEveryType(from.client);
  const [keys, entries, lines] = await linesOfEach(
    [["--keys"], ["--json"], []].map((flags) => ["list", from.url, ...flags]),
  );
  assert.deepEqual([keys.length, entries.length], [count, count]);
  const gotten = await linesOfEach(keys.map((key) => ["get", from.url, key, "--json"]));
  await linesOfEach(keys.map((key, index) => {
    return ["set", to.url, key, /base64|stream$/.test(key) ? gotten[index][0] : entries[index]];
  }));
  await assertSameData(to.client, from.client);
  assert.equal(lines.length, count);
  assert.doesNotMatch(lines.join(""), /\p{Cc}/u);
});

for (const kind of ["cluster", "upstash"] as const) {
  Deno.test(`${kind}: look, fix one key, and delete a prefix`, async () => {
    await using server = await (kind === "cluster" ? startValkeyCluster() : startUpstash());
    await using folder = await tempDir();
    const store = "token" in server ? server.url.replace("http", "upstash") : server.servers[1].url;
    const env = { UPSTASH_REDIS_REST_TOKEN: "token" in server ? server.token : "" };
    const at = { env, cwd: folder.path };
    const onStore = (commands: string[]) =>
      commands.map((line) => line.split(" ").toSpliced(1, 0, store));
    const run = (...commands: string[]) => linesOfEach(onStore(commands), at);
    const { client } = server;
    await client.multiSet([["t:a:1", "x"], ["t:a:2", "y"], ["t:b:1", "z"], ["t:*", "star"]]);
    await client.multiSet([["session", "old"]], { expireIn: 3_600_000 });
    await client.hset("user:1", { name: "Ada" });

    const [tree, users, five, user] = await run(
      "tree",
      "list --only user:",
      "list --limit 5",
      "get user:1",
      'set session {"id":9007199254740993}',
      'set quoted "é"',
    );
    assert.deepEqual(tree.slice(1).map((line) => line.replace(/ +(?=\d+$)/, " ")), [
      "├─ t: 4",
      "│  ├─ a: 2",
      "│  ├─ b: 1",
      "│  └─ (others) 1",
      "├─ session 1",
      "└─ user: 1",
    ]);
    assert.deepEqual(users, ['user:1  hash(1) "name": "Ada"']);
    assert.equal(five.length, 5);
    assert.deepEqual(user.slice(1), [
      "type     hash",
      "expires  never",
      'value    "name": "Ada"',
    ]);
    assert.deepEqual(await client.multiGet(["session", "quoted"]), [
      '{"id":9007199254740993}',
      "é",
    ]);
    assert(await client.pttl("session") > 0);
    const [missing, refused] = await kvkitEach(onStore(["get typo", "set user:1 {}"]), at);
    assert.equal(missing.code, 1);
    assert.match(refused.stderr, /is a hash/);

    await Deno.writeFile(`${at.cwd}/in`, BYTES);
    const [, , star, prefix, one, left] = await run(
      "set session --file in",
      "get session -o out",
      "delete --prefix t:* --yes --json",
      "delete --prefix t: --exclude t:b: --yes --json",
      "delete user:1 --json",
      "list --keys",
    );
    assert.deepEqual([...await Deno.readFile(`${at.cwd}/out`)], [...BYTES]);
    assert.deepEqual([star, prefix, one].map(([json]) => JSON.parse(json).count), [1, 2, 1]);
    assert.deepEqual(left.sort(), ["quoted", "session", "t:b:1"]);
  });
}
