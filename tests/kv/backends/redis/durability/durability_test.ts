// Which replicas a commit waits for, and what goes on meanwhile.
import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import { openKv, Valkey } from "@scope/kvkit";
import { startValkey } from "@scope/kvkit/fixtures";
import { multiSet } from "@scope/kvkit/kv";
import { startValkeyServer } from "../../../../../fixtures/valkey/server.ts";
import { drop, onlyOnce, startFaultProxy } from "../../../../support/fault_proxy.ts";
import { listed, numbered } from "../../../../support/kv.ts";
import {
  DOWN_AFTER_MS,
  Member,
  startReplicated,
  startSentinelGroup,
} from "../../../../support/replicated.ts";
import { until } from "../../../../support/valkey.ts";
import { open } from "../clients.ts";

const increment = (kv: Deno.Kv) => kv.atomic().sum(["n"], 1n).commit();
const counter = async (kv: Deno.Kv) => Number((await kv.get(["n"])).value);

/** `ms` is many times what a commit takes, so a slow machine can only hide a fault. */
async function assertPending(commits: Promise<unknown>[], ms = 400): Promise<void> {
  const settled = Promise.race(commits).then(() => "acknowledged", String);
  assert.equal(await Promise.race([settled, delay(ms)]), undefined);
}

Deno.test("writes wait for every replica, and hold up nothing else on the client", async () => {
  await using group = await startReplicated({ replicas: 2 });
  const { replicas } = await group.settled();
  await using client = new Valkey(group.address);
  await using kv = await open(client);
  using cache = await openKv(client, { durability: "none", name: "cache" });
  await replicas[1].freeze();
  const writes = [
    increment(kv),
    kv.enqueue("job"),
    multiSet(numbered(3), { kv }),
    kv.atomic().check({ key: ["n"], versionstamp: null }).commit(),
  ];
  assert.equal(Number((await kv.get(["n"], { consistency: "eventual" })).value), 1);
  await until(async () => (await client.info("clients")).includes("blocked_clients:1"));
  assert.ok((await cache.set(["a"], 1)).ok);
  await assertPending(writes);
  replicas[1].thaw();
  await Promise.all(writes);
  for (const { admin } of replicas) assert.equal(await admin.zcard("kvkit:{default}:index"), 5);
});

Deno.test("no replica costs no WAIT, and one that appears is waited for at once", async () => {
  await using server = await startValkey();
  await using kv = await open(server.client);
  await increment(kv);
  assert.doesNotMatch(await server.client.info("commandstats"), /cmdstat_wait/);

  await using follower = await startValkey({ config: [`replicaof 127.0.0.1 ${server.port}`] });
  await using replica = new Member(follower);
  await until(async () => (await server.client.info("replication")).includes("state=online"));
  await replica.freeze();
  const commit = increment(kv);
  await assertPending([commit]);
  replica.thaw();
  await commit;
});

Deno.test("a replica that is still being filled holds up no commit for long", async () => {
  await using server = await startValkey({ config: ["repl-diskless-sync-delay 600"] });
  await using kv = await open(server.client);
  const hasState = async (state: string) =>
    (await server.client.info("replication")).includes(`state=${state}`);
  // It takes two minutes to load, and tells the primary all the while that it is alive.
  await server.client.multiSet(Array.from({ length: 6000 }, (_, i) => [`${i}`, i]));
  const slowly = ["key-load-delay 20000", "loading-process-events-interval-bytes 1024"];
  await using _replica = await startValkey({
    config: [`replicaof 127.0.0.1 ${server.port}`, ...slowly],
  });
  await until(() => hasState("wait_bgsave"));
  await increment(kv);
  await server.client.config("SET", "repl-diskless-sync-delay", "0");
  await until(() => hasState("online"));
  await increment(kv);
  assert.match(await server.client.info("replication"), /state=online,offset=0,lag=[0-4]\b/);
});

