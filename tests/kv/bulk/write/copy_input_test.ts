// A generator's values are copied as they are taken, and the copy must hide nothing from the store.
import assert from "node:assert/strict";
import { startValkey, tempKv } from "@scope/kvkit/fixtures";
import { multiGet, multiSet, openKv } from "@scope/kvkit/kv";

Deno.test("a generator's value that the store would refuse is a failed key", async () => {
  await using valkey = await startValkey();
  using kv = await openKv(valkey.client);
  const url = new URL("https://example.com");
  const values = [url, { url }, [new Map([[1, new Headers()]])], { files: [new Blob(["a"])] }];
  const entries = values.values().map((value, index) => ({ key: [index], value }));
  const { count, failedKeys } = await multiSet(entries, { kv });
  assert.deepEqual([count, failedKeys?.length], [0, values.length]);
});

Deno.test("bytes beside a CryptoKey are copied before the generator refills them", async () => {
  await using kv = await tempKv();
  const secret = await crypto.subtle.generateKey({ name: "HMAC", hash: "SHA-256" }, true, ["sign"]);
  const value = { secret, bytes: new Uint8Array(1) };
  const entries = [1, 2].values().map((n) => (value.bytes.fill(n), { key: [n], value }));
  assert((await multiSet(entries, { kv })).ok);
  const stored = await multiGet<typeof value>([[1], [2]], { kv });
  assert.deepEqual(stored.map(({ value }) => value!.bytes[0]), [1, 2]);
});
