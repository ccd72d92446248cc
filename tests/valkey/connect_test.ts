import assert from "node:assert/strict";
import DefaultExport, { ConnectionError, Valkey } from "../../valkey/mod.ts";
import { startValkey } from "../../fixtures/valkey/start_valkey.ts";
import { makeCertificate } from "../support/certificate.ts";
import { onlyOnce, swallow } from "../support/fault_proxy.ts";
import { failure, IMPATIENT, next, startProxied } from "../support/valkey.ts";

const PASSWORD = "s3cr3t p@ss/word";
const ENCODED = encodeURIComponent(PASSWORD);

function assertNoPassword(value: unknown): void {
  const shown = Deno.inspect(value, { depth: 20, showHidden: true }) + JSON.stringify(value);
  assert.doesNotMatch(shown, /s3cr3t/);
}

Deno.test("the default address is localhost:6379", async () => {
  await using valkey = new Valkey({ lazyConnect: true });
  assert.deepEqual([valkey.options.host, valkey.options.port], ["localhost", 6379]);
  assert.equal(valkey.status, "wait");
  assert.equal(DefaultExport, Valkey);
});

Deno.test("connects by port, host, Unix socket and options", async () => {
  await using server = await startValkey({ unixSocket: true });
  await server.client.set("here", "yes");
  const { port, socketPath } = server;
  for (
    const connect of [
      () => new Valkey(port),
      () => new Valkey(port, "127.0.0.1"),
      () => new Valkey(port, "127.0.0.1", { enableReadyCheck: false }),
      () => new Valkey(port, { connectionName: "named" }),
      () => new Valkey(socketPath!),
      () => new Valkey({ port, host: "127.0.0.1" }),
      () => Valkey.createClient(port),
    ]
  ) {
    await using valkey = connect();
    assert.equal(await valkey.get("here"), "yes");
    assert.equal(await valkey.client("GETNAME"), valkey.options.connectionName);
  }
});

for (const scheme of ["valkey", "redis", "valkeys", "rediss"]) {
  Deno.test(`connects by a ${scheme}:// URL with user, password and database`, async () => {
    const tls = /^(valkeys|rediss)$/.test(scheme) ? makeCertificate() : undefined;
    await using server = await startValkey({ tls, password: "other" });
    await server.client.acl("SETUSER", "ada", "on", `>${ENCODED}`, "~*", "+@all");
    const url = `${scheme}://ada:${encodeURIComponent(ENCODED)}@127.0.0.1:${server.port}/4`;
    await using valkey = new Valkey(url, { tls: tls && { ca: tls.cert } });
    assert.match(String(await valkey.client("INFO")), / db=4 .* user=ada /);
  });
}

Deno.test("an untrusted certificate is refused, with the address and the cause", async () => {
  await using server = await startValkey({ tls: makeCertificate(), password: PASSWORD });
  for (const tls of [undefined, { ca: makeCertificate().cert }]) {
    await using valkey = new Valkey(server.url, { tls });
    const error = await failure(valkey.set("key", "value"));
    assert.match(error.message, new RegExp(`127.0.0.1:${server.port}: .*certificate`));
    assert.equal(error.outcomeUnknown, false);
    assertNoPassword(error);
  }
  assert.equal(await server.client.dbsize(), 0);
});

Deno.test("a dead port rejects commands and connect(), with the address and the cause", async () => {
  await using setup = await startProxied();
  await setup.goOffline();
  const expected = {
    name: "ConnectionError",
    outcomeUnknown: false,
    message: new RegExp(`^Cannot connect to 127.0.0.1:${setup.proxy.port}: .*ECONNREFUSED`),
  };
  await using valkey = new Valkey(setup.proxy.port, "127.0.0.1", {
    ...IMPATIENT,
    lazyConnect: true,
  });
  await assert.rejects(valkey.connect(), expected);
  await assert.rejects(valkey.incr("n"), expected);
  await assert.rejects(valkey.multi().incr("n").exec(), expected);
  await assert.rejects(valkey.monitor(), expected);
  assert.ok((await valkey.pipeline().get("n").exec())![0][0] instanceof ConnectionError);

  await using once = valkey.duplicate({ retryStrategy: () => null });
  await assert.rejects(once.get("n"), expected);
  await assert.rejects(once.get("n"), expected);
});