Deno.test("a receipt that is replayed after a reconnect waits as the commit would", async () => {
  await using group = await startReplicated();
  const { primary, replicas: [replica] } = await group.settled();
  await using proxy = await startFaultProxy(primary.server.port);
  await using client = new Valkey(proxy.port);
  await using kv = await open(client);
  await replica.freeze();
  proxy.replies = onlyOnce(drop, (chunk) => / \d{16}/.test(`${chunk}`));
  const commit = increment(kv);
  await assertPending([commit]);
  await proxy.dropAll();
  await assertPending([commit]);
  replica.thaw();
  await commit;
  assert.equal(await counter(kv), 1);
});

Deno.test("with nobody to ask, a replica that has left is given up, unless the address follows it", async () => {
  await using group = await startReplicated();
  const { primary, replicas: [replica] } = await group.settled();
  await using address = await startFaultProxy(primary.server.port);
  using stays = await openKv(group.address);
  using follows = await openKv(`valkey://127.0.0.1:${address.port}`);
  await replica.admin.replicaof("NO", "ONE");
  address.targetPort = replica.server.port;
  const commits = [increment(stays), increment(follows)];
  await assertPending(commits.slice(0, 1));
  await Promise.all(commits);
  await Promise.all([increment(follows), increment(stays)]);
  using promoted = await openKv(replica.server.url);
  // The old primary has also applied the first commit of the other handle, which it never confirmed.
  assert.deepEqual([await counter(stays), await counter(promoted)], [3, 2]);
});

Deno.test("under sentinels, a commit waits for each replica that they might promote", async (t) => {
  // The primary knows its replicas by a name, and the sentinels know them by IP address.
  await using group = await startSentinelGroup({
    replicas: 2,
    config: ["appendonly no", "replica-announce-ip localhost"],
    sentinelConfig: ["sentinel resolve-hostnames yes"],
  });
  const { primary, replicas: [first, second] } = await group.settled();
  using kv = await openKv(group.address);
  await increment(kv);
  const step = (name: string, fn: () => Promise<void>) =>
    t.step({ name, fn, sanitizeOps: false, sanitizeResources: false });

  await step("one whose link is cut, although another has the commit", async () => {
    await first.cutLink();
    const commit = increment(kv);
    await assertPending([commit], 2.5 * DOWN_AFTER_MS);
    await first.mendLink();
    await commit;
  });

  await step("not one that is frozen, once a majority of them is there to say so", async () => {
    await Promise.all(group.sentinels.slice(1).map((sentinel) => sentinel.freeze()));
    await first.freeze();
    const commit = increment(kv);
    await assertPending([commit], 3.5 * DOWN_AFTER_MS);
    group.sentinels[1].thaw();
    await commit;
    group.sentinels[2].thaw();
  });

  await step(
    "with all of them down, even a new handle on a server with no log writes",
    async () => {
      first.thaw();
      await Promise.all([first.server.stop(), second.server.stop()]);
      await until(async () => (await primary.info()).includes("connected_slaves:0"));
      using other = await openKv(group.address);
      await increment(other);
      assert.deepEqual(await listed(kv), [[["n"], new Deno.KvU64(4n)]]);
    },
  );
});

Deno.test("behind one address, a handle follows a failover that leaves its connection open", async () => {
  await using group = await startReplicated();
  const { primary, replicas: [replica] } = await group.settled();
  await using address = await startFaultProxy(primary.server.port);
  await using client = new Valkey(address.port);
  await using kv = await open(client);
  await increment(kv);
  await primary.admin.call("failover");
  address.targetPort = replica.server.port;
  await group.settled();
  await Promise.all([counter(kv), increment(kv), increment(kv)]);
  assert.equal(await counter(kv), 3);
});

