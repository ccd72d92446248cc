// backup, history, restore and undo, and the commands that read a backup or an export.
import assert from "node:assert/strict";
import { startValkey } from "@scope/kvkit/fixtures";
import { backup, countMessages, multiSet, openBackup, openKv, processQueue } from "@scope/kvkit/kv";
import { messagesOf, record } from "../kv/backup/recorder.ts";
import { follow } from "../kv/transfer/mirror/follower.ts";
import { listed, numbered } from "../support/kv.ts";
import { HOUR } from "../support/kv_backup.ts";
import { app, filesIn, kvkitEach, linesOfEach } from "./kvkit.ts";

Deno.test("the commands that read take a backup at any point, and an export", async () => {
  await using shop = await app([[["user", 1], { name: "Ada", plan: "free" }], [["cache", 1], 1]]);
  const { kv, cwd } = shop;
  await kv.enqueue("remind Ada", { delay: HOUR });
  const first = await backup(kv, `${cwd}/app.backup`, { exclude: { prefix: ["cache"] } });
  const at = ["--at", first.at.toISOString()];
  await kv.atomic().set(["user", 1], { name: "Ada", plan: "paid" }).set(["user", 2], 2).commit();
  const options = { cwd, env: { TZ: "Asia/Kolkata" } };
  const [, ...read] = await linesOfEach([
    ["backup", "app.db", "app.backup"],
    ["count", "app.backup"],
    ["list", "app.backup", ...at],
    ["queue", "app.backup", ...at],
    ["tree", "app.backup", ...at],
    ["export", "app.backup", ...at, "-o", "then.ndjson.gz"],
    ["get", "then.ndjson.gz", '["user",1]'],
    ["count", "then.ndjson.gz", "--where", "plan = free"],
    ["copy", "app.backup", "then.db", ...at, "--queue", "--verify"],
    ["diff", "then.db", "then.ndjson.gz"],
    ["history", "app.backup", '["user",1]'],
    ["history", "app.backup"],
    ["history", "app.backup", "--json"],
  ], options);
  const [count, list, queue, tree, , get, found, , same, versions, chart, [json]] = read;
  assert.deepEqual([count, found, same], [["2"], ["1"], ["No differences."]]);
  assert.deepEqual(list, ['["user",1]  { name: "Ada", plan: "free" }']);
  assert.match(queue.join("\n"), /1 delayed.*remind Ada/s);
  assert.match(tree.join("\n"), /user/);
  assert.match(get.join("\n"), /"free"/);
  assert.match(versions.join("\n"), /\+05:30 +added\n.*\n.* changed\n +plan: "free" → "paid"$/);
  assert.match(chart.join("\n"), /2 points, kept for 30 d.*#+\++/s);
  assert(JSON.parse(json).ageSeconds < 60);

  const [values, early, late, notBackup, written] = await kvkitEach([
    ["diff", "app.backup", "app.db", ...at, "--values"],
    ["list", "app.backup", "--at", "1h ago"],
    ["count", "app.backup", "--at", "2999-01-01"],
    ["list", "app.db", ...at],
    ["delete", "app.backup", '["user",1]'],
  ], options);
  assert.match(values.stdout, /changed +\["user",1\]\n +plan: "free" → "paid"\n/);
  assert.match(values.stdout, /extra +\["user",2\]\n +\+ 2\n.*2 differences/s);
  assert.match(values.stderr, /^Using the point of .*\+05:30 \(Asia\/(Kolkata|Calcutta)\)\.\n$/);
  assert.deepEqual([early.code, notBackup.code, written.code], [1, 2, 1]);
  assert.match(early.stderr, /before the backup's first point/);
  assert.match(late.stderr, /gap of/);
  assert.match(written.stderr, /can only be read/);
});

Deno.test("restore shows its plan, and brings the queue only into an empty database", async () => {
  await using shop = await app([...numbered(2), [["other"], 1]]);
  const { kv, cwd } = shop;
  await kv.enqueue("old job");
  await backup(kv, `${cwd}/app.backup`);
  const [entries, messages] = [await listed(kv), await messagesOf(kv)];
  await processQueue(() => {}, { kv });
  await kv.atomic().set(["n", 0], "bad").set(["n", 2], 2).set(["other"], 2).enqueue("new job")
    .commit();

  const [unasked, plan, planNew, part] = await kvkitEach([
    ["restore", "app.backup", "app.db"],
    ["restore", "app.backup", "app.db", "--dry-run"],
    ["restore", "app.backup", "new.db", "--dry-run"],
    ["restore", "app.backup", "app.db", "--only", "n", "--yes"],
  ], { cwd });
  assert.equal(unasked.code, 2);
  assert.match(plan.stderr, /write +\["n",0\]\nwrite +\["other"\]\ndelete +\["n",2\]\n.*--queue/s);
  assert.match(planNew.stderr, /1 queued message would be restored/);
  assert.match(part.stderr, /1 restored, 1 unchanged, 1 deleted/);
  assert.deepEqual(filesIn(cwd), ["app.backup", "app.db"]);
  assert.deepEqual(await listed(kv), [...numbered(2), [["other"], 2]]);
  assert.deepEqual((await messagesOf(kv)).map(({ value }) => value), ["new job"]);

  // The second round restores a message that the store has received and handled before.
  for (let round = 0; round < 2; round++) {
    await linesOfEach([["restore", "app.backup", "app.db", "--queue", "--yes"]], { cwd });
    assert.deepEqual([await listed(kv), await messagesOf(kv)], [entries, messages]);
    await processQueue(() => {}, { kv });
  }
});

Deno.test("incident: a bad deploy is undone beside the app, and no payment is lost", async () => {
  await using shop = await app(numbered(600, "orders", (id) => ({ total: 10 + id, paid: false })));
  const { kv, cwd } = shop;
  type Order = { total: number; paid: boolean };
  const right = new Map(
    numbered(600).map(([, id]) => [id as number, { total: 10 + (id as number), paid: false }]),
  );
  async function write(from: number, to: number, change: Partial<Order>) {
    for (let id = from; id < to; id++) {
      const { value } = await kv.get<Order>(["orders", id]);
      await kv.set(["orders", id], { ...value, ...change });
      if (change.paid) right.get(id)!.paid = true;
    }
  }
  await using recorder = record(kv, `${cwd}/app.backup`);
  await write(0, 20, { paid: true });
  const from = await recorder.caughtUp();
  await write(20, 60, { paid: true });
  await recorder.caughtUp();
  // The damage hits orders that were paid before the deploy, during it, and not at all.
  await write(10, 30, { total: 0 });
  await write(100, 150, { total: 0 });
  const to = await recorder.caughtUp();
  await write(148, 170, { paid: true });

  const undo = [
    "undo",
    "app.backup",
    "app.db",
    "--from",
    from.toISOString(),
    "--to",
    to.toISOString(),
    "--where",
    "total = 0",
  ];
  const [look, first, second] = await kvkitEach([
    [...undo, "--dry-run"],
    [...undo, "--each-version", "--yes"],
    [...undo, "--each-version", "--yes", "--json"],
  ], { cwd });
  assert.match(look.stdout, /revert +\["orders",10\]\n +total: 0 → 20\n/);
  assert.match(look.stderr, /10 keys got several versions.*Dry run/s);
  assert.deepEqual([first.code, first.stdout], [
    1,
    'written since  ["orders",148]\nwritten since  ["orders",149]\n',
  ]);
  assert.match(first.stderr, /68 put back, 2 written since/);
  const { count, failedKeys } = JSON.parse(second.stdout);
  assert.deepEqual([second.code, count, failedKeys], [1, 0, [["orders", 148], ["orders", 149]]]);

  // The two that were paid after the damage keep their payment, and the backup has their totals.
  using past = await openBackup(`${cwd}/app.backup`, { at: from });
  for (const key of failedKeys) {
    await write(key[1], key[1] + 1, { total: (await past.get<Order>(key)).value!.total });
  }
  assert.deepEqual(await listed(kv), [...right].map(([id, order]) => [["orders", id], order]));
});

Deno.test("incident: the server is lost, and its backup and its standby each have every job", async () => {
  await using folder = await app([]);
  const { kv: standby, cwd } = folder;
  await using server = await startValkey();
  const jobs = [];
  {
    using kv = await openKv(server.client);
    await multiSet(numbered(100), { kv });
    await using recorder = record(kv, `${cwd}/app.backup`);
    await using follower = follow(kv, standby, { queue: true });
    await follower.pass();
    for (let id = 0; id < 184; id++) await kv.enqueue(id, { delay: HOUR });
    jobs.push(...await messagesOf(kv));
    const at = await recorder.caughtUp();
    await follower.pass((pass) => pass.at! > at);
  }
  await server.restart();
  using replacement = await openKv(server.client);
  await replacement.set(["health"], "ok");

  const address = `kv+${server.url}`;
  const [following, restore] = await kvkitEach([
    ["copy", address, "app.db", "--follow", "--queue", "--yes"],
    ["restore", "app.backup", address, "--queue", "--yes"],
  ], { cwd });
  assert.deepEqual([following.code, restore.code], [1, 0]);
  assert.match(following.stderr, /not the database that this copy followed.*--allow-empty/);
  for (const kv of [standby, replacement]) {
    assert.deepEqual([await listed(kv), await messagesOf(kv)], [numbered(100), jobs]);
    assert.equal((await countMessages({ kv })).delayed, 184);
  }
});
