// Large values are read outside Lua, and the reads are still snapshots, in order, of the primary.
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import * as fc from "fast-check";
import { Valkey } from "@scope/kvkit";
import { startUpstash, startValkey } from "@scope/kvkit/fixtures";
import { multiSet } from "@scope/kvkit/kv";
import { decodeRecord, MARK, splitReply } from "../../../../../kv/backends/redis/layout.ts";
import { drop, onlyOnce, pass, type Tap } from "../../../../support/fault_proxy.ts";
import { listed, numbered } from "../../../../support/kv.ts";
import { until } from "../../../../support/valkey.ts";
import { behindProxy, onEveryClient, open } from "../clients.ts";

const padded = (size: number) => (id: number) => `${id}`.padEnd(size);
const values = (kv: Deno.Kv, options?: Deno.KvListOptions) =>
  Array.fromAsync(kv.list({ prefix: ["n"] }, options), ({ value }) => value);

/** `deepEqual` takes seconds over long arrays of bytes on Deno 2.5. */
function assertSame(actual: unknown[], expected: unknown[]): void {
  const flat = (value: unknown) =>
    value instanceof Uint8Array ? Buffer.from(value).toString("base64") : value;
  assert.deepEqual(actual.map(flat), expected.map(flat));
}

/** Counts the records that scripts load while `work` runs. */
async function loadedByScripts(client: Valkey, work: () => Promise<unknown>): Promise<number> {
  await using monitor = await client.monitor();
  let [count, isOver] = [0, false];
  monitor.on("monitor", (_time, [name, key, ...fields], source) => {
    if (source === "lua" && /^hm?get .*:values:/i.test(`${name} ${key}`)) count += fields.length;
    isOver ||= key === "over";
  });
  await work();
  await client.echo("over");
  await until(() => isOver);
  return count;
}

