// Reaching servers of every make, giving up on silent ones, and stopping on a signal.
import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import {
  startRemoteKv,
  startUpstash,
  startValkey,
  startValkeyCluster,
} from "@scope/kvkit/fixtures";
import { makeCertificate } from "../support/certificate.ts";
import { pass, startFaultProxy } from "../support/fault_proxy.ts";
import { numbered } from "../support/kv.ts";
import { finished, spawnDeno, tempDir } from "../support/run_deno.ts";
import { app, CLI_ARGS, filesIn, kvkit, linesOf } from "./kvkit.ts";
import { openSqlite } from "../support/sqlite.ts";

const KEYS = ["a", "b", "c", "d"].map((key): [string, number] => [key, 1]);

for (const signal of ["SIGINT", "SIGTERM"] as const) {
  Deno.test(`${signal} stops a copy and says what was applied`, async () => {
    await using at = await app(numbered(5000));
    await using remote = await startRemoteKv([[["other"], 1]]);
    const flags = ["--overwrite", "--concurrency", "1"];
    const child = spawnDeno([...CLI_ARGS, "copy", "app.db", remote.url, ...flags], at);
    const before = remote.requests.write;
    remote.fault = ({ kind, number }) =>
      kind === "write" && number === before + 3 ? (child.kill(signal), "hang") : undefined;
    const { code, stderr } = await finished(child);
    // Each commit to a remote leaves room for its receipt.
    assert.deepEqual([code, stderr], [1, "kvkit: Interrupted (1998 applied, 999 unknown)\n"]);
  });
}

Deno.test("SIGTERM leaves no partial file", async () => {
  await using folder = await tempDir();
  await using remote = await startRemoteKv(numbered(500));
  const child = spawnDeno([...CLI_ARGS, "export", remote.url, "-o", "backup"], {
    cwd: folder.path,
  });
  let meanwhile: string[] = [];
  remote.fault = ({ kind, number }) => {
    if (kind !== "read" || number !== 2) return;
    meanwhile = filesIn(folder.path);
    child.kill("SIGTERM");
    return "hang";
  };
  assert.equal((await finished(child)).code, 1);
  assert.match(meanwhile.join(), /\.partial$/);
  assert.deepEqual(filesIn(folder.path), []);
});

Deno.test("SIGTERM leaves no draft of a key", async () => {
  await using from = await startValkey();
  await using to = await startUpstash();
  await from.client.rpush("list", ...Array(40).fill("x".repeat(200_000)));
  const child = spawnDeno([...CLI_ARGS, "copy", from.url, to.url.replace("http", "upstash")], {
    env: { UPSTASH_REDIS_REST_TOKEN: to.token },
  });
  let parts = 0;
  to.fault = async ({ commands }) => {
    const isPart = commands.flat().some(({ length }) => length === 200_000);
    if (!isPart || ++parts < 2) return;
    if (parts === 2) child.kill("SIGTERM");
    // The copy must not finish before the signal has arrived.
    await delay(100);
  };
  assert.match((await finished(child)).stderr, /Interrupted/);
  assert.equal(await to.client.dbsize(), 0);
});

Deno.test("--timeout holds on a locked file", async () => {
  for (const lock of ["", "PRAGMA locking_mode = EXCLUSIVE;"]) {
    await using folder = await tempDir();
    (await Deno.openKv(`${folder.path}/app.db`)).close();
    const holder = openSqlite(`${folder.path}/app.db`);
    holder.exec(`${lock} BEGIN EXCLUSIVE`);
    const { code, stderr } = await kvkit(["set", "app.db", "a", "1", "--timeout", "1"], {
      cwd: folder.path,
    });
    holder.close();
    assert.equal(code, 1);
    assert.match(stderr, /(locked|not answered).* 1 s/);
  }
});

Deno.test("--timeout holds on a silent Valkey and a silent Upstash", async () => {
  await using valkey = await startValkey();
  await using proxy = await startFaultProxy(valkey.port);
  await using upstash = await startUpstash({ fault: () => "hang" as const });
  proxy.requests = (chunk, link) => /dbsize|eval/i.test(`${chunk}`) || pass(chunk, link);
  const env = { UPSTASH_REDIS_REST_TOKEN: upstash.token };
  const servers = [`valkey://127.0.0.1:${proxy.port}`, upstash.url.replace("http", "upstash")];
  await Promise.all(
    servers.flatMap((url) => [url, `kv+${url}`]).map(async (store) => {
      const { code, stderr } = await kvkit(["count", store, "--timeout", "1"], { env });
      assert.equal(code, 1);
      assert.match(stderr, /\b(1 s|1000 ms)/);
    }),
  );
});

Deno.test("a --timeout above the clients' own 10 s lets a slow server answer", async () => {
  await using valkey = await startValkey();
  await using upstash = await startUpstash({ delay: 11_000 });
  await valkey.client.call("client", "pause", "12000");
  const env = { UPSTASH_REDIS_REST_TOKEN: upstash.token };
  const counts = [valkey.url, upstash.url.replace("http", "upstash")]
    .map((store) => linesOf(["count", store, "--timeout", "120"], { env }));
  assert.deepEqual(await Promise.all(counts), [["0"], ["0"]]);
});

Deno.test("a server and a cluster without HELLO are opened as what they are", async () => {
  const config = ['rename-command HELLO ""'];
  await using valkey = await startValkey({ config });
  await using cluster = await startValkeyCluster({ config });
  for (const [{ client }, { url }] of [[valkey, valkey], [cluster, cluster.servers[0]]] as const) {
    await client.multiSet(KEYS);
    assert.deepEqual(await linesOf(["count", url]), ["4"]);
  }
});

Deno.test("a TLS cluster is opened although its certificate names only a host", async () => {
  await using folder = await tempDir();
  // The fixture forms its cluster by address, so the certificate is swapped afterwards.
  await using cluster = await startValkeyCluster({ tls: makeCertificate() });
  await cluster.client.multiSet(KEYS);
  const { cert, key } = makeCertificate("DNS:localhost");
  const [certFile, keyFile] = [`${folder.path}/cert.pem`, `${folder.path}/key.pem`];
  await Promise.all([Deno.writeTextFile(certFile, cert), Deno.writeTextFile(keyFile, key)]);
  const files = ["tls-cert-file", certFile, "tls-ca-cert-file", certFile, "tls-key-file", keyFile];
  for (const node of cluster.client.nodes()) await node.call("config", "set", ...files);
  const env = { NODE_EXTRA_CA_CERTS: certFile, DENO_CERT: certFile };
  const { url } = cluster.servers[0];
  assert.deepEqual(await linesOf(["count", url.replace("127.0.0.1", "localhost")], { env }), ["4"]);
  assert.match((await kvkit(["count", url], { env })).stderr, /certificate|altnames/);
});

Deno.test("copy says when the source has keys in other databases", async () => {
  await using valkey = await startValkey();
  await valkey.client.multiSet(KEYS);
  assert.equal((await kvkit(["copy", valkey.url, `${valkey.url}/3`])).stderr, "4 copied.\n");
  const { stderr } = await kvkit(["copy", `${valkey.url}/3`, `${valkey.url}/5`]);
  assert.match(
    stderr,
    /^The source has keys in other databases.*: 4 keys in database 0\. .*\n4 copied/,
  );
});
