// The server of these tests may lack the commands, so they check what is sent to it.
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { startValkey } from "../../../fixtures/valkey/start_valkey.ts";
import { keyIndexes, REQUIRED_ARGUMENTS } from "../../../valkey/commands/command_table.ts";
import { Valkey } from "../../../valkey/mod.ts";
import { drop, pass } from "../../support/fault_proxy.ts";
import { failure, startProxied } from "../../support/valkey.ts";

/** Keys start with "k". */
const READS = [
  ...["httl", "hpttl", "hexpiretime", "hpexpiretime"].map((name) => `${name} k FIELDS 2 a b`),
  "clusterscan 0 MATCH a*",
  "commandlog GET 1 slow",
];
const WRITES = [
  ...["hexpire", "hpexpire", "hexpireat", "hpexpireat"].map((name) => `${name} k 9 NX FIELDS 1 a`),
  "hpersist k FIELDS 1 a",
  "hgetdel k FIELDS 1 a",
  "hgetex k EX 9 FIELDS 1 a",
  "hsetex k FNX EX 9 FIELDS 1 a v",
  "delifeq k v",
  "msetex 2 k1 a k2 b NX EX 9",
  "commandlog RESET slow",
];

const wordsOf = (sent: string) => sent.split("\r\n").filter((line) => /^[^*$]/.test(line));

Deno.test("newer commands have methods, and their keys get the keyPrefix", async () => {
  await using setup = await startProxied({ keyPrefix: "p:" });
  const { valkey, proxy } = setup;
  let sent = "";
  proxy.requests = (chunk, link) => (sent += chunk, pass(chunk, link));
  for (
    const line of [...READS, ...WRITES, "xinfo STREAM k", "xgroup DESTROY k g", "object FREQ k"]
  ) {
    const [name, ...args] = line.split(" ");
    for (
      const send of [
        () => Reflect.get(valkey, name).call(valkey, ...args),
        () => Reflect.get(valkey, `${name}Buffer`).call(valkey, args.map((w) => Buffer.from(w))),
        () => valkey.call(name.toUpperCase(), ...args),
        () => valkey.pipeline([[name, ...args]]).exec(),
      ]
    ) {
      sent = "";
      await send().catch((error: Error) => assert.equal(error.name, "ReplyError"));
      assert.equal(wordsOf(sent).join(" "), line.replaceAll(" k", " p:k"));
    }
  }
});

Deno.test("a newer read is sent again after a lost reply, and a write is not", async () => {
  await using setup = await startProxied({ retryStrategy: () => 0 });
  const { valkey, proxy } = setup;
  for (const line of [...READS, ...WRITES]) {
    const [name, ...args] = line.split(" ");
    await valkey.ping();
    let times = 0;
    proxy.requests = (chunk, link) =>
      chunk.includes(name) && times++ === 0 ? drop(chunk, link) : pass(chunk, link);
    const outcome = await valkey.call(name, ...args).then(
      () => false,
      (error) => error.outcomeUnknown === true,
    );
    const isWrite = WRITES.includes(line);
    assert.deepEqual([times, outcome], [isWrite ? 1 : 2, isWrite], line);
  }
});

Deno.test("newer commands are typed, checked and routed", async () => {
  await using setup = await startProxied();
  const { valkey, proxy } = setup;
  proxy.replies = (_chunk, link) => link.forward("*2\r\n:1\r\n:-2\r\n");
  const codes: number[] = await valkey.hexpire("k", 60, "GT", "FIELDS", 2, "a", "b");
  assert.deepEqual(codes, [1, -2]);
  proxy.replies = (_chunk, link) => link.forward("*2\r\n$1\r\nv\r\n$-1\r\n");
  const texts: (string | null)[] = await valkey.hgetex("k", "PERSIST", "FIELDS", 2, "a", "b");
  const bytes: (Buffer | null)[] = await valkey.hgetdelBuffer("k", "FIELDS", 2, ["a", "b"]);
  assert.deepEqual([texts, bytes], [["v", null], [Buffer.from("v"), null]]);
  // @ts-expect-error: FIELDS is missing.
  await valkey.httl("k", 1, "a");
  const chain = valkey.multi().hset("k", "a", 1).hexpire("k", 9, "FIELDS", 1, "a").hlen("k");
  assert.equal(chain.length, 4);

  assert.match(
    (await failure(valkey.hsetex("k", "FIELDS", 1, "a", ["v"]))).message,
    /5 is an array/,
  );
  assert.match((await failure(valkey.msetex(1, "k", ["v", "NX"]))).message, /3 is an array/);

  const slots: unknown[] = [];
  const cluster = new Valkey.Cluster([], { lazyConnect: true });
  cluster.sendCommand = (command) => slots.push(command.getSlot());
  cluster.get("key");
  cluster.httl("key", "FIELDS", 1, "a");
  cluster.msetex(1, "key", "v");
  assert.deepEqual(slots, [12539, 12539, 12539]);
});

Deno.test("the command table agrees with the server's own definitions", async () => {
  await using server = await startValkey();
  const infos = await server.client.command("INFO", ...REQUIRED_ARGUMENTS.keys()) as unknown[][];
  for (const [name, arity] of infos.filter(Boolean) as [string, number][]) {
    assert.equal(REQUIRED_ARGUMENTS.get(name), Math.abs(arity) - 1, name);
  }
  for (
    const line of ["memory USAGE k", "object ENCODING k", "xinfo GROUPS k", "xgroup SETID k g 0"]
  ) {
    const [name, ...args] = line.split(" ");
    const keys = await server.client.call("command", "GETKEYS", name, ...args);
    assert.deepEqual(keyIndexes(name, args).map((index) => args[index]), keys);
  }
  assert.deepEqual([keyIndexes("memory", ["STATS"]), keyIndexes("xinfo", ["HELP"])], [[], []]);
});
