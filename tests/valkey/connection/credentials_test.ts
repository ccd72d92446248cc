import assert from "node:assert/strict";
import { startValkey } from "../../../fixtures/valkey/start_valkey.ts";
import { startValkeyCluster } from "../../../fixtures/valkey/start_valkey_cluster.ts";
import { openKv } from "../../../kv/mod.ts";
import { ConnectionError, type Credentials, Valkey } from "../../../valkey/mod.ts";
import { blockedClients, failure, next, until } from "../../support/valkey.ts";

const SECRET = "s3cr3t-t0ken";

/** Gives a login for the current user. `rotate` makes a new one, and deletes the old once unused. */
async function tokenService(admins: Valkey[], lifetimeMs?: number) {
  const onAll = <Reply>(send: (admin: Valkey) => Promise<Reply>) => Promise.all(admins.map(send));
  const add = (user: string) =>
    onAll((admin) => admin.acl("SETUSER", user, "on", `>${SECRET}-${user}`, "~*", "&*", "+@all"));
  const list = async () => (await onAll((admin) => admin.client("LIST"))).join("").split("\n");
  let generation = 0;
  await add("u0");
  const service = {
    asked: 0,
    credentials(): Promise<Credentials> {
      service.asked++;
      const username = `u${generation}`;
      const expiry = lifetimeMs && { expiresAt: new Date(Date.now() + lifetimeMs) };
      return Promise.resolve({ username, password: `${SECRET}-${username}`, ...expiry });
    },
    /** The ids of the connections that use it. */
    connections: async () =>
      (await list()).filter((line) => / user=u\d/.test(line)).map((line) => line.split(" ")[0])
        .sort(),
    async rotate() {
      const old = `u${generation}`;
      await add(`u${generation + 1}`);
      generation++;
      if (lifetimeMs) await until(async () => !String(await list()).includes(` user=${old} `));
      // That closes whatever connections it still has.
      await onAll((admin) => admin.acl("DELUSER", old));
    },
  };
  return service;
}

function assertNoSecret(error: unknown) {
  assert.ok(error instanceof ConnectionError);
  assert.ok(!Deno.inspect(error, { depth: 9, showHidden: true }).includes(SECRET));
}

Deno.test("credentials are asked for each new connection, and win over a password", async () => {
  await using server = await startValkey({ password: "admin" });
  const { credentials, ...tokens } = await tokenService([server.client]);
  await using valkey = new Valkey(server.url, { credentials });
  await using kv = await openKv(valkey);
  await using news = valkey.messages("news");
  const entries = valkey.readStream("log", { after: "0" });
  const watch = kv.watch([["k"]]).getReader();
  await Promise.all([news.ready, watch.read()]);

  for (const round of [0, 1]) {
    const entry = entries.next();
    await blockedClients(server.client, 1);
    await Promise.all([next(valkey, "ready"), tokens.rotate()]);
    assert.equal(await valkey.acl("WHOAMI"), `u${round + 1}`);
    await until(async () => await valkey.publish("news", "hello") === 1);
    assert.equal((await news.next()).value?.message, "hello");
    await Promise.all([valkey.xadd("log", "*", "round", round), kv.set(["k"], round)]);
    assert.equal((await entry).value?.fields.round, String(round));
    await until(async () => (await watch.read()).value![0].value === round);
    await until(async () => (await tokens.connections()).length === 4);
  }
  await Promise.all([watch.cancel(), entries.return()]);
  await using admin = valkey.duplicate({ password: "admin" });
  assert.equal(await admin.acl("WHOAMI"), "default");
});

