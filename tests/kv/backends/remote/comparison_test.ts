// The hosted service cannot be reached, so kvkit's requests are compared with those of Deno's client.
import assert from "node:assert/strict";
import { startRemoteKv } from "@scope/kvkit/fixtures";
import config from "../../../../deno.json" with { type: "json" };
import { toByteText } from "../../../../kv/database/codec/byte_text.ts";
import { decodeValue } from "../../../../kv/database/codec/value.ts";
import { Fields } from "../../../../kv/backends/remote/protobuf.ts";
import { type Recorded, startScriptedServer } from "./scripted_server.ts";

const HOUR = 3_600_000;
const KEY = ["text\0é", 1.5, -7n, true, new Uint8Array([0, 255])];
const VALUES = [
  undefined,
  null,
  -0,
  2n ** 70n,
  "",
  "héllo ✓",
  new Date(5),
  /a/gi,
  new Map([[1, new Set([{ a: [1, 2.5] }])]]),
  new Float32Array([1.5]),
  new Uint8Array(),
  new Uint8Array(65_536),
  new Deno.KvU64(2n ** 64n - 1n),
];

const all = (kv: Deno.Kv, selector: Deno.KvListSelector, options?: Deno.KvListOptions) =>
  Array.fromAsync(kv.list(selector, options));

const CALLS: Record<string, (kv: Deno.Kv) => Promise<unknown>> = {
  async "set of each kind of value"(kv) {
    for (const [index, value] of VALUES.entries()) await kv.set(["value", index], value);
    return await all(kv, { prefix: ["value"] });
  },
  "set with an expiry": (kv) => kv.set(KEY, 1, { expireIn: 5 * HOUR }),
  "set of a versionstamped key": (kv) => kv.set(["log", kv.commitVersionstamp()], 1),
  "get": (kv) => kv.get(KEY),
  "eventual get": (kv) => kv.get(["none"], { consistency: "eventual" }),
  "getMany": (kv) => kv.getMany([KEY, ["none"], KEY]),
  "list in pages": (kv) => all(kv, { prefix: ["value"] }, { batchSize: 5 }),
  "list in reverse": (kv) => all(kv, { prefix: ["value"] }, { reverse: true, batchSize: 4 }),
  "list with a limit": (kv) => all(kv, { prefix: ["value"], start: ["value", 2] }, { limit: 3 }),
  "list of a range": (kv) => all(kv, { start: ["value", 1], end: ["value", 4] }),
  async "list from a cursor"(kv) {
    const first = kv.list({ prefix: ["value"], end: ["value", 9] }, { limit: 2 });
    await Array.fromAsync(first);
    return await all(kv, { prefix: ["value"], end: ["value", 9] }, { cursor: first.cursor });
  },
  "checks that fail": (kv) =>
    kv.atomic().check({ key: KEY, versionstamp: "00112233445566778899" })
      .check({ key: ["none"], versionstamp: null }).delete(KEY).commit(),
  "arithmetic": (kv) => kv.atomic().sum(["n"], 5n).min(["n"], 4n).max(["n"], 2n).commit(),
  "a sum of a number": (kv) =>
    kv.atomic().mutate({ type: "sum", key: ["m"], value: 2 } as never).commit(),
  "delete": (kv) => kv.delete(KEY),
  "an empty commit": (kv) => kv.atomic().commit(),
  async "watch"(kv) {
    for await (const entries of kv.watch([["n"], ["none"]])) return entries;
  },
};

/** Every field of datapath.proto, with values decoded and times in hours from now. */
function meaningOf({ kind, path, headers, body }: Recorded): unknown {
  const text = (fields: Fields, number: number) => toByteText(fields.bytes(number));
  const message = new Fields(body);
  const content = kind === "watch"
    ? message.messages(1, (key) => text(key, 1))
    : kind === "snapshot_read"
    ? message.messages(
      1,
      (range) => [text(range, 1), text(range, 2), range.integer(3), range.integer(4)],
    )
    : {
      checks: message.messages(1, (check) => [text(check, 1), text(check, 2)]),
      mutations: message.messages(2, (mutation) => ({
        key: text(mutation, 1),
        value: mutation.messages(2, (value) => {
          const stored = { data: value.bytes(1), encoding: value.integer(2) };
          return [stored.encoding, decodeValue(stored)];
        }),
        type: mutation.integer(3),
        expiresIn: mutation.integer(4) && Math.round((mutation.integer(4) - Date.now()) / HOUR),
        bounds: [text(mutation, 5), text(mutation, 6), mutation.integer(7)],
      })),
      enqueues: message.repeatedBytes(3),
    };
  const named = ["authorization", "x-denokv-version", "x-denokv-database-id"];
  return { kind, path, headers: named.map((name) => headers.get(name)), content };
}

/** Two runs are given other versionstamps. */
function withoutStamps(result: unknown): string {
  return Deno.inspect(result, { depth: 10 }).replace(/"[0-9a-f]{20}"/g, "stamp");
}

for (const version of [3, 2]) {
  Deno.test(`version ${version}: the same calls make requests that mean the same`, async (t) => {
    // It puts a token where Deno's client looks for one.
    await using remote = await startRemoteKv();
    await using theirServer = startScriptedServer(remote.token);
    await using ourServer = startScriptedServer(remote.token);
    const databaseId = crypto.randomUUID();
    theirServer.script = ourServer.script = async ({ kind }, serve) => {
      if (kind !== "open") return;
      const endpoints = [{ url: "/data/kv-connect", consistency: "strong" }];
      return Response.json({ ...await (await serve()).json(), version, databaseId, endpoints });
    };
    using theirs = await Deno.openKv(theirServer.url);
    const ours = await ourServer.open();
    for (const [name, call] of Object.entries(CALLS)) {
      if (name === "watch" && version === 2) continue;
      await t.step(name, async () => {
        assert.equal(withoutStamps(await call(ours)), withoutStamps(await call(theirs)));
        const [actual, expected] = [ourServer, theirServer].map(({ requests }) =>
          requests.splice(0).filter(({ kind }) => kind !== "open").map(meaningOf)
        );
        assert(expected.length > 0);
        assert.deepEqual(actual, expected);
      });
    }
  });
}

Deno.test("values are written in the format that Deno 2.5 reads", async () => {
  await using server = startScriptedServer();
  const kv = await server.open();
  await VALUES.reduce((atomic, value) => atomic.set(KEY, value), kv.atomic()).enqueue(/a/).commit();
  const write = new Fields(server.requests.at(-1)!.body);
  const values = write.messages(2, (mutation) => new Fields(mutation.bytes(2)))
    .filter((value) => value.integer(2) === 1).map((value) => value.bytes(1));
  const payloads = write.messages(3, (enqueue) => enqueue.bytes(1));
  const headers = [...values, ...payloads].map((data) => `${data[0]} ${data[1]}`);
  assert.deepEqual(headers, Array(11).fill("255 15"));
});

Deno.test("every request names this library and its version", async () => {
  await using server = startScriptedServer();
  await (await server.open()).get(KEY);
  const agents = server.requests.map(({ headers }) => headers.get("user-agent"));
  assert.deepEqual(agents, Array(2).fill(`kvkit/${config.version}`));
});