Deno.test("a replica's receipts prove neither a commit nor a rollback", async () => {
  await using server = await startValkey();
  await using stale = await startValkey();
  await using address = await startFaultProxy(server.port);
  await using client = new Valkey(address.port);
  const reported: unknown[] = [];
  using kv = await openKv(client, { onError: (error) => reported.push(error) });
  const keys = await server.client.keys("*");
  await server.client.call(
    "migrate",
    "127.0.0.1",
    stale.port,
    "",
    0,
    9000,
    "COPY",
    "KEYS",
    ...keys,
  );
  // As a replica, neither can log in to the other, so each keeps the data that it has.
  for (const { client } of [server, stale]) await client.config("SET", "masterauth", "wrong");
  await stale.client.replicaof("127.0.0.1", server.port);

  await increment(kv);
  address.targetPort = stale.port;
  await address.dropAll();
  await assert.rejects(increment(kv), /READONLY/);
  address.targetPort = server.port;
  await address.dropAll();
  await increment(kv);
  assert.deepEqual([await counter(kv), reported], [2, []]);

  address.replies = onlyOnce(async (_, link) => {
    await server.client.replicaof("127.0.0.1", stale.port);
    link.drop();
  }, (chunk) => / \d{16}/.test(`${chunk}`));
  await assert.rejects(increment(kv), { code: "OUTCOME_UNKNOWN", message: /READONLY/ });
});

Deno.test("sentinels may give the primary's host name, also after a reconnect", async () => {
  await using group = await startReplicated();
  const { primary } = await group.settled();
  await using sentinel = await startValkeyServer({
    mode: "sentinel",
    config: [
      "sentinel resolve-hostnames yes",
      "sentinel announce-hostnames yes",
      `sentinel monitor main localhost ${primary.server.port} 1`,
    ],
  });
  using kv = await openKv(`${sentinel.url}?master=main`);
  await primary.admin.call("client", "kill", "type", "normal");
  assert.ok((await increment(kv)).ok);
});

Deno.test("a commit or a claim waits while the server has put off writing its log", async () => {
  // No command holds up an fsync, so the scripts are given an INFO that tells of one.
  let isPutOff = false;
  await using server = await startValkey();
  const { client } = server;
  const send = client.sendCommand.bind(client);
  const told =
    'info = "\\naof_pending_bio_fsync:1\\r\\naof_buffer_length:9\\r\\naof_current_size:1\\r" .. info';
  client.sendCommand = (command) => {
    const { name, args } = command;
    if (isPutOff && name.startsWith("evalsha")) args[0] = "0".repeat(40);
    if (isPutOff && name === "eval") {
      args[0] = `${args[0]}`.replace('then info = "" end', `$& ${told}`);
    }
    return send(command);
  };
  await using kv = await open(client);
  await kv.enqueue("job");
  isPutOff = true;
  const handled = Promise.withResolvers<unknown>();
  const calls = [increment(kv), handled.promise];
  kv.listenQueue(handled.resolve);
  await assertPending(calls);
  isPutOff = false;
  await Promise.all(calls);
});

Deno.test("with the sentinels down, or a user who sees less, the replicas are still waited for", async () => {
  await using group = await startSentinelGroup({
    config: [
      "appendonly yes",
      "user blind on nopass ~* &* +@all -info",
      "user hasty on nopass ~* &* +@all -wait",
    ],
  });
  const { replicas: [replica] } = await group.settled();
  const sentinels = [{ host: "127.0.0.1", port: group.sentinels[0].port }];
  await using own = new AsyncDisposableStack();
  const handles: Deno.Kv[] = [];
  for (const username of ["default", "blind", "hasty"]) {
    const client = own.use(new Valkey({ sentinels, name: "main", username, password: "any" }));
    handles.push(own.use(await open(client)));
  }
  await Promise.all(handles.map(increment));
  await replica.cutLink();
  const commits = handles.map(increment);
  await assertPending(commits);
  await replica.mendLink();
  await Promise.all(commits);

  await increment(handles[0]);
  await Promise.all(group.sentinels.map(({ server }) => server.stop()));
  await delay(1100);
  await increment(handles[0]);
  assert.equal(await counter(handles[0]), 8);
});
