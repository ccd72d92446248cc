import assert from "node:assert/strict";
import type { Row } from "../../../redis/key.ts";
import { summaryOf } from "../../../redis/read/summary.ts";

// Valkey 8 has no expiry for hash fields, so no test on a server reaches this.
Deno.test("a summary tells a hash's content from the expiry of its fields", async () => {
  const hash = (...rows: Row[]) => summaryOf({ name: "h", type: "hash", rows });
  const first = await hash(["a", "1", "1000"], ["b", "2"]);
  assert.deepEqual(await hash(["b", "2"], ["a", "1", "1000"]), first);
  for (
    const other of [
      await hash(["a", "1"], ["b", "2"]),
      await hash(["a", "1", "2000"], ["b", "2"]),
      await hash(["a", "1"], ["b", "2", "1000"]),
    ]
  ) {
    assert.equal(other.content, first.content);
    assert.notEqual(other.fieldExpiry, first.fieldExpiry);
  }
});
