import assert from "node:assert/strict";
import { startValkey } from "@scope/kvkit/fixtures";
import { countMessages, openKv } from "@scope/kvkit/kv";
import { counts, enqueueAll, range, untilCounts } from "../kv/queue/stores.ts";
import { app, kvkit, kvkitJson, linesOf, testOnKv } from "./kvkit.ts";
import { openSqlite } from "../support/sqlite.ts";

const delay = 3 * 3_600_000;

testOnKv("queue shows, retries and deletes messages", ["file", "valkey"], async (at) => {
  const { kv, store } = at;
  await kv.enqueue({ to: "Ada\x1b[2J" }, { delay });
  await enqueueAll(kv, range(2), { delay: 2 * delay });
  const [head, first, ...rest] = await linesOf(["queue", store, "--limit", "2"], at);
  assert.deepEqual([head, rest.length], ["0 waiting, 3 delayed, 0 running, 0 failed", 1]);
  assert.match(first, /^\S+ {2}delayed {2}\{ to: "Ada\\x1b\[2J" \} {2}\(due in 3 h\)$/);

  const { messages, delayed } = await kvkitJson(["queue", store, "--state", "delayed"], at);
  assert.deepEqual([delayed, messages.length, messages[1].value.type], [3, 3, "number"]);
  const retried = await kvkitJson(["queue", store, "--retry", messages[0].id], at);
  assert.deepEqual(retried, { ok: true, count: 1 });

  const deleting = ["queue", store, "--delete", "delayed"];
  assert.match((await kvkit(deleting, at)).stderr, /no terminal to ask on/);
  assert.match((await kvkit([...deleting, "--dry-run"], at)).stderr, /^2 delayed messages of/);
  assert.deepEqual(await kvkitJson([...deleting, "--yes"], at), { ok: true, count: 2 });
  assert.deepEqual(await countMessages({ kv }), counts({ waiting: 1 }));
});

Deno.test("copy, export and wipe say that they leave messages, and --queue carries them", async () => {
  await using at = await app();
  await using server = await startValkey();
  await enqueueAll(at.kv, range(2), { delay });
  const copying = ["copy", "app.db", `kv+${server.url}`];
  const said = async (...args: string[]) => (await kvkit(args, at)).stderr;
  assert.match(await said(...copying), /2 queued messages left behind; copy --queue/);
  assert.match(await said("export", "app.db", "-o", "a.ndjson"), /2 queued messages left behind/);
  assert.match(await said("wipe", "app.db", "--dry-run"), /Its queue stays, with 2 messages/);
  assert.match(await said(...copying, "--queue"), /2 queued messages copied/);
  await using kv = await openKv(server.client);
  assert.deepEqual(await countMessages({ kv }), counts({ delayed: 2 }));
  assert.match(await said("queue", server.url), /queue takes a Deno KV file, or a database/);
});

Deno.test("queue leaves alone what Deno's own listener has been running for long", async () => {
  await using at = await app();
  using denos = await Deno.openKv(`${at.cwd}/app.db`);
  await denos.enqueue("slow", { backoffSchedule: [] });
  const gate = Promise.withResolvers<void>();
  await new Promise((resolve) => denos.listenQueue(() => (resolve(0), gate.promise)));
  const sqlite = openSqlite(`${at.cwd}/app.db`);
  sqlite.exec("UPDATE queue_running SET deadline = 1");
  sqlite.close();
  assert.equal((await kvkitJson(["queue", "app.db"], at)).running, 1);
  gate.resolve();
  await untilCounts(at.kv);
});