Deno.test("connections log in again in time, and lose no command or message", async () => {
  await using server = await startValkey({ password: "admin" });
  const admin = server.client;
  const tokens = await tokenService([admin], 120);
  await using valkey = new Valkey({ port: server.port, credentials: tokens.credentials, db: 2 });
  const errors: unknown[] = [];
  valkey.on("error", (error) => errors.push(error));
  await using news = valkey.messages(["news", "other"]);
  await using patterns = valkey.duplicate();
  await using popper = valkey.duplicate();
  await using monitor = await valkey.monitor();
  const heard: string[] = [];
  patterns.on("pmessage", (_pattern, _channel, message) => heard.push(message));
  let monitored = 0;
  monitor.on("monitor", (_time, [name]) => monitored += Number(name === "publish"));
  await Promise.all([news.ready, patterns.psubscribe("n*"), patterns.ssubscribe("shard")]);
  const popped = Promise.all([popper.blpop("jobs", 0), popper.llen("jobs")]);
  await blockedClients(admin, 1);
  const before = await tokens.connections();

  let sent = 0;
  let isRunning = true;
  const traffic = (async () => {
    while (isRunning) {
      await valkey.multi({ pipeline: false });
      await Promise.all([valkey.incr("n"), valkey.publish("news", String(sent++))]);
      assert.deepEqual(await valkey.exec(), [[null, sent], [null, 2]]);
      await Promise.all([patterns.subscribe("brief"), patterns.unsubscribe("brief")]);
    }
  })();
  for (let round = 0; round < 3; round++) await tokens.rotate();
  isRunning = false;
  await traffic;

  assert.deepEqual(await tokens.connections(), before);
  await until(() => heard.length === sent && monitored === sent);
  for (let index = 0; index < sent; index++) {
    assert.deepEqual([(await news.next()).value?.message, heard[index]], [`${index}`, `${index}`]);
  }
  assert.equal(await admin.spublish("shard", "still here"), 1);
  await valkey.rpush("jobs", "first", "second");
  assert.deepEqual(await popped, [["jobs", "first"], 1]);
  assert.deepEqual(errors, []);
});

Deno.test("a wait that outlasts a login keeps its timeout, and can be unblocked", async () => {
  await using server = await startValkey();
  const { credentials } = await tokenService([server.client], 100);
  await using valkey = new Valkey(server.url, { credentials });
  const id = await valkey.client("ID");
  const start = performance.now();
  assert.equal(await valkey.xread("BLOCK", 500, "STREAMS", "log", "0"), null);
  assert.ok(performance.now() - start >= 490);
  await assert.rejects(valkey.blpop("jobs", -1), /timeout is negative/);

  await using lasting = valkey.duplicate({
    credentials: async () => ({ ...await credentials(), expiresAt: Date.now() + 3_600_000 }),
  });
  const lastingId = await lasting.client("ID");
  const popped = lasting.blmpop(0, 1, "jobs", "LEFT");
  await until(() => server.client.client("UNBLOCK", lastingId));
  assert.equal(await popped, null);
  assert.equal(await valkey.client("ID"), id);
});

Deno.test("a renewal that fails is reported and tried again, on the old login", async () => {
  await using server = await startValkey({ password: "admin" });
  const tokens = await tokenService([server.client], 100);
  let credentials = tokens.credentials;
  await using valkey = new Valkey({ port: server.port, credentials: () => credentials() });
  await valkey.subscribe("news");
  const before = await tokens.connections();
  for (
    const [broken, words] of [
      [() => Promise.reject(new TypeError(SECRET)), /credentials function failed with TypeError/],
      [() => Promise.resolve({ password: SECRET }), /WRONGPASS|refused the credentials/],
    ] as const
  ) {
    credentials = broken;
    const error = await next(valkey, "error") as Error;
    assert.match(error.message, /^Cannot log in again to localhost:\d+: /);
    assert.match(error.message, words);
    assertNoSecret(error);
    assert.equal(await server.client.publish("news", "hello"), 1);
    credentials = tokens.credentials;
    await tokens.rotate();
  }
  assert.deepEqual(await tokens.connections(), before);
});

