import assert from "node:assert/strict";
import { visitCounter } from "../../examples/visit_counter.ts";
import { startUpstash } from "../../fixtures/upstash/start_upstash.ts";

Deno.test("the visit counter counts ten visits, then limits the rate", async () => {
  await using upstash = await startUpstash();
  await using server = Deno.serve(
    { hostname: "127.0.0.1", port: 0, onListen() {} },
    visitCounter(upstash.client),
  );
  const visit = async (path = "/") => {
    const response = await fetch(`http://127.0.0.1:${server.addr.port}${path}`);
    return { status: response.status, headers: response.headers, text: await response.text() };
  };

  assert.equal((await visit("/favicon.ico")).status, 404);
  assert.equal((await visit()).text, '{"visits":1}');
  const burst = await Promise.all(Array.from({ length: 14 }, () => visit()));
  const { 200: counted, 429: limited } = Object.groupBy(burst, ({ status }) => status);
  assert.deepEqual(
    counted!.map(({ text }) => JSON.parse(text).visits).sort((a, b) => a - b),
    [2, 3, 4, 5, 6, 7, 8, 9, 10],
  );
  assert.equal(limited!.length, 5);
  assert(Number(limited![0].headers.get("retry-after")) >= 1);
  assert.equal(await upstash.client.get("visits"), "10");
});
