import assert from "node:assert/strict";
import { startValkey } from "../../fixtures/valkey/start_valkey.ts";
import { drop, onlyOnce, startFaultProxy } from "../support/fault_proxy.ts";
import { finished, spawnDeno } from "../support/run_deno.ts";
import { until } from "../support/valkey.ts";

Deno.test("the stream worker applies each entry once, through restarts and lost replies", async () => {
  await using server = await startValkey({ persistent: true });
  await using proxy = await startFaultProxy(server.port);
  const valkey = server.client;
  const worker = spawnDeno(
    ["run", "--no-lock", "--allow-net", "--allow-env", "examples/stream_worker.ts"],
    { env: { VALKEY_URL: `valkey://127.0.0.1:${proxy.port}` } },
  );
  const outcome = finished(worker);
  const total = async () => Number(await valkey.hget("orders:totals", "c1"));
  try {
    const malformed = await valkey.xadd("orders", "*", "customer", "c1", "cents", "many");
    let expected = 0;
    let last: string | null = null;
    for (let round = 0; round < 3; round++) {
      const before = expected;
      proxy.replies = onlyOnce(drop, (chunk) => String(chunk) === ":1\r\n");
      last = (await Promise.all(Array.from({ length: 60 }, (_, index) => {
        expected += index + 1;
        return valkey.xadd("orders", "*", "customer", "c1", "cents", index + 1);
      }))).at(-1)!;
      await until(async () => await total() > before + 3);
      await server.restart();
    }
    await until(async () => await valkey.get("orders:cursor") === last);
    assert.equal(await total(), expected);
    assert.deepEqual(await valkey.lrange("orders:rejected", 0, -1), [malformed]);
  } finally {
    worker.kill("SIGINT");
  }
  const { code, stderr } = await outcome;
  assert.match(stderr, /may have run/);
  assert.equal(code, 0);
});
