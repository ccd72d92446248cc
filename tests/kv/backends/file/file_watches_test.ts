import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { tempKv } from "@scope/kvkit/fixtures";
import { runProgram } from "../../../support/run_deno.ts";

async function inOtherProcess(path: string, body: string): Promise<void> {
  const source = `using kv = await Deno.openKv(${JSON.stringify(path)}); ${body}`;
  assert.equal((await runProgram(source, ["-A", "--quiet"])).stderr, "");
}

Deno.test("a watch sees each change of another process once, among its own", async () => {
  await using kv = await tempKv();
  const states = kv.watch([["a"], ["b"]]).values();
  const next = async () =>
    (await states.next()).value?.map(({ value }: Deno.KvEntryMaybe<unknown>) => value);
  assert.deepEqual(await next(), [null, null]);
  let coming = next();
  await inOtherProcess(kv.path, `await kv.set(["c"], 0); await kv.set(["a"], 1);`);
  assert.deepEqual(await coming, [1, null]);
  await kv.delete(["a"]);
  assert.deepEqual(await next(), [null, null]);

  // Deno has this state ready while nobody reads, and it must not come after the newer one.
  await kv.set(["b"], 1);
  await inOtherProcess(kv.path, `await kv.set(["b"], 2);`);
  assert.deepEqual(await next(), [null, 2]);
  coming = next();
  await inOtherProcess(kv.path, `await kv.delete(["b"]);`);
  assert.deepEqual(await coming, [null, null]);
  coming = next();
  assert.equal(await Promise.race([coming, sleep(500, "quiet")]), "quiet");
  kv.close();
  assert.equal(await coming, undefined);
});

Deno.test("a waiting watch can be cancelled, and takes the keys that Deno takes", async () => {
  await using kv = await tempKv();
  assert.throws(() => kv.watch(Array(11).fill(["a"])), /Too many keys/);
  assert.equal((await Array.fromAsync(kv.watch([]))).length, 1);
  const reader = kv.watch([["a"]], { raw: true }).getReader();
  await reader.read();
  await kv.delete(["a"]);
  assert.equal((await reader.read()).value![0].value, null);
  const waiting = reader.read();
  await sleep(10);
  await reader.cancel();
  assert((await waiting).done);
});

Deno.test("a watch that is unread or cancelled lets the process end", async () => {
  await using kv = await tempKv();
  const { code, stderr } = await runProgram(
    `import { openKv } from "@scope/kvkit/kv";
    const kv = await openKv(${JSON.stringify(kv.path)});
    kv.watch([["unread"]]);
    for await (const _ of kv.watch([["a"]])) break;
    Deno.unrefTimer(setTimeout(() => Deno.exit(1), 20_000));`,
    ["-A", "--quiet"],
  );
  assert.deepEqual([code, stderr], [0, ""]);
});
