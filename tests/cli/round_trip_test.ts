import assert from "node:assert/strict";
import { startUpstash, startValkey, startValkeyCluster } from "@scope/kvkit/fixtures";
import { multiSet } from "@scope/kvkit/kv";
import { cities } from "../../examples/cities.ts";
import { listed } from "../support/kv.ts";
import { assertSameData, fillWithEveryType } from "../support/redis_data.ts";
import { tempDir } from "../support/run_deno.ts";
import { kvkit, kvkitJson } from "./kvkit.ts";

Deno.test("the cities go KV → file → KV and compare equal", async () => {
  await using folder = await tempDir();
  const at = { cwd: folder.path };
  using original = await Deno.openKv(`${folder.path}/app.db`);
  const { count } = await multiSet(cities, { kv: original });
  assert(count > 170_000);
  assert.deepEqual(await kvkitJson(["export", "./app.db", "-o", "backup.ndjson"], at), {
    ok: true,
    count,
  });
  assert.deepEqual(await kvkitJson(["import", "new.db", "backup.ndjson"], at), {
    ok: true,
    count,
    skipped: 0,
  });
  using restored = await Deno.openKv(`${folder.path}/new.db`);
  assert(JSON.stringify(await listed(restored)) === JSON.stringify(await listed(original)));
  const { stdout } = await kvkit(["count", "new.db", "--prefix", "city", "--prefix", "IS"], at);
  assert.equal(stdout, `${cities.filter(([, city]) => city.country === "IS").length}\n`);
});

Deno.test("every Redis type goes cluster → Upstash → Valkey and compares equal", async () => {
  await using cluster = await startValkeyCluster();
  await using upstash = await startUpstash();
  await using valkey = await startValkey({ password: "p@ss word" });
  const count = await fillWithEveryType(cluster.client);
  const [oneNode, rest] = [cluster.servers[0].url, upstash.url.replace("http", "upstash")];
  const copied = { ok: true, count, skipped: 0 };
  const env = { UPSTASH_REDIS_REST_TOKEN: upstash.token };
  assert.deepEqual(await kvkitJson(["copy", oneNode, rest], { env }), copied);
  assert.deepEqual(
    await kvkitJson(["copy", rest, `valkey://127.0.0.1:${valkey.port}`], {
      env: { KVKIT_FROM_TOKEN: upstash.token, KVKIT_TO_TOKEN: "p@ss word" },
    }),
    copied,
  );
  await assertSameData(valkey.client, cluster.client);

  assert.equal((await kvkitJson(["count", rest, "--match", "zset*"], { env })).count, 2);
  assert.deepEqual(await kvkitJson(["wipe", oneNode, "--yes"]), { ok: true, count });
  const { stderr } = await kvkit(["wipe", valkey.url, "--dry-run"]);
  assert.match(stderr, new RegExp(`${count} keys of valkey://127.0.0.1:${valkey.port} `));
});