Deno.test("a wrong or missing password is named as the cause, and shown nowhere", async () => {
  await using server = await startValkey({ password: "right" });
  await using wrong = new Valkey(`valkey://:${ENCODED}@127.0.0.1:${server.port}`);
  const emitted = next(wrong, "error");
  const error = await failure(wrong.get("key"));
  assert.match(error.message, new RegExp(`127.0.0.1:${server.port}: WRONGPASS`));
  [error, await emitted, wrong, wrong.pipeline(), wrong.multi(), wrong.scanStream()]
    .forEach(assertNoPassword);
  assert.match(Deno.inspect(wrong), new RegExp(`^Valkey .*127.0.0.1:${server.port}`));

  await using missing = new Valkey(server.port);
  await assert.rejects(missing.get("key"), /NOAUTH/);
  assertNoPassword(await failure(server.client.auth(PASSWORD)));
  assertNoPassword(await failure(server.client.call("HELLO", 2, "AUTH", "default", PASSWORD)));
});

Deno.test("a server that echoes the password does not get it into the error", async () => {
  await using server = await startValkey({ config: ['rename-command auth ""'] });
  await using valkey = new Valkey(server.port, { password: PASSWORD });
  const error = await failure(valkey.ping());
  assert.match(error.message, /unknown command/);
  assertNoPassword(error);
});

Deno.test("a malformed URL is a TypeError that does not quote it", () => {
  for (
    const url of [`valkey://:${PASSWORD}@host`, "valkey://:s3cr3t%@host", "redis://:s3cr3t@h/x"]
  ) {
    assert.throws(() => new Valkey(url, { lazyConnect: true }), (error) => {
      assertNoPassword(error);
      return error instanceof TypeError;
    });
  }
});

Deno.test("a refused database fails the commands, and nothing lands in database 0", async () => {
  await using server = await startValkey();
  for (const enableReadyCheck of [true, false]) {
    await using valkey = new Valkey(`${server.url}/99`, { enableReadyCheck });
    const refused = /database 99 was refused: ERR DB index is out of range/;
    await Promise.all([
      assert.rejects(valkey.set("a", 1), refused),
      assert.rejects(valkey.multi().set("b", 1).exec(), refused),
      assert.rejects(valkey.publish("c", "d"), refused),
    ]);
  }
  assert.equal(await server.client.dbsize(), 0);
});

Deno.test("commands issued behind a failed select are not sent", async () => {
  await using setup = await startProxied({ db: 2 });
  const { valkey, admin } = setup;
  for (const database of [99, undefined as never]) {
    await Promise.all([
      assert.rejects(valkey.select(database)),
      assert.rejects(valkey.set("a", 1), /the select before it failed/),
    ]);
  }
  assert.doesNotMatch(await admin.info("keyspace"), /db\d/);
  setup.loseNextReply();
  assert.match(String(await valkey.client("INFO")), / db=2 /);
});

Deno.test("the selected database is kept across a reconnect", async () => {
  await using setup = await startProxied();
  const { valkey } = setup;
  const selections = [
    () => valkey.select(3),
    () => valkey.call("SELECT", 4),
    () => valkey.multi().select(5).exec(),
  ];
  for (const [index, select] of selections.entries()) {
    await select();
    setup.loseNextReply();
    assert.match(String(await valkey.client("INFO")), new RegExp(` db=${index + 3} `));
  }
});

Deno.test("a server that accepts and stays silent ends in an error", async () => {
  await using setup = await startProxied();
  setup.proxy.requests = swallow;
  for (const options of [{}, { enableReadyCheck: false }]) {
    await using valkey = setup.valkey.duplicate({ socketTimeout: 100, ...options });
    await assert.rejects(valkey.get("key"), {
      outcomeUnknown: false,
      message: new RegExp(`127.0.0.1:${setup.proxy.port}: Socket timeout: the server sent nothing`),
    });
  }
});

// On Deno 2.5, node:tls itself keeps the resource of a socket that is closed in mid-handshake.
const sanitizeResources = !Deno.version.deno.startsWith("2.5.");
Deno.test("a silent TLS handshake ends in an error", { sanitizeResources }, async () => {
  await using setup = await startProxied();
  setup.proxy.requests = swallow;
  await using valkey = setup.valkey.duplicate({ tls: {}, connectTimeout: 100 });
  await assert.rejects(valkey.get("key"), new RegExp(`:${setup.proxy.port}: connect ETIMEDOUT`));
});

Deno.test("a server that speaks another protocol is an error", async () => {
  await using setup = await startProxied();
  setup.proxy.replies = (_chunk, link) => link.forward("HTTP/1.1 400 Bad Request\r\n\r\n");
  await using valkey = setup.valkey.duplicate();
  await assert.rejects(valkey.get("key"), /Cannot connect to .*Protocol error/);
});

Deno.test("commands wait while the server loads its data", async () => {
  await using setup = await startProxied();
  setup.proxy.replies = onlyOnce((chunk, link) =>
    link.forward(String(chunk).replace("\nloading:0", "\nloading:1"))
  );
  await setup.admin.config("RESETSTAT");
  await using valkey = setup.valkey.duplicate();
  assert.match(await valkey.info("commandstats"), /cmdstat_info:calls=2,/);
});
