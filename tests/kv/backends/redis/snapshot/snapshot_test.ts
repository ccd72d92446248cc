// A snapshot of a database on a server is one state of it, or an error.
import assert from "node:assert/strict";
import { UpstashRedis, Valkey } from "@scope/kvkit";
import { startUpstash, startValkey } from "@scope/kvkit/fixtures";
import { exportEntries, multiSet, openKv, wipe } from "@scope/kvkit/kv";
import { encodeKey } from "../../../../../kv/database/codec/encode_key.ts";
import { onlyKey, type StoredEntry } from "../../../../../kv/database/codec/stored.ts";
import { rangeAfter } from "../../../../../kv/database/backend.ts";
import { toEntry } from "../../../../../kv/database/to_entry.ts";
import type { Snapshot } from "../../../../../kv/database/reader.ts";
import { backendOf } from "../../../../../kv/backends/backend_of.ts";
import { listed, numbered } from "../../../../support/kv.ts";
import { seeded } from "../../../../support/seeded.ts";
import { until } from "../../../../support/valkey.ts";
import { onEveryClient, open } from "../clients.ts";

const LOST = { name: "KvStoreError", code: "SNAPSHOT_LOST" };
const META = "kvkit:{default}:meta";
const take = (kv: Deno.Kv) => backendOf(kv).snapshot!();

async function contents(snapshot: Snapshot, limit = 1000, reverse = false, between = () => {}) {
  const entries = [];
  for (let range = { start: "", end: "\xff", limit, reverse };;) {
    const [page] = await snapshot.readBulk([range]);
    entries.push(...page.map((entry) => toEntry(entry as StoredEntry)));
    if (page.length < limit) break;
    range = rangeAfter(range, page.at(-1)!.key);
    await between();
  }
  await snapshot.verify();
  return (reverse ? entries.reverse() : entries).map(({ key, value }) => [key, value]);
}

onEveryClient({
  async "snapshots that overlap each keep their state beside random commits"({ open, call }) {
    await using kv = await open("random");
    await using writer = await open("random");
    const random = seeded(19);
    const key = () => ["n", random(300)];
    async function change() {
      const atomic = writer.atomic().sum(["sum"], 1n).set(["log", kv.commitVersionstamp()], 1);
      for (let step = 0; step < 8; step++) {
        if (random(10) < 4) atomic.delete(key());
        else atomic.set(key(), random(1e6), random(10) < 3 ? { expireIn: 9e6 } : {});
      }
      await Promise.all([atomic.commit(), writer.delete(key()), writer.enqueue(1)]);
    }
    await multiSet(numbered(200), { kv });
    const held = [];
    for (let round = 0; round < 6; round++) {
      held.push({ state: await listed(kv), snapshot: await take(kv) });
      await change();
      for (const { state, snapshot } of held) {
        const limit = 20 + random(100);
        assert.deepEqual(await contents(snapshot, limit, random(2) === 0, change), state);
      }
      if (round % 2) await held.shift()!.snapshot[Symbol.asyncDispose]();
    }
    await wipe({ kv: writer });
    for (const { state, snapshot } of held) {
      assert.deepEqual(await contents(snapshot), state);
      await snapshot[Symbol.asyncDispose]();
    }
    assert.equal(await call("HGET", "kvkit:{random}:meta", "snapshots"), null);
  },

  async "a snapshot holds only what changed, and names it"({ open, call }) {
    await using kv = await open("small");
    await multiSet(numbered(1500), { kv });
    const snapshot = await take(kv);
    await kv.atomic().set(["n", 1], "a").delete(["n", 2]).set(["new"], 1).commit();
    await kv.set(["n", 1], "b");
    const keys = [["n", 1], ["n", 2], ["new"]].map(encodeKey);
    assert.deepEqual((await Array.fromAsync(snapshot.changedKeys!())).flat(), keys);
    const found = await snapshot.readBulk(keys.map(onlyKey));
    assert.deepEqual(found.map(([one]) => one && toEntry(one as StoredEntry).value), [
      1,
      2,
      undefined,
    ]);

    const id = `${await call("HGET", "kvkit:{small}:meta", "snapshots")}`.split(":")[1];
    const own = ["changed", "records"].map((part) => `kvkit:{small}:snapshot:${id}:${part}`);
    assert.deepEqual([await call("ZCARD", own[0]), await call("HLEN", own[1])], [4, 3]);
    await multiSet(numbered(1500), { kv });
    assert.equal((await Array.fromAsync(snapshot.changedKeys!())).flat().length, 1501);
    await snapshot[Symbol.asyncDispose]();
    assert.equal(await call("EXISTS", ...own), 0);
  },

  async "large values that changed come back, and entries that expired do not"({ open }) {
    await using kv = await open();
    const large = numbered(30, "big", (i) => new Uint8Array(60_000).fill(200 + i));
    await multiSet(large, { kv });
    await multiSet(numbered(30), { kv, expireIn: 0 });
    await using snapshot = await take(kv);
    await multiSet([...numbered(30, "big"), ...numbered(5)], { kv });
    assert.deepEqual(await contents(snapshot, 7), large);
    assert.deepEqual(await contents(snapshot), large);
  },

  async "one whose lease ends is gone, and only its reader fails"({ open, call }) {
    await using kv = await open("lease");
    await kv.set(["a"], 1);
    await using snapshot = await take(kv);
    const id = `${await call("HGET", "kvkit:{lease}:meta", "snapshots")}`.split(":")[1];
    await using other = await take(kv);
    await kv.set(["a"], 2);
    for (const part of ["changed", "records"]) {
      const key = `kvkit:{lease}:snapshot:${id}:${part}`;
      const left = Number(await call("PTTL", key));
      assert(left > 0 && left <= 30_000, `${left} ms`);
      await call("PEXPIRE", key, "0");
    }
    await kv.set(["a"], 3);
    assert(!`${await call("HGET", "kvkit:{lease}:meta", "snapshots")}`.includes(id));
    await assert.rejects(contents(snapshot), LOST);
    await assert.rejects(Array.fromAsync(snapshot.changedKeys!()), LOST);
    assert.deepEqual(await contents(other), [[["a"], 1]]);
  },

  async "a writer that saves nothing fails the snapshot, whoever writes next"({ open, call }) {
    await using kv = await open("old");
    await kv.set(["a"], 1);
    await using snapshot = await take(kv);
    // Every commit of kvkit 0.2 raises the version, and leaves the list of snapshots as it was.
    await call("HINCRBY", "kvkit:{old}:meta", "version", "1");
    await assert.rejects(snapshot.verify(), { ...LOST, message: /0\.2.*Upgrade/ });
    await using later = await take(kv);
    await kv.set(["a"], 2);
    await assert.rejects(snapshot.verify(), LOST);
    assert.deepEqual(await contents(later), [[["a"], 1]]);
    await call("HINCRBY", "kvkit:{old}:meta", "version", "1");
    await kv.set(["a"], 3);
    await assert.rejects(later.verify(), LOST);
  },
});

