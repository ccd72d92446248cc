import assert from "node:assert/strict";
import { startValkey } from "@scope/kvkit/fixtures";
import { openKv } from "@scope/kvkit/kv";
import { runProgram, spawnDeno, tempDir } from "../support/run_deno.ts";
import { CLI_ARGS, kvkit } from "./kvkit.ts";

const env = { DENO_KV_ACCESS_TOKEN: "a-token-for-tests" };

Deno.test("serve answers Deno.openKv on loopback, and stops with a watch open", async () => {
  await using valkey = await startValkey();
  await using child = spawnDeno([
    ...CLI_ARGS,
    "serve",
    `${valkey.url}#shop`,
    "--port",
    "0",
    "--json",
  ], { env });
  await child.stdin.close();
  let url = "";
  for await (const line of child.stdout.pipeThrough(new TextDecoderStream())) {
    url = JSON.parse(line).url;
    break;
  }
  assert.match(url, /^http:\/\/127\.0\.0\.1:\d+$/);
  const wrong = await kvkit(["count", url], { env: { DENO_KV_ACCESS_TOKEN: "wrong" } });
  assert.match(wrong.stderr, /token is not valid/);

  const client = runProgram(
    `const kv = await Deno.openKv("${url}");
    await kv.set(["greeting"], "hello");
    const { value } = await kv.watch([["greeting"]]).getReader().read();
    console.log(value[0].value);
    Deno.kill(${child.pid}, "SIGTERM");
    for (;;) await fetch("${url}").then((reply) => reply.text(), () => Deno.exit());`,
    ["-A", "--unstable-kv"],
    { env },
  );
  assert.deepEqual([await new Response(child.stderr).text(), (await child.status).code], [
    "Stopped.\n",
    0,
  ]);
  assert.equal((await client).stdout, "hello\n");
  using kv = await openKv(valkey.client, { name: "shop" });
  assert.equal((await kv.get(["greeting"])).value, "hello");
});

Deno.test("serve does not start without a token, or on a server that may evict", async () => {
  await using valkey = await startValkey({ config: ["maxmemory-policy allkeys-lru"] });
  const cases = [[{ DENO_KV_ACCESS_TOKEN: " " }, /Set DENO_KV_ACCESS_TOKEN/], [
    env,
    /noeviction/,
  ]] as const;
  for (const [env, reason] of cases) {
    const { code, stderr } = await kvkit(["serve", `kv+${valkey.url}`, "--port", "0"], { env });
    assert.equal(code, 1);
    assert.match(stderr, reason);
  }
  assert.equal(await valkey.client.dbsize(), 0);
});

Deno.test("serve takes a file, and creates it", async () => {
  await using folder = await tempDir();
  const path = `${folder.path}/app.db`;
  await using child = spawnDeno([...CLI_ARGS, "serve", path, "--port", "0", "--json"], { env });
  await child.stdin.close();
  for await (const line of child.stdout.pipeThrough(new TextDecoderStream())) {
    await using remote = await openKv(JSON.parse(line).url, { token: env.DENO_KV_ACCESS_TOKEN });
    await remote.set(["greeting"], "hello");
    break;
  }
  child.kill("SIGTERM");
  assert.equal(await new Response(child.stderr).text(), "Stopped.\n");
  using kv = await openKv(path);
  assert.equal((await kv.get(["greeting"])).value, "hello");
});