Deno.test("a reply is split and decoded alike, wherever its runs of ASCII end", () => {
  const piece = fc.oneof(
    fc.oneof(fc.nat(50), fc.nat(700)).map((size) => "a".repeat(size)),
    fc.constantFrom("\x7f", "\x80", "\xbf", "\xc0", "\xc4", "ÿ"),
  );
  const item = fc.array(piece, { maxLength: 6 }).map((pieces) => pieces.join(""));
  const property = fc.property(fc.array(item, { minLength: 1, maxLength: 4 }), (items) => {
    const reply = new TextEncoder().encode(`-${items.join(MARK)}`).subarray(1);
    assert.deepEqual(splitReply(reply).map((bytes) => String.fromCharCode(...bytes)), items);
    const record = new TextEncoder().encode(`-${items[0]}`).subarray(1);
    assert.equal(String.fromCharCode(...decodeRecord(record)), items[0]);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

onEveryClient({
  async "values of every size are read as they were written"(server) {
    await using kv = await server.open();
    const sizes = [0, 60_000, 5, 900, 1100, 9000, 30];
    const rows = numbered(70, "n", (id) => {
      const size = sizes[id % sizes.length];
      return id % 2 ? padded(size)(id) : Uint8Array.from({ length: size }, (_, at) => at * id);
    });
    await multiSet(rows, { kv });
    await kv.set(["n", 3.5], padded(60_000)(0), { expireIn: 1 });
    await until(async () => (await kv.get(["n", 3.5])).value === null);
    const expected = rows.map(([, value]) => value);
    for (const consistency of ["strong", "eventual"] as const) {
      for (const batchSize of [100, 4]) {
        assertSame(await values(kv, { batchSize, consistency }), expected);
      }
      assertSame(await values(kv, { reverse: true, consistency }), expected.toReversed());
      const together = await Promise.all(rows.map(([key]) => kv.get(key, { consistency })));
      assertSame(together.map(({ value }) => value), expected);
    }
    for (const id of [1, 8, 3.5, 15, 99, 1, 2]) {
      assertSame([(await kv.get(["n", id])).value], [expected[id] ?? null]);
      const ids = [id, 1, 99, id];
      const found = await kv.getMany(ids.map((id) => ["n", id]));
      assertSame(found.map(({ value }) => value), ids.map((id) => expected[id] ?? null));
    }
  },

  async "a later call of the tick does not overtake a large read"(server) {
    await using kv = await server.open();
    const rows = numbered(3, "n", padded(60_000));
    await multiSet(rows, { kv });
    const [entry] = await Promise.all([kv.get(["n", 0]), kv.delete(["n", 0])]);
    assert.equal(entry.value, rows[0][1]);
    const [first] = await Promise.all([kv.list({ prefix: ["n"] }).next(), kv.delete(["n", 1])]);
    assert.deepEqual(first.value?.key, ["n", 1]);
  },
});

Deno.test("large values stay out of Lua, and small ones take one round trip", async () => {
  await using server = await startValkey();
  await using kv = await open(server.client);
  await multiSet([...numbered(100, "n", padded(60_000)), ...numbered(100, "mid", padded(4000))], {
    kv,
  });
  await multiSet([...numbered(100, "small"), [["n", -1], "small, and first"]], { kv });
  const getAll = (prefix: string) => Promise.all(numbered(100, prefix).map(([key]) => kv.get(key)));
  const loaded = (work: () => Promise<unknown>) => loadedByScripts(server.client, work);

  const ofLarge = await loaded(async () => {
    await Promise.all([
      listed(kv, { prefix: ["n"], start: ["n", 0] }),
      kv.enqueue("a commit of the same tick"),
    ]);
    await listed(kv, { prefix: ["mid"] });
    await getAll("n");
    await kv.get(["n", 1]);
    await kv.getMany([["n", 1], ["n", 2]]);
  });
  assert.equal(ofLarge, 0);
  assert(await loaded(() => values(kv)) < 10);
  assert.equal(await loaded(() => getAll("small")), 100);
  assert.equal(await loaded(() => kv.get(["small", 1])), 1);
  assert.equal(await loaded(() => listed(kv, { prefix: ["small"] })), 100);
});

Deno.test("many large reads at once take little memory, and leave others their turn", async () => {
  await using server = await startValkey();
  await using kv = await open(server.client);
  for (const [key, value] of numbered(50, "n", padded(60_000))) await kv.set(key, value);
  await using other = await open(server.client, "other");
  await other.set(["small"], 1);
  const memory = async (field: string) =>
    Number(new RegExp(`^${field}:(\\d+)`, "m").exec(await server.client.info("memory"))![1]);
  const atRest = await memory("used_memory");

  let pagesRead = 0;
  const pages = numbered(20).map(async () => {
    assert.equal((await values(kv)).length, 50);
    pagesRead++;
  });
  await Promise.race(pages);
  await other.get(["small"]);
  await kv.get(["n", 1]);
  assert(pagesRead < 10, `The gets waited for ${pagesRead} pages`);
  await Promise.all(pages);
  await Promise.all(numbered(700).map((_, id) => kv.get(["n", id % 50]).then(() => {})));
  const growth = await memory("used_memory_peak") - atRest;
  assert(growth < 20e6, `${growth} bytes`);
});

Deno.test("a large read is one snapshot, though commits come between its commands", async () => {
  await using proxied = await behindProxy("Valkey");
  const { kv, direct, proxy } = proxied;
  const ids = [...Array(10).keys()];
  let round = 0;
  const replaceAll = (present: number[]) => {
    const operation = direct.atomic();
    round++;
    for (const id of ids) {
      if (present.includes(id)) operation.set(["n", id], padded(20_000)(round));
      else operation.delete(["n", id]);
    }
    return operation.commit();
  };
  const reads = [
    () => values(kv),
    async () =>
      (await kv.getMany(ids.map((id) => ["n", id]))).flatMap(({ value }) => value ? [value] : []),
  ];
  // Before the first record is read, and before the last; in one try, and in all.
  for (const cutAt of ["indexOf", "lastIndexOf"] as const) {
    for (const after of [ids, ids.slice(5), [0, 1, 2], []]) {
      for (const read of reads) {
        for (const isOnce of [true, false]) {
          await replaceAll(ids.slice(0, 8));
          const before = round;
          const isPlain = (chunk: Buffer) => chunk.includes("\r\nhmget\r\n");
          const interrupt: Tap = async (chunk, link) => {
            if (!isPlain(chunk)) return pass(chunk, link);
            const at = chunk[cutAt]("\r\nhmget\r\n");
            link.forward(chunk.subarray(0, at));
            await direct.get(["a round trip"]);
            await replaceAll(after);
            link.forward(chunk.subarray(at));
          };
          proxy.requests = isOnce ? onlyOnce(interrupt, isPlain) : interrupt;
          const found = (await read()).map(Number);
          proxy.requests = pass;
          assert(round > before);
          const state = found[0] === before ? Array(8).fill(before) : after.map(() => found[0]);
          assert.deepEqual(found, state);
        }
      }
    }
  }
});

Deno.test("large reads outlast a lost connection, and fail together in an outage", async () => {
  await using proxied = await behindProxy("Valkey");
  const { kv, proxy } = proxied;
  await multiSet(numbered(50, "n", padded(60_000)), { kv });
  const isLarge = (chunk: Buffer) => chunk.length > 10_000 && chunk.includes(" ".repeat(1000));
  proxy.replies = onlyOnce(drop, isLarge);
  assert.equal((await values(kv)).length, 50);

  let isDown = false;
  proxy.requests = (chunk, link) => {
    isDown ||= chunk.includes("\r\nhmget\r\n");
    (isDown ? drop : pass)(chunk, link);
  };
  const before = proxy.connections;
  const outcomes = await Promise.allSettled(numbered(30).map(() => values(kv)));
  assert(outcomes.every(({ status }) => status === "rejected"));
  assert(proxy.connections - before < 30, `${proxy.connections - before} connections`);
  proxy.requests = pass;
  await until(() => values(kv).then(({ length }) => length === 50, () => false));
});

Deno.test("plain commands read neither a replica nor a damaged database", async () => {
  await using server = await startValkey();
  await using kv = await open(server.client);
  await multiSet(numbered(3, "n", padded(60_000)), { kv });
  await kv.get(["n", 0]);
  await server.client.replicaof("127.0.0.1", server.port);
  await assert.rejects(kv.get(["n", 0]), /READONLY/);
  assert.equal((await kv.get(["n", 1], { consistency: "eventual" })).value, padded(60_000)(1));
  await server.client.replicaof("NO", "ONE");
  await server.client.del(...await server.client.keys("*:values:*"));
  await assert.rejects(kv.get(["n", 0]), { code: "DAMAGED" });
});

Deno.test("on Upstash, a script loads little more than it gives, and few are in flight", async () => {
  await using upstash = await startUpstash();
  await using direct = new Valkey(upstash.tcpUrl);
  await using kv = await open(upstash.client);
  await multiSet(numbered(300, "n", padded(60_000)), { kv });
  const loaded = await loadedByScripts(direct, async () => {
    assert.equal((await values(kv, { batchSize: 1000 })).length, 300);
  });
  assert(loaded >= 300 && loaded < 400, `${loaded} records`);

  const held = Promise.withResolvers<void>();
  let inFlight = 0;
  upstash.fault = () => (inFlight++, held.promise);
  const pages = [];
  for (let tick = 0; tick < 40; tick++) {
    pages.push(listed(kv, { prefix: ["none"] }));
    await new Promise((resolve) => setTimeout(resolve));
  }
  await until(() => inFlight >= 25);
  assert.equal(inFlight, 25);
  held.resolve();
  await Promise.all(pages);
});