Deno.test("a snapshot that fills the server is dropped, and every commit succeeds", async () => {
  await using server = await startValkey();
  await using kv = await open(server.client);
  const entries = numbered(600, "n", () => new Uint8Array(20_000));
  await multiSet(entries, { kv });
  const used = /used_memory:(\d+)/.exec(await server.client.info("memory"))![1];
  await server.client.config("SET", "maxmemory", Number(used) + 4_000_000);
  await using snapshot = await take(kv);
  for (const [key, value] of entries) await kv.set(key, value);
  await assert.rejects(contents(snapshot), LOST);
  assert.equal(await server.client.dbsize(), 37);
});

Deno.test("a failover keeps a snapshot that the replica has, and fails one that it lacks", async () => {
  await using primary = await startValkey({ config: ["repl-diskless-sync-delay 0"] });
  await using replica = await startValkey({ config: [`replicaof 127.0.0.1 ${primary.port}`] });
  await using client = new Valkey(primary.port);
  await using kv = await openKv(client, { durability: "none" }) as Deno.Kv & AsyncDisposable;
  await kv.set(["a"], 1);
  await using replicated = await take(kv);
  await kv.set(["a"], 2);
  const version = await primary.client.hget(META, "version");
  await until(async () => await replica.client.hget(META, "version").catch(() => 0) === version);
  await replica.client.replicaof("NO", "ONE");
  await kv.set(["a"], 3);
  await using unreplicated = await take(kv);
  client.options.port = replica.port;
  await primary.client.call("CLIENT", "KILL", "TYPE", "normal");
  assert.deepEqual(await contents(replicated), [[["a"], 1]]);
  await assert.rejects(contents(unreplicated), LOST);
});

Deno.test("a reader that may not write, or finds the server full, is right or fails", async (t) => {
  async function check(reader: Deno.Kv, change: () => Promise<unknown>) {
    await using snapshot = await take(reader);
    assert.equal(snapshot.changedKeys, undefined);
    assert.deepEqual(await contents(snapshot, 7), numbered(20));
    assert.equal(
      (await new Response(exportEntries({ prefix: [] }, { kv: reader })).text()).split("\n").length,
      21,
    );
    await change();
    await assert.rejects(snapshot.verify(), { ...LOST, message: /full or this user may not/ });
    await assert.rejects(snapshot.readBulk([onlyKey(encodeKey(["n", 3]))]), LOST);
  }
  await using valkey = await startValkey({ config: ["user ro on >pw ~* &* +@all -@write"] });
  await using upstash = await startUpstash();
  await using readOnlyUser = new Valkey({ port: valkey.port, username: "ro", password: "pw" });
  const readOnlyToken = new UpstashRedis({
    baseURL: upstash.url,
    auth: { type: "BEARER", token: upstash.readOnlyToken },
  });
  const cases = {
    "a user without write commands": [valkey.client, readOnlyUser],
    "a read-only token": [upstash.client, readOnlyToken],
    "a full Valkey": [valkey.client, () => valkey.client.config("SET", "maxmemory", "1")],
    "a full Upstash": [upstash.client, () => upstash.fill()],
  } as const;
  for (const [name, [owner, limit]] of Object.entries(cases)) {
    await t.step(name, async () => {
      await using kv = await open(owner, name);
      await multiSet(numbered(20), { kv });
      if (typeof limit === "function") await limit();
      await using reader = await open(typeof limit === "function" ? owner : limit, name);
      await check(reader, () => kv.delete(["n", 3]));
    });
  }
});

Deno.test("a full server takes a delete that shares its tick with a set", async () => {
  await using valkey = await startValkey();
  await using upstash = await startUpstash();
  for (const { client } of [valkey, upstash]) {
    await using kv = await open(client);
    await multiSet(numbered(2), { kv });
    await using _snapshot = await take(kv);
    await (client === upstash.client
      ? upstash.fill()
      : valkey.client.config("SET", "maxmemory", 1));
    await kv.delete(["none"]);
    const results = await Promise.allSettled([kv.set(["a"], 1), kv.delete(["n", 1])]);
    assert.deepEqual(results.map(({ status }) => status), ["rejected", "fulfilled"]);
    assert.deepEqual(await listed(kv), numbered(1));
  }
});
