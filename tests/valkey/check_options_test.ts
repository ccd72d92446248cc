import assert from "node:assert/strict";
import { startValkeyServer } from "../../fixtures/valkey/server.ts";
import { startValkey } from "../../fixtures/valkey/start_valkey.ts";
import { Valkey } from "../../valkey/mod.ts";
import { makeCertificate } from "../support/certificate.ts";
import { failure, IMPATIENT } from "../support/valkey.ts";

const SECRET = "s3cr3t";

Deno.test("an option that would change the login or the protocol says what to use", () => {
  const cases: [object, RegExp][] = [
    [{ password: () => Promise.resolve(SECRET) }, /password must be a string.*use credentials/],
    [{ password: Promise.resolve(SECRET) }, /password must be a string/],
    [{ username: () => "ada" }, /username must be a string/],
    [{ sentinelPassword: () => SECRET }, /sentinelPassword must be a string/],
    [{ credentials: { password: SECRET } }, /credentials must be a function/],
    [{ credentialsProvider: { type: "async-credentials-provider" } }, /Use credentials/],
    [{ protocol: 3 }, /RESP2/],
    [{ protocol: "resp3" }, /RESP2/],
    [{ RESP: 3 }, /RESP2/],
    [{ user: "ada" }, /Use username/],
    [{ auth_pass: SECRET }, /Use password/],
    [{ url: `redis://:${SECRET}@127.0.0.1` }, /first argument/],
    [{ ssl: true }, /valkeys:\/\//],
    [{ useTLS: true }, /valkeys:\/\//],
    [{ socket: { tls: true } }, /valkeys:\/\//],
  ];
  const lazy = { lazyConnect: true };
  for (const [options, words] of cases) {
    for (
      const make of [
        () => new Valkey({ ...options, ...lazy }),
        () => new Valkey(lazy).duplicate(options),
        () => new Valkey.Cluster([1], { redisOptions: options, ...lazy }),
        () => new Valkey.Cluster([1], { ...options, ...lazy }),
        () => new Valkey.Cluster([{ port: 1, ...options }], lazy),
      ]
    ) {
      assert.throws(make, (error: Error) => {
        assert.ok(error instanceof TypeError && !error.message.includes(SECRET));
        return words.test(error.message) || /in redisOptions/.test(error.message);
      });
    }
  }
  for (const query of ["protocol=3", "ssl=true"]) {
    assert.throws(() => new Valkey(`valkey://127.0.0.1?${query}`, lazy), TypeError);
  }
  const misplaced = { password: SECRET, ...lazy };
  assert.throws(() => new Valkey.Cluster([1], misplaced), /password in redisOptions/);
});

Deno.test("options that change nothing are let through", async () => {
  await using server = await startValkey({ password: SECRET });
  const options = { protocol: 2, ssl: false, url: server.url, user: undefined, clientInfoTag: "x" };
  await using valkey = new Valkey(server.url, options as object);
  assert.equal(await valkey.ping(), "PONG");
});

Deno.test("sentinels and servers that need TLS get a hint", async () => {
  const tls = makeCertificate();
  await using server = await startValkeyServer({ tls });
  const config = [`sentinel monitor main 127.0.0.1 ${server.port} 1`];
  await using sentinel = await startValkeyServer({ mode: "sentinel", tls, config });
  const through = { name: "main", sentinels: [{ host: "127.0.0.1", port: sentinel.port }] };
  const trust = { ca: tls.cert };

  // It would wait for ever, if this were taken for an outage.
  await using plain = new Valkey({ ...through, tls: trust, maxRetriesPerRequest: null });
  assert.match((await failure(plain.ping())).message, /set sentinelTLS/);
  await using half = new Valkey({ ...through, tls: trust, sentinelTLS: trust, ...IMPATIENT });
  assert.match((await failure(half.ping())).message, /enableTLSForSentinelMode: true/);
  await using direct = new Valkey(server.port, "127.0.0.1", IMPATIENT);
  assert.match((await failure(direct.ping())).message, /valkeys:\/\//);
  await using whole = half.duplicate({ enableTLSForSentinelMode: true });
  assert.equal(await whole.ping(), "PONG");
});

Deno.test("sentinels that refuse the login are reported at once", async () => {
  await using server = await startValkeyServer();
  const config = [`sentinel monitor main 127.0.0.1 ${server.port} 1`];
  await using sentinel = await startValkeyServer({ mode: "sentinel", password: SECRET, config });
  for (const sentinelPassword of ["wrong", undefined]) {
    await using valkey = new Valkey({
      name: "main",
      sentinels: [{ host: "127.0.0.1", port: sentinel.port }],
      sentinelPassword,
      maxRetriesPerRequest: null,
    });
    assert.match((await failure(valkey.ping())).message, /WRONGPASS|NOAUTH/);
  }
});
