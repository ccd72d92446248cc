import assert from "node:assert/strict";
import { DatabaseSync } from "node:sqlite";
import { startRemoteKv, startValkey } from "@scope/kvkit/fixtures";
import { countAll } from "@scope/kvkit/kv";
import config from "../../deno.json" with { type: "json" };
import { listed, numbered } from "../support/kv.ts";
import { finished, type RunOptions } from "../support/run_deno.ts";
import { app, CLI_ARGS, filesIn, kvkit, kvkitEach, kvkitJson, spawnOnTerminal } from "./kvkit.ts";

/** An address that no command should connect to. */
function untouchedServer() {
  const listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  const accepted = listener.accept().then((connection) => (connection.close(), true), () => false);
  return {
    /** The words of a command, with this server's address for HOST. */
    words: (line: string) => line.replace("HOST", `127.0.0.1:${listener.addr.port}`).split(" "),
    async [Symbol.asyncDispose]() {
      listener.close();
      assert(!await accepted, "A command connected");
    },
  };
}

/** Runs the command of each case, and gives its outcome beside the case. */
async function runEach(
  cases: [line: string, reason: RegExp][],
  words: (line: string) => string[],
  options: RunOptions,
) {
  const outcomes = await kvkitEach(cases.map(([line]) => words(line)), options);
  return cases.map(([line, reason], index) => ({ line, reason, ...outcomes[index] }));
}

