import assert from "node:assert/strict";
import { UpstashRedis } from "@scope/kvkit";
import { count, countAll, multiSet, openKv, updateEach, wipe } from "@scope/kvkit/kv";
import { listed, numbered } from "../../../support/kv.ts";
import { runProgram } from "../../../support/run_deno.ts";
import { until } from "../../../support/valkey.ts";
import { onEveryClient } from "./clients.ts";
import { startValkey } from "@scope/kvkit/fixtures";

const stem = (name: string) => `kvkit:{${name}}:`;

onEveryClient({
  async "lies on the server as format 1 says"({ open, call }) {
    await using kv = await open("pinned");
    const { versionstamp } = await kv.atomic()
      .set(["user", 1], { name: "Adé" }).set(["bytes"], new Uint8Array([0, 255]), { expireIn: 9e6 })
      .sum(["hits"], 255n).enqueue("job", { delay: 9e6, keysIfUndelivered: [["lost"]] })
      .commit() as Deno.KvCommitResult;
    const at = (part: string) => stem("pinned") + part;
    const [bytes, hits, user] = ["\x02bytes\0", "\x02hits\0", "\x02user\0!\xbf\xf0\0\0\0\0\0\0"];
    assert.equal(await call("HGET", at("meta"), "format"), "1");
    assert.deepEqual(await call("ZRANGE", at("index"), "0", "-1"), [bytes, hits, user, "Ā"]);
    const expiresAt = await call("ZSCORE", at("expiry"), bytes);
    assert.deepEqual([
      await call("HGET", at("values:4"), bytes),
      await call("HGET", at("values:14"), hits),
      await call("HGET", at("values:26"), user),
    ], [
      `${versionstamp}${expiresAt}:3\0\xff`,
      `${versionstamp}:200000000000000ff`,
      `${versionstamp}:1\xff\x0fo"\x04name"\x03Ad\xe9{\x01`,
    ]);
    assert.deepEqual(await call("ZRANGE", at("queue"), "0", "-1"), [`${versionstamp}0003`, "Ā"]);
    assert.equal(
      await call("HGET", at("messages"), `${versionstamp}0003`),
      '[[100,1000,5000,30000,60000],["\\u0002lost\\u0000"]]\n\xff\x0f"\x03job',
    );
    await call("HSET", at("meta"), "format", "2");
    await assert.rejects(open("pinned"), { code: "NEWER_FORMAT", message: /format 2.*Upgrade/ });
    await assert.rejects(kv.set(["a"], 1), { code: "NEWER_FORMAT" });
  },

  async "keeps named databases apart, and leaves other keys alone"({ open, call }) {
    await call("SET", "kvkit:other", "kept");
    const names = ["a", "a}", "{a}", "a}:meta", "é *]]", "%7D"];
    for (const name of names) {
      await using kv = await open(name);
      await kv.set([name], name);
    }
    for (const name of names) {
      await using kv = await open(name);
      assert.deepEqual(await listed(kv), [[[name], name]]);
      await wipe({ kv });
    }
    assert.equal(await call("GET", "kvkit:other"), "kept");
    await assert.rejects(open(""), TypeError);
  },

  async "spreads values over its hashes, stamped keys too"({ open, call }) {
    await using kv = await open("spread");
    const results = await Promise.all(
      numbered(1600).map(([, value]) => kv.set(["log", kv.commitVersionstamp()], value)),
    );
    await multiSet(numbered(1600).map(([[, id]]) => [["user", id, "profile"], 1] as const), { kv });
    assert.deepEqual(
      await listed(kv, { prefix: ["log"] }),
      results.map(({ versionstamp }, i) => [["log", versionstamp], i]),
    );
    assert.equal((await kv.get(["log", results[7].versionstamp])).value, 7);
    for (let shard = 0; shard < 32; shard++) {
      const size = Number(await call("HLEN", `${stem("spread")}values:${shard}`));
      assert(size > 40 && size < 200, `${size} entries in one hash`);
    }
  },

  async "never shows an expired entry, and reclaims its space"({ open, call }) {
    await using kv = await open("expiry");
    await multiSet(numbered(2600), { kv, expireIn: 600_000 });
    await kv.atomic().set(["z"], "kept", { expireIn: 1 }).set(["z"], "kept").commit();
    await kv.set(["u"], new Deno.KvU64(5n), { expireIn: 0 });
    assert.equal((await kv.get(["u"])).versionstamp, null);
    assert(
      (await kv.atomic().check({ key: ["u"], versionstamp: null }).sum(["u"], 1n).commit()).ok,
    );
    await multiSet(numbered(2600), { kv, expireIn: 0 });
    assert.deepEqual(await listed(kv), [[["u"], new Deno.KvU64(1n)], [["z"], "kept"]]);
    assert.deepEqual([await countAll({ kv }), await count({ prefix: ["n"] }, { kv })], [2, 0]);
    await using later = await open("expiry");
    await later.delete(["none"]);
    await until(async () => await call("ZCARD", `${stem("expiry")}index`) === 3);
    assert.equal(await call("ZCARD", `${stem("expiry")}expiry`), 1);
    let records = 0;
    for (let shard = 0; shard < 32; shard++) {
      records += Number(await call("HLEN", `${stem("expiry")}values:${shard}`)) - 1;
    }
    assert.equal(records, 2);
  },

  async "applies nothing of a commit whose sum meets another type, and all of the others"(
    { open },
  ) {
    await using kv = await open();
    await kv.set(["text"], "a");
    const [bad, good] = await Promise.allSettled([
      kv.atomic().set(["a"], 1).enqueue("job").sum(["text"], 1n).commit(),
      kv.atomic().check({ key: ["a"], versionstamp: null }).set(["b"], 2).commit(),
    ]);
    assert(bad.status === "rejected" && bad.reason instanceof TypeError);
    assert(good.status === "fulfilled" && good.value.ok);
    assert.deepEqual(await listed(kv), [[["b"], 2], [["text"], "a"]]);
  },

  async "lets one of many checked commits win, and adds up every sum"({ open }) {
    await using a = await open("race");
    await using b = await open("race");
    const stores = Array.from({ length: 40 }, (_, i) => i % 2 ? a : b);
    const results = await Promise.all(stores.flatMap((kv) => [
      kv.atomic().check({ key: ["lock"], versionstamp: null }).set(["lock"], 1).commit(),
      kv.atomic().sum(["u64"], 2n ** 31n).commit(),
      kv.atomic().mutate({ type: "sum", key: ["plain"], value: 0.5 as never }).commit(),
    ]));
    assert.equal(results.filter(({ ok }) => ok).length, 81);
    assert.deepEqual(await listed(a), [[["lock"], 1], [["plain"], 20], [
      ["u64"],
      new Deno.KvU64(40n << 31n),
    ]]);
  },

  async "keeps the order of one tick's calls on a key"({ open }) {
    await using kv = await open();
    const get = () => kv.get(["k"]).then(({ value }) => value);
    const list = () => kv.list({ prefix: [] }).next().then(({ value }) => value?.value);
    const set = (value: number) => kv.set(["k"], value).then(() => "set");
    assert.deepEqual(
      await Promise.all([get(), set(1), get(), set(2), list(), set(3), kv.delete(["k"]), get()]),
      [null, "set", 1, "set", 2, "set", undefined, null],
    );
    assert.deepEqual(await Promise.all([set(4), get(), set(5)]), ["set", 4, "set"]);
  },

  async "reads and writes more than one of Upstash's messages holds"({ open }) {
    await using kv = await open();
    const entries = numbered(
      130,
      "big",
      (i) => new Uint8Array(65_000).fill(i % 2 ? 0 : 200 + i % 50),
    );
    await Promise.all(entries.map(([key, value]) => kv.set(key, value)));
    assert.deepEqual(await listed(kv), entries);
    const found = await Promise.all(entries.map(([key]) => kv.get(key)));
    assert.deepEqual(found.map(({ key, value }) => [key, value]), entries);
  },

  async "refuses a value that would not come back as it was"({ open }) {
    await using kv = await open();
    const key = await crypto.subtle.generateKey({ name: "AES-GCM", length: 128 }, true, [
      "encrypt",
    ]);
    const unfaithful = [
      key,
      new URL("https://example.com"),
      new File(["a"], "a"),
      new Headers(),
      new DOMException("a", "AbortError"),
    ];
    for (const inner of unfaithful) {
      for (const value of [inner, { a: [new Map([[1, new Error("", { cause: inner })]])] }]) {
        await assert.rejects(kv.set(["a"], value), {
          name: "TypeError",
          message: /cannot be stored/,
        });
        await assert.rejects(kv.enqueue(value), TypeError);
      }
    }
    await assert.rejects(kv.set(["a"], new Blob([])), /setBlob/);
    assert.deepEqual(await listed(kv), []);
  },

  async "reports any missing part as damage, and never as missing entries"({ open, call, client }) {
    for (const part of ["meta", "index", "expiry", "queue", "messages", "values:0", "values:31"]) {
      await using kv = await open(`no-${part.replace(":", "")}`);
      await multiSet(numbered(200), { kv });
      await call("DEL", stem(`no-${part.replace(":", "")}`) + part);
      const damaged = { name: "KvStoreError", code: "DAMAGED", message: /1 of its 37 keys/ };
      await assert.rejects(listed(kv), damaged);
      await assert.rejects(Promise.all(numbered(200).map(([key]) => kv.set(key, 1))), damaged);
      await assert.rejects(async () => {
        await using again = await open(`no-${part.replace(":", "")}`);
        // There, opening looks at one key alone.
        if (client instanceof UpstashRedis) await listed(again);
      }, damaged);
      const gets = await Promise.allSettled(numbered(200).map(([key]) => kv.get(key)));
      gets.forEach((get, i) => assert(get.status === "rejected" || get.value.value === i));
    }
  },

  async "outlives a flushed script cache"({ open, client, call }) {
    await using kv = await open();
    for (let round = 0; round < 3; round++) {
      const nodes = (client as { nodes?(): { call: typeof call }[] }).nodes?.() ?? [{ call }];
      for (const node of nodes) await node.call("SCRIPT", "FLUSH");
      await kv.atomic().sum(["n"], 1n).commit();
      assert.deepEqual((await kv.get(["n"])).value, new Deno.KvU64(BigInt(round + 1)));
    }
  },

  async "refuses from updateEach a value that it refuses from set"({ open }) {
    await using kv = await open();
    await kv.set(["a"], 1);
    for (const member of [new URL("http://localhost"), new Blob(["a"])]) {
      const result = await updateEach({ prefix: [] }, () => ({ value: { member } }), { kv });
      assert.deepEqual([result.failedKeys, await listed(kv)], [[["a"]], [[["a"], 1]]]);
    }
  },

  async "takes null for an option where Deno does"({ open }) {
    await using kv = await open();
    assert((await kv.enqueue(1, { delay: null, keysIfUndelivered: null } as never)).ok);
    const list = kv.list({ prefix: [] }, { batchSize: null } as never);
    assert(list instanceof Deno.KvListIterator);
    assert.deepEqual(await Array.fromAsync(list), []);
  },

  async "closes as Deno's store does, and leaves the client open"({ open, call }) {
    await using kv = await open();
    assert(kv instanceof Deno.Kv);
    const pending = kv.set(["a"], 1);
    kv.close();
    assert((await pending).ok);
    await assert.rejects(kv.get(["a"]), Deno.errors.BadResource);
    await assert.rejects(listed(kv), Deno.errors.BadResource);
    await assert.rejects(countAll({ kv }), /closed/);
    assert.throws(() => kv.close(), Deno.errors.BadResource);
    assert.equal(await call("PING"), "PONG");
  },
});

