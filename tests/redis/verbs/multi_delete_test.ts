import assert from "node:assert/strict";
import { startValkey } from "@scope/kvkit/fixtures";

Deno.test("multiDelete takes entries beside keys, and fails one whose key is no string", async () => {
  await using server = await startValkey();
  const { client } = server;
  const entries = [{ key: "a", value: "1" }, { key: "b", value: "2" }];
  await client.multiSet([...entries, ["c", "3"], ["7", "kept"]]);

  assert.deepEqual(await client.multiDelete([...entries, "c"]), { ok: true, count: 3 });
  const { failedKeys, errors } = await client.multiDelete([{ key: 7 }, null] as never[]);
  assert.deepEqual(failedKeys, [7, null]);
  assert.match(errors![0].message, /A key must be a string, not number/);
  assert.deepEqual(await client.keys("*"), ["7"]);
});