Deno.test("a login that is refused among other commands shifts no reply", async () => {
  await using server = await startValkey({ password: "right" });
  let password = "right";
  const credentials = () => ({ password, expiresAt: Date.now() + 50 });
  await using valkey = new Valkey({ port: server.port, credentials });
  await using monitor = await valkey.monitor();
  const refusals = [0, 0];
  [valkey, monitor].forEach((client, index) => client.on("error", () => refusals[index]++));
  password = "wrong";
  await Promise.all(Array.from({ length: 20 }, async (_, caller) => {
    for (let call = 0; Math.min(...refusals) < 3; call++) {
      assert.equal(await valkey.echo(`${caller} ${call}`), `${caller} ${call}`);
    }
  }));
  const replies = await valkey.pipeline().echo("a").auth("wrong").echo("b").exec();
  assert.deepEqual(replies!.map(([error, reply]) => error?.name ?? reply), [
    "a",
    "ReplyError",
    "b",
  ]);
});

Deno.test("a failure of credentials is a ConnectionError that holds no secret", async () => {
  await using server = await startValkey({ password: "admin" });
  const cases: [() => unknown, RegExp][] = [
    [() => Promise.reject(new Error(`no ${SECRET}`, { cause: SECRET })), /function failed\./],
    [() => assert.fail(SECRET), /function failed with AssertionError/],
    [() => Promise.reject(SECRET), /function failed\./],
    [() => SECRET, /must give \{ username\?, password/],
    [() => undefined, /must give/],
    [() => ({ token: SECRET }), /must give/],
    [() => ({ password: SECRET, expiresAt: Date.now() / 1000 }), /milliseconds since 1970/],
    [() => ({ password: SECRET, expiresAt: "soon" }), /expiresAt as a Date/],
    [() => ({ password: SECRET }), /WRONGPASS/],
    [() => new Promise(() => {}), /no answer in 500 ms/],
  ];
  for (const [credentials, words] of cases) {
    await using valkey = new Valkey(server.url, {
      credentials: credentials as never,
      connectTimeout: 500,
    });
    const error = await failure(valkey.incr("n"));
    assert.match(error.message, words);
    assert.equal(error.outcomeUnknown, false);
    assertNoSecret(error);
  }
  assert.equal(await server.client.dbsize(), 0);

  // Closing does not wait for an answer.
  await using valkey = new Valkey(server.url, { credentials: () => new Promise(() => {}) });
  await next(valkey, "connect");
});

Deno.test("iterators, subscribers and watches report a login that is refused", async () => {
  await using server = await startValkey({ password: "old" });
  const admin = server.client;
  await using valkey = new Valkey(server.url);
  const reported: Error[] = [];
  await using kv = await openKv(valkey, { onError: (error) => reported.push(error as Error) });
  await using news = valkey.messages("news");
  await using subscriber = valkey.duplicate();
  const watch = kv.watch([["k"]]).getReader();
  const entry = failure(valkey.readStream("log", { after: "0" }).next());
  await Promise.all([news.ready, subscriber.subscribe("plain"), watch.read()]);
  await blockedClients(admin, 1);

  const told = Promise.withResolvers<void>();
  subscriber.on("error", (error) => /WRONGPASS/.test(error.message) && told.resolve());
  await admin.config("SET", "requirepass", "new");
  await admin.client("KILL", "USER", "default");
  const refused = { name: "ConnectionError", message: /WRONGPASS/ };
  await assert.rejects(news.next(), refused);
  assert.match((await entry).message, /WRONGPASS/);
  await told.promise;
  const changed = watch.read();
  await until(() => reported.some(({ message }) => /WRONGPASS/.test(message)));

  // What has not ended recovers.
  await admin.config("SET", "requirepass", "old");
  await until(async () => await admin.publish("plain", "hello") === 1);
  await until(() => valkey.status === "ready");
  await kv.set(["k"], 1);
  assert.equal((await changed).value![0].value, 1);
  await watch.cancel();
});

Deno.test("a Deno.Kv that waits for a replica commits through rotations", async () => {
  const config = ["masterauth admin", "repl-diskless-sync-delay 0"];
  await using primary = await startValkey({ password: "admin", config });
  const follow = `replicaof 127.0.0.1 ${primary.port}`;
  await using replica = await startValkey({ password: "admin", config: [...config, follow] });
  await until(async () => (await primary.client.info("replication")).includes("state=online"));
  const tokens = await tokenService([primary.client, replica.client], 150);
  await using valkey = new Valkey({ port: primary.port, credentials: tokens.credentials });
  await using kv = await openKv(valkey);
  let commits = 0n;
  let isRunning = true;
  const writers = Promise.all([1, 2, 3].map(async () => {
    for (; isRunning; commits++) assert.ok((await kv.atomic().sum(["n"], 1n).commit()).ok);
  }));
  await until(async () => (await primary.client.info("commandstats")).includes("cmdstat_wait:"));
  for (let round = 0; round < 3; round++) await tokens.rotate();
  isRunning = false;
  await writers;
  assert.deepEqual((await kv.get(["n"])).value, new Deno.KvU64(commits));
});

Deno.test("on a cluster", async (t) => {
  await using servers = await startValkeyCluster({ password: "admin" });
  await using own = new AsyncDisposableStack();
  const admins = servers.nodes.map((node) => own.use(new Valkey({ ...node, password: "admin" })));
  const publish = (channel: string) => admins[0].publish(channel, "hello");

  await t.step("every connection asks for credentials, and logs in again", async () => {
    const tokens = await tokenService(admins, 150);
    const credentials = async () => {
      // Slower than the slots may be.
      if (tokens.asked === 0) await new Promise((resolve) => setTimeout(resolve, 1100));
      return await tokens.credentials();
    };
    await using cluster = new Valkey.Cluster(servers.nodes, { credentials });
    await using news = cluster.messages("news");
    await Promise.all([news.ready, cluster.ssubscribe("a"), cluster.ssubscribe("b")]);
    for (const round of [1, 2]) {
      const counts = await Promise.all(["a", "b", "c"].map((key) => cluster.incr(key)));
      assert.deepEqual(counts, [round, round, round]);
      await tokens.rotate();
      await publish("news");
      assert.equal((await news.next()).value?.message, "hello");
      assert.deepEqual([await cluster.spublish("a", "x"), await cluster.spublish("b", "x")], [
        1,
        1,
      ]);
    }
    assert.equal(cluster.status, "ready");
  });

  for (const type of ["pubsub", "all"]) {
    await t.step(`subscribers report a refused login, after ${type} are dropped`, async () => {
      const setPassword = (password: string) =>
        Promise.all(
          admins.map((admin) =>
            admin.acl("SETUSER", "app", "on", "resetpass", `>${password}`, "~*", "&*", "+@all")
          ),
        );
      await setPassword("old");
      const redisOptions = { username: "app", password: "old" };
      await using cluster = new Valkey.Cluster(servers.nodes, { redisOptions });
      await using sharded = cluster.duplicate();
      const told = new Set<unknown>();
      for (const client of [cluster, sharded]) {
        client.on("error", ({ message }) => /WRONGPASS/.test(message) && told.add(client));
      }
      await using news = cluster.messages("news");
      await Promise.all([news.ready, cluster.subscribe("plain"), sharded.ssubscribe("a")]);
      await setPassword("new");
      const filter = type === "all" ? [] : ["TYPE", type];
      await Promise.all(admins.map((one) => one.call("client", "KILL", "USER", "app", ...filter)));
      await assert.rejects(news.next(), { name: "ConnectionError", message: /WRONGPASS/ });
      await until(() => told.size === 2);

      await setPassword("old");
      let heard = false;
      cluster.on("message", () => heard = true);
      await until(async () => (await publish("plain"), heard));
      await until(async () => await cluster.spublish("a", "x") === 1);
    });
  }
});