Deno.test("wrong usage is exit 2 and one line, and changes nothing", async () => {
  await using at = await app();
  await using server = untouchedServer();
  const cases: [string, RegExp][] = [
    ["wipe app.db --prefix x --yes", /unknown option '--prefix'/],
    ["wipe app.db n --yes", /too many arguments/],
    ["wipe app.db", /--yes/],
    ["wipe app.db valkey://u:secret@HOST --yes", /too many arguments/],
    ["frobnicate", /unknown command/],
    ["count app.db --match *", /no globs/],
    ["count app.db --prefix-json {", /array of key parts/],
    ["count app.db --timeout soon", /whole number/],
    ["count ftp://u:secret@HOST", /A store is/],
    ["copy app.db valkey://HOST", /Deno KV to Deno KV.*kv\+valkey:\/\//],
    ["diff valkey://HOST app.db", /kv\+valkey:/],
    ["copy app.db new.db --match *", /no globs/],
    ["copy app.db new.db --only a --prefix b", /cannot be used with/],
    ["copy app.db new.db --dry-run --verify", /cannot be used with/],
    ["copy app.db new.db --expire-in n=soon", /whole number/],
    ["import new.db - --verify", /needs a file/],
    ["wipe valkey://HOST#tenant --redis-keys --yes", /is Deno KV, and --redis-keys/],
    ["wipe app.db --redis-keys --yes", /is Deno KV, and --redis-keys/],
    ["count valkey://HOST --where a=1", /for Deno KV.*kv\+valkey.*--redis-keys/],
    ['delete valkey://HOST --match ["t","*"] --yes', /no parts/],
    ["delete app.db --where total --yes", /cannot be read/],
    ["delete app.db --contains= --yes", /is empty/],
    ["queue app.db --where a==1", /the operators are/],
    ["queue app.db --delete 7 --contains a", /not with ids/],
    ['delete app.db --match ["*"] --yes', /Nothing is selected/],
    ["copy app.db new.db --where a=1 --mirror --yes", /cannot go with --mirror/],
    ["copy app.db new.db --contains a --follow --yes", /cannot go with --mirror/],
    ["list app.db --fields a", /goes with --format/],
    ["list app.db --format csv --fields a,", /A field is written/],
    ["list app.db --format csv --json", /not both/],
    ["export app.db --format xml", /csv, plain/],
    ["wipe kv+valkey://HOST# --yes", /after # is empty/],
    ["wipe kv+upstash://HOST/tenant --yes", /no path/],
    ["count valkey://HOST --exclude session:*", /no glob/],
    ['count valkey://HOST --exclude ["session"]', /no parts/],
    ["list valkey://HOST --reverse", /no order/],
    ["delete app.db --yes", /Nothing is selected/],
    ["delete app.db --exclude a --yes", /Nothing is selected/],
    ["delete app.db --prefix-json [] --yes", /Nothing is selected/],
    ["delete app.db --prefix n", /--yes/],
    ["delete app.db n --prefix n --yes", /not both/],
    ["delete app.db []", /at least one part/],
    ["get app.db [n,1]", /array of key parts/],
    ["get app.db [9007199254740993]", /array of key parts/],
    ["get app.db n -o app.db", /the store itself/],
    ["set new.db a secret", /not JSON/],
    ["set new.db a [9007199254740993]", /too large to keep/],
    ["set new.db a -", /no value/],
    ["set new.db a 1 --file app.db", /not both/],
    ["serve valkey://HOST --token=secret", /unknown option '--token'/],
    ["export app.db -o app.db-wal", /the store itself/],
    ["export app.db -o ./app.db", /the store itself/],
    ["export app.db --json", /needs -o/],
    ["pull app.db other.db --yes", /KV Connect URL/],
    ['import new.db app.db --key ["users"]', /must name a field/],
    ["import new.db app.db --key user:{id", /a brace as/],
    ["databases app.db", /databases takes a valkey/],
    ["databases valkey://HOST#shop", /without #NAME/],
    ['get valkey://HOST {"base64":"!"}', /bytes are/],
  ];
  for (const { line, reason, code, stderr } of await runEach(cases, server.words, at)) {
    assert.equal(code, 2, line);
    assert.match(stderr, new RegExp(`^kvkit: .*${reason.source}.*\n$`));
    assert.doesNotMatch(stderr, /secret/);
  }
  assert.deepEqual([await listed(at.kv), filesIn(at.cwd)], [numbered(3), ["app.db"]]);
  assert.equal((await kvkit(["--help"])).code, 0);
});

Deno.test("a failure is exit 1 and one line, and makes no file", async () => {
  const cycle: unknown[] = [];
  await using at = await app([[["loop\x1b[2J\x9b"], (cycle.push(cycle), cycle)]]);
  await using valkey = await startValkey({ password: "right" });
  await using server = untouchedServer();
  const other = new DatabaseSync(`${at.cwd}/other.sqlite`);
  other.exec("CREATE TABLE kv (key, value)");
  other.close();
  const cases: [string, RegExp][] = [
    ["count typo.db", /typo.db does not exist/],
    ["wipe typo.db --yes", /does not exist/],
    ["copy typo.db new.db", /does not exist/],
    ["import new.db typo.ndjson", /does not exist/],
    ["list typo.db", /does not exist/],
    ["diff app.db typo.db", /does not exist/],
    ["delete typo.db a", /does not exist/],
    ["set new.db a --file typo.png", /does not exist/],
    ["get app.db a", /has no key \["a"]/],
    ["count .", /cannot be opened/],
    ["count other.sqlite", /another kind of SQLite database/],
    ["import new.db .", /is a folder/],
    ["import new.db other.sqlite", /seems to be a SQLite database.* with --key/],
    ["export app.db -o other.sqlite", /other.sqlite is a SQLite database/],
    ["export app.db -o typo/backup.ndjson", /folder of typo/],
    [`count valkey://:secret@127.0.0.1:${valkey.port}`, /WRONGPASS/],
    ["count upstash://HOST", /Set UPSTASH_REDIS_REST_TOKEN/],
  ];
  const options = { cwd: at.cwd, env: { UPSTASH_REDIS_REST_TOKEN: "" } };
  for (const { line, reason, code, stderr } of await runEach(cases, server.words, options)) {
    assert.equal(code, 1, line);
    assert.match(stderr, new RegExp(`^kvkit: .*${reason.source}.*\n$`));
    assert.doesNotMatch(stderr.trim(), /secret|\p{Cc}/u);
  }
  assert.deepEqual(filesIn(at.cwd), ["app.db", "other.sqlite"]);
});

Deno.test("a prefix is whole parts, typed in its JSON form", async () => {
  await using at = await app([[["7", "a"], 1], [[7, "a"], 1], [[7, "b"], 1], [[7n, "a"], 1], [[
    "77",
    "a",
  ], 1]]);
  const count = async (...flags: string[]) =>
    (await kvkitJson(["count", "app.db", ...flags], at)).count;
  assert.equal(await count("--prefix", "7"), 1);
  assert.equal(await count("--prefix-json", "[7]"), 2);
  assert.equal(await count("--prefix-json", '[{"type":"bigint","value":"7"}]'), 1);
});

Deno.test("a backup goes through pipes, and a bad line is exit 1 with its number", async () => {
  await using at = await app();
  const { stdout } = await kvkit(["export", "app.db"], at);
  const input = `${stdout}{"key":[{"type":"string","value":"\\u001b[2J"}],"value":1}`;
  const { code, stderr } = await kvkit(["import", "new.db", "-"], { cwd: at.cwd, input });
  assert.equal(code, 1);
  assert.match(stderr, /^\[ "\\x1b\[2J" \]: Line 4: .*\n3 imported, 1 failed.\n$/);
  const json = await kvkit(["import", "new.db", "-", "--json"], { cwd: at.cwd, input });
  const { skipped, failedKeys } = JSON.parse(json.stdout);
  assert.deepEqual([skipped, failedKeys], [3, [["\x1b[2J"]]]);
});

Deno.test("an export file holds every line, however few", async () => {
  for (const length of [0, 1, 1105]) {
    await using at = await app(numbered(length));
    assert.equal(
      (await kvkitJson(["export", "app.db", "-o", "backup", "--allow-empty"], at)).count,
      length,
    );
    const written = await Deno.readTextFile(`${at.cwd}/backup`);
    assert.equal(written.split("\n").length, length + 1);
    assert.equal((await kvkit(["export", "app.db", "--allow-empty"], at)).stdout, written);
  }
});

Deno.test("an export that runs out of room fails, and keeps the last backup", async () => {
  await using at = await app();
  await using remote = await startRemoteKv(numbered(30));
  await kvkit(["export", remote.url, "-o", "backup"], at);
  const before = await Deno.readTextFile(`${at.cwd}/backup`);
  for (const output of ["-o backup", "> redirected"]) {
    const script = `trap '' XFSZ; ulimit -f 1; exec "$@" ${output}`;
    const { code, stderr } = await new Deno.Command("/bin/sh", {
      args: ["-c", script, "sh", Deno.execPath(), ...CLI_ARGS, "export", remote.url],
      cwd: at.cwd,
    }).output();
    assert.equal(code, 1);
    assert.match(new TextDecoder().decode(stderr), /kvkit: File too large/);
  }
  assert.equal(await Deno.readTextFile(`${at.cwd}/backup`), before);
  assert.deepEqual(filesIn(at.cwd), ["app.db", "backup", "redirected"]);
});

Deno.test("pull and wipe show what will go, and a dry run stops there", async () => {
  await using at = await app();
  await using remote = await startRemoteKv(numbered(2, "remote"));
  const dry = await kvkit(["pull", remote.url, "app.db", "--dry-run"], at);
  assert.match(dry.stderr, /delete {2}\["n",2]\n2 would be written, 3 deleted.\nDry run/);
  await kvkit(["pull", remote.url, "new.db", "--dry-run"], at);
  assert.deepEqual(await kvkitJson(["wipe", "app.db", "--dry-run"], at), {
    ok: true,
    count: 3,
    dryRun: true,
  });
  assert.deepEqual([await listed(at.kv), filesIn(at.cwd)], [numbered(3), ["app.db"]]);

  const env = { DENO_KV_ACCESS_TOKEN: "wrong", KVKIT_FROM_TOKEN: remote.token };
  const pulled = await kvkitJson(["pull", remote.url, "app.db", "--yes"], { cwd: at.cwd, env });
  assert.deepEqual(pulled, { ok: true, count: 2, deleted: 3 });
  assert.equal((await kvkit(["wipe", "app.db", "--yes"], at)).stderr.split("\n")[1], "2 deleted.");
});

Deno.test("on a terminal, wipe asks first and shows its rate", async () => {
  await using at = await app();
  for (const [answer, code, left] of [["", 1, 3], ["y", 0, 0]] as const) {
    const result = await finished(spawnOnTerminal(["wipe", "app.db"], at), `${answer}\n`);
    assert.match(result.stdout, /wipe: 3 done, [\d,]+\/s.*All 3 keys of app.db.*Continue\?/s);
    assert.deepEqual([result.code, await countAll({ kv: at.kv })], [code, left]);
  }
});

Deno.test("--timeout ends the retries on a failing remote", async () => {
  await using remote = await startRemoteKv([], {
    fault: ({ kind }) => kind === "read" ? { status: 503, message: "down" } : undefined,
  });
  const { code, stderr } = await kvkit(["count", remote.url, "--timeout", "2"]);
  assert.equal(code, 1);
  assert.match(stderr, /kvkit: The store has not answered for 2 s/);
});

Deno.test("--version is the package's, and each command's help has an example", async () => {
  assert.equal((await kvkit(["--version"])).stdout, `${config.version}\n`);
  const names = [...(await kvkit(["--help"])).stdout.matchAll(/^ {2}(\w+) \[options]/gm)];
  assert.equal(names.length, 21);
  const helps = await kvkitEach(names.map(([, name]) => [name, "-h"]));
  for (const [index, [, name]] of names.entries()) {
    assert.match(helps[index].stdout, new RegExp(`Examples:\n  kvkit ${name} \\S`));
  }
});
