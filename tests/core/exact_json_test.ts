import assert from "node:assert/strict";
import * as fc from "fast-check";
import { fromJsonText, toJsonText } from "../../core/exact_json.ts";
import { startUpstash } from "../../fixtures/upstash/start_upstash.ts";
import { startValkey } from "../../fixtures/valkey/start_valkey.ts";

const ID = 363896575396806667n;

Deno.test("getJson and multiGet refuse an integer that would be rounded", async () => {
  await using server = await startValkey();
  await using upstash = await startUpstash();
  for (
    const [client, kind] of [
      [server.client as unknown as typeof upstash.client, { name: "UnsafeIntegerError" }],
      [upstash.client, { code: "UNSAFE_INTEGER" }],
    ] as const
  ) {
    for (const text of [`{"id":${ID}}`, `${ID}`, `[1,\n[${ID}.0]]`]) {
      await client.set("k", text);
      await assert.rejects(client.getJson("k"), { ...kind, value: ID });
      await assert.rejects(client.multiGet(["k"], { as: "json" }), /too large to keep exactly/);
    }
    await client.set("k", "[1e999]");
    await assert.rejects(client.getJson("k"), /too large to keep exactly/);
    await client.set("k", `{"text":"id: ${ID}","exact":${2n ** 60n},"pi":3.14159265358979323846}`);
    const expected = { text: `id: ${ID}`, exact: 2 ** 60, pi: Math.PI };
    assert.deepEqual(await client.getJson("k"), expected);
  }
});

Deno.test("every number that setJson stores reads back", () => {
  const doubles = fc.double({ noNaN: true, noDefaultInfinity: true });
  const integers = fc.bigInt({ min: -(10n ** 22n), max: 10n ** 22n }).map(Number);
  fc.assert(
    fc.property(
      fc.oneof(doubles, integers),
      (n) => fromJsonText<[number]>(toJsonText([n]))![0] === n,
    ),
    { seed: 1, numRuns: 2000 },
  );
});
