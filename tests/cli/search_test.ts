import assert from "node:assert/strict";
import { countMessages, multiSet, setBlob } from "@scope/kvkit/kv";
import { startValkey } from "@scope/kvkit/fixtures";
import { listed } from "../support/kv.ts";
import { finished } from "../support/run_deno.ts";
import { app, kvkitEach, linesOfEach, spawnOnTerminal, testOnKv } from "./kvkit.ts";

const ORDERS = Array.from({ length: 150 }, (_, id) => ({
  key: ["t", id % 2, "orders", id],
  value: {
    total: BigInt(id),
    at: new Date(id * 86_400_000),
    ...id === 149 && { by: { name: "Zoë" } },
  },
}));
const BURIED = { text: "x".repeat(20_000), a: [[[[[...Array(200).fill(0), "Needle"]]]]] };

/** The words of each command, with `store` after the first. */
const on = (store: string, ...lines: string[]) =>
  lines.map((line) => line.split(" ").toSpliced(1, 0, store));

testOnKv("each command takes the same search", ["file", "remote", "valkey"], async (at) => {
  const { kv, store, cwd } = at;
  await multiSet([...ORDERS, [["t", 0, "users", 1], { total: 999 }]], { kv });
  await setBlob(["t", 1, "scan"], new Uint8Array(100_000), { kv });
  const search = '--match ["t","*","orders"] --where total>146 --where at<1971-01-01';
  const [last, counted, , csv, copied, typo, blob, tree] = await kvkitEach(
    on(
      store,
      `list ${search} --reverse --limit 2 --format plain --fields total`,
      `count ${search}`,
      `export ${search} -o part.ndjson`,
      `export ${search} -o part.csv`,
      `copy copy.db ${search} --verify`,
      "count --where totl>1",
      "list --contains SCAN",
      "tree --sizes --depth 3 --json",
    ),
    at,
  );
  assert.equal(
    last.stdout,
    '{"key":["t",1,"orders",149],"value":{"total":149}}\n{"key":["t",1,"orders",147],"value":{"total":147}}\n',
  );
  assert.deepEqual([counted.stdout, counted.stderr], ["3\n", ""]);
  assert.match(csv.stderr, /loses types.* not a backup\.\n3 exported/);
  assert.match(
    Deno.readTextFileSync(`${cwd}/part.csv`),
    /key\[3],total,at,by.name\r\n(.*,\r\n){2}.*,Zoë\r\n$/,
  );
  assert.match(copied.stderr, /3 copied\.\nVerified/);
  assert.deepEqual([typo.stdout, typo.stderr], ["0\n", "No entry has the field totl.\n"]);
  assert.equal(blob.stdout, '["t",1,"scan"]  blob, 100,000 bytes\n');
  const { count, bytes, largest, prefixes } = JSON.parse(tree.stdout);
  assert.deepEqual([count, largest[0], largest.length], [152, {
    key: ["t", 1, "scan"],
    bytes: 100_000,
  }, 10]);
  const [one, zero] = prefixes[0].prefixes;
  assert(
    one.name === "1" && one.bytes + zero.bytes === bytes && bytes > 105_000 && bytes < 112_000,
  );

  const [mirrored, deleted, left] = await kvkitEach(
    on(
      store,
      "import part.ndjson --mirror --yes",
      `delete ${search} --yes --json`,
      "count --where total>=0",
    ),
    at,
  );
  assert.deepEqual([mirrored.code, /cannot be mirrored/.test(mirrored.stderr)], [1, true]);
  assert.deepEqual([JSON.parse(deleted.stdout), left.stdout], [{ ok: true, count: 3 }, "148\n"]);
});

Deno.test("a mirror of an export needs none of its flags", async () => {
  await using at = await app([[["users", 1], 1], [["sessions", 1], 1]]);
  await linesOfEach(
    on("app.db", "export --exclude sessions -o a", "export --only x --allow-empty -o b"),
    at,
  );
  await at.kv.set(["users", 2], 1);
  const [mirrored, empty] = await kvkitEach(
    on("app.db", "import a --mirror --yes --verify", "import b --mirror --yes --allow-empty"),
    at,
  );
  assert.match(mirrored.stderr, /1 deleted\.\nVerified/);
  assert.deepEqual([empty.code, /does not say which keys/.test(empty.stderr)], [1, true]);
  assert.deepEqual(await listed(at.kv), [[["sessions", 1], 1], [["users", 1], 1]]);
});

Deno.test("queue searches its messages, and changes only those that match", async () => {
  await using at = await app();
  for (const to of ["Ada", "Grace", "ada"]) await at.kv.enqueue({ to }, { delay: 3_600_000 });
  const [found, typo, deleted, none] = await kvkitEach(
    on(
      "app.db",
      "queue --contains ADA",
      "queue --where too=Ada",
      "queue --delete delayed --where to=Ada --yes",
      "queue --delete delayed --where to=Ada --yes",
    ),
    at,
  );
  assert.equal(found.stdout.match(/to: "\w+"/g)!.sort().join(), 'to: "Ada",to: "ada"');
  assert.equal(typo.stderr, "No message has the field too.\n");
  assert.match(
    deleted.stderr + none.stderr,
    /^1 delayed message .*\n1 deleted.\n0 delayed.*\n0 deleted/,
  );
  assert.equal((await countMessages({ kv: at.kv })).delayed, 2);
});

Deno.test("values are whole in a pipe, and cut on a terminal", async () => {
  await using at = await app([[["a"], BURIED]]);
  await using server = await startValkey();
  await at.kv.enqueue(BURIED, { delay: 3_600_000 });
  await server.client.rpush("list", ...Array(9).fill("x".repeat(300)), "Needle");
  await server.client.hset("hash", { name: "=Needle" });
  const outputs = await linesOfEach([
    ["list", "app.db"],
    ["queue", "app.db"],
    ["list", server.url, "--only", "list"],
    ["export", server.url, "--only", "hash", "--format", "csv"],
  ], at);
  for (const lines of outputs) assert.match(lines.at(-1)!, /Needle/);
  assert.deepEqual(outputs[3], ["\ufeffkey[0],name\r", "hash,'=Needle\r"]);

  const { stdout } = await finished(
    spawnOnTerminal(["list", "app.db", "--contains", "needle"], at),
  );
  assert.match(stdout, /list: 1 done.*\["a"] {2}.{79}…\r\n$/s);
});
