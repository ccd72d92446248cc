import assert from "node:assert/strict";
import { tempKv } from "@scope/kvkit/fixtures";
import { copy, multiSet, updateEach } from "@scope/kvkit/kv";
import { numbered } from "../../../support/kv.ts";
import { onEveryStore } from "../../stores.ts";

const secret = await crypto.subtle.generateKey({ name: "HMAC", hash: "SHA-256" }, true, ["sign"]);

onEveryStore("a dry run fails the keys that the real run fails", async ({ kv }) => {
  const values = [
    { hash: Promise.resolve(1) },
    { run() {} },
    [Symbol()],
    new WeakMap(),
    new Proxy(new Map(), {}),
    { file: new Blob(["a"]) },
    { url: new URL("https://example.com") },
    { secret },
    Array(7000).fill("東京都千代"),
    "fine",
  ];
  await multiSet(numbered(values.length), { kv });
  await using source = await tempKv([[["secret"], secret], [["plain"], "a\\b"]]);
  const calls = [
    (dryRun: boolean) =>
      updateEach<number>({ prefix: ["n"] }, ({ value }) => ({ value: values[value] }), {
        kv,
        dryRun,
      }),
    (dryRun: boolean) => copy(source, kv, { dryRun }),
  ];
  const results = [];
  for (const call of calls) {
    const [dry, real] = [await call(true), await call(false)];
    assert.deepEqual([dry.count, dry.failedKeys?.sort()], [real.count, real.failedKeys?.sort()]);
    results.push(dry);
  }
  assert(results[0].failedKeys!.length >= 7 && results[0].count >= 1);
});