Deno.test("openKv refuses what it cannot open, and quotes no password", async () => {
  await assert.rejects(
    openKv("valkey://:secret@localhost"),
    ({ message }) => !/secret/.test(message),
  );
  await assert.rejects(openKv({} as never), TypeError);
  await assert.rejects(openKv(undefined, { name: "a" }), /takes no name/);
  await assert.rejects(openKv(":memory:", { nmae: "a" } as never), /Unknown option/);
});

Deno.test("it needs no --unstable-kv, and nothing keeps a program alive once it is closed", async () => {
  await using server = await startValkey();
  const from = (path: string) => JSON.stringify(import.meta.resolve(`../../../../${path}`));
  const config = JSON.parse(
    await Deno.readTextFile(new URL("../../../../deno.json", import.meta.url)),
  );
  const { code, stdout, stderr } = await runProgram(
    `import { countAll, multiSet, openKv, Valkey } from ${from("mod.ts")};
    const client = new Valkey(${server.port});
    const kv = await openKv(client);
    await multiSet([[["a", kv.commitVersionstamp()], 1]], { kv, expireIn: 9e6 });
    await kv.atomic().sum(["n"], 2n).enqueue("job").commit();
    const watched = (await kv.watch([["n"]]).getReader().read()).value[0].value.value;
    console.log(typeof Deno.openKv, watched, await countAll({ kv }));
    await kv.listenQueue(() => kv.close());
    await client.quit();`,
    [
      "-A",
      "--no-config",
      "--no-lock",
      `--import-map=data:application/json,${
        encodeURIComponent(JSON.stringify({ imports: config.imports }))
      }`,
    ],
  );
  assert.deepEqual([code, stdout], [0, "undefined 2n 2\n"], stderr);
});
