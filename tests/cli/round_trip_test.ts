import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import { startUpstash, startValkey, startValkeyCluster } from "@scope/kvkit/fixtures";
import { multiGet, multiSet, openKv } from "@scope/kvkit/kv";
import { cities } from "../../examples/cities.ts";
import { listed, numbered } from "../support/kv.ts";
import { assertSameData, fillWithEveryType } from "../support/redis_data.ts";
import { tempDir } from "../support/run_deno.ts";
import { app, kvkit, kvkitJson, linesOf } from "./kvkit.ts";

Deno.test("the cities go file → .gz → KV on Valkey → file beside a writing app", async () => {
  const sessions = numbered(1500, "session");
  await using at = await app(cities);
  await using valkey = await startValkey();
  await multiSet(sessions, { kv: at.kv, expireIn: 3_600_000 });
  await multiSet(numbered(100, "stale"), { kv: at.kv, expireIn: 1 });

  // The two keys lie at the ends of the store, so only a snapshot has them equal.
  const ends = [["a"], ["z"]];
  const write = (turn: number) => at.kv.atomic().set(ends[0], turn).set(ends[1], turn).commit();
  let turns = 0;
  await write(turns);
  let isExporting = true;
  const exporting = kvkitJson(["export", "app.db", "-o", "nightly.gz"], at)
    .finally(() => isExporting = false);
  while (isExporting) await Promise.all([write(++turns), delay(5)]);
  await write(++turns);
  const count = cities.length + sessions.length + ends.length;
  assert.deepEqual(await exporting, { ok: true, count });

  const moved = { ok: true, count, skipped: 0 };
  assert.deepEqual(await kvkitJson(["import", `kv+${valkey.url}`, "nightly.gz"], at), moved);
  assert.deepEqual(await kvkitJson(["copy", `kv+${valkey.url}`, "new.db"], at), moved);
  assert.deepEqual(await linesOf(["diff", "nightly.gz", "new.db"], at), ["No differences."]);

  using restored = await openKv(`${at.cwd}/new.db`);
  const [first, last] = await restored.getMany<number[]>(ends);
  assert(first.value === last.value && Number(first.value) < turns);
  const inCities = { prefix: ["city"] };
  assert(
    JSON.stringify(await listed(restored, inCities)) ===
      JSON.stringify(await listed(at.kv, inCities)),
  );
  const [before, after] = await Promise.all(
    [at.kv, restored].map((kv) => multiGet(sessions.map(([key]) => key), { kv })),
  );
  // A store takes expiry as a time from now, which grows by the time that it takes to travel.
  after.forEach(({ expiresAt }, i) => assert(Math.abs(expiresAt! - before[i].expiresAt!) < 10_000));
});

Deno.test("every Redis type goes cluster → file → Upstash and compares equal", async () => {
  await using folder = await tempDir();
  await using cluster = await startValkeyCluster();
  await using upstash = await startUpstash();
  await using valkey = await startValkey();
  const count = await fillWithEveryType(cluster.client);
  const [oneNode, rest] = [cluster.servers[0].url, upstash.url.replace("http", "upstash")];
  const at = { cwd: folder.path, env: { UPSTASH_REDIS_REST_TOKEN: upstash.token } };
  assert.deepEqual(await kvkitJson(["export", oneNode, "-o", "keys.gz"], at), { ok: true, count });
  const verified = { ok: true, count, skipped: 0, verified: true };
  assert.deepEqual(await kvkitJson(["import", rest, "keys.gz", "--verify"], at), verified);
  assert.deepEqual(await linesOf(["diff", oneNode, rest], at), ["No differences."]);
  assert.deepEqual(await kvkitJson(["copy", rest, valkey.url, "--verify"], at), verified);
  await assertSameData(valkey.client, cluster.client);

  await upstash.client.hset("hash", { more: "1" });
  const { differences } = await kvkitJson(["diff", "keys.gz", rest], at);
  assert.deepEqual(differences, [{ key: "hash", kind: "changed" }]);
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
