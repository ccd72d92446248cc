// The Upstash client loads its bulk code on first use, so each case needs a process of its own.
import assert from "node:assert/strict";
import { startUpstash } from "../../../fixtures/upstash/start_upstash.ts";
import { finished, ROOT, runProgram, spawnDeno } from "../../support/run_deno.ts";

/** What `body` returns, run with a client whose bulk code is not loaded yet. */
async function onFirstUse(body: string) {
  await using upstash = await startUpstash();
  const { stdout, stderr } = await runProgram(
    `import { UpstashRedis } from "${ROOT}upstash/mod.ts";
    const auth = { type: "BEARER", token: "${upstash.token}" };
    const redis = new UpstashRedis({ baseURL: "${upstash.url}", auth });
    console.log(JSON.stringify(await (async () => { ${body} })()));`,
    ["--allow-net=127.0.0.1", "--quiet"],
  );
  assert.equal(stderr, "");
  return JSON.parse(stdout);
}

Deno.test("/upstash loads no bulk code at start-up", async () => {
  const info = await finished(spawnDeno(["info", "--json", "upstash/mod.ts"]));
  const { roots, modules } = JSON.parse(info.stdout);
  const loaded = new Set<string>(roots);
  for (const file of loaded) {
    const { dependencies = [] } = modules.find((one: { specifier: string }) =>
      one.specifier === file
    );
    for (const { code, isDynamic } of dependencies) {
      if (code && !isDynamic) loaded.add(code.specifier);
    }
  }
  assert(loaded.size > 20);
  const bulkCode = /\/(core\/export|core\/bulk\/scheduler|redis\/(read|write|export))\b/;
  assert.deepEqual([...loaded].filter((file) => bulkCode.test(file)), []);
});

Deno.test("the first bulk call keeps its place in its tick, and its arguments", async () => {
  const results = await onFirstUse(`
    const entries = [["b", new Uint8Array([50])]];
    const calls = [redis.set("a", "1"), redis.multiSet(entries), redis.get("b")];
    entries[0][1].fill(0);
    entries.length = 0;
    return await Promise.all([...calls, redis.multiGet(["a", "b"]), redis.del("a")]);`);
  assert.deepEqual(results, ["OK", { ok: true, count: 1 }, "2", ["1", "2"], 1]);
});

Deno.test("the first bulk call may depend on a later call of its tick", async () => {
  const result = await onFirstUse(`
    const written = redis.multiSet((async function* () { yield ["a", await later]; })());
    const later = redis.incr("n");
    return await written;`);
  assert.deepEqual(result, { ok: true, count: 1 });
});

Deno.test("before their code is loaded, streams check their arguments at once, and work", async () => {
  const results = await onFirstUse(`
    await redis.set("a", "1");
    const slips = [() => redis.exportEntries("a*"), () => redis.listEntries(undefined, { limit: 0 })];
    const errors = slips.map((slip) => { try { slip(); } catch (error) { return error.name; } });
    const [stream, pages] = [redis.exportEntries(), redis.listEntries()];
    const [text, [[entry]]] = await Promise.all([new Response(stream).text(), Array.fromAsync(pages)]);
    return [errors, JSON.parse(text).value, entry.key];`);
  assert.deepEqual(results, [["TypeError", "TypeError"], "1", "a"]);
});
