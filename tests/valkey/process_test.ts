import assert from "node:assert/strict";
import { startValkey } from "../../fixtures/valkey/start_valkey.ts";
import { runProgram } from "../support/run_deno.ts";
import { startProxied } from "../support/valkey.ts";

const IMPORT = `import { Valkey } from "${import.meta.resolve("../../valkey/mod.ts")}";`;

Deno.test("fromEnv reads VALKEY_URL, then REDIS_URL, with net and env access alone", async () => {
  await using server = await startValkey();
  const run = (VALKEY_URL: string, REDIS_URL: string) =>
    runProgram(
      `${IMPORT} await using valkey = Valkey.fromEnv(); console.log(await valkey.client("INFO"));`,
      ["--no-lock", "--allow-env", `--allow-net=127.0.0.1:${server.port}`],
      { env: { VALKEY_URL, REDIS_URL } },
    );
  assert.match((await run(`${server.url}/1\n`, `${server.url}/2`)).stdout, / db=1 /);
  assert.match((await run("", `${server.url}/2`)).stdout, / db=2 /);
  assert.match((await run("", "")).stderr, /Set VALKEY_URL or REDIS_URL/);
});

Deno.test("the library prints nothing where iovalkey does, and lets the process end", async () => {
  await using setup = await startProxied();
  await setup.goOffline();
  await setup.admin.acl("SETUSER", "plain", "on", "nopass", "+ping");
  const [port, dead] = [setup.server.port, setup.proxy.port];
  const program = `${IMPORT}
    const once = { retryStrategy: null, clusterRetryStrategy: null };
    const outcomes = [];
    for (const connect of [
      () => new Valkey(${port}, { password: "not needed" }),
      () => new Valkey(${port}, { username: "plain" }),
      () => new Valkey(${port}, { db: 99 }),
      () => new Valkey(${dead}, once),
      () => new Valkey.Cluster([${dead}], once),
      () => new Valkey({ name: "main", sentinels: [{ host: "127.0.0.1", port: ${dead} }], ...once }),
    ]) {
      await using client = connect();
      outcomes.push(await client.ping().catch((error) => error.name));
    }
    console.log(outcomes.join());`;
  assert.deepEqual(await runProgram(program, ["--no-lock", "--allow-env", "--allow-net"]), {
    code: 0,
    stdout: "PONG,PONG,ConnectionError,ConnectionError,ConnectionError,ConnectionError\n",
    stderr: "",
  });
});
