// Seeded: any data survives a backup, any damage to one is survived, and globs match as SCAN's do.
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import * as fc from "fast-check";
import { BulkError } from "@scope/kvkit";
import { startUpstash, startValkey } from "@scope/kvkit/fixtures";
import { globMatcher } from "../../../redis/selection.ts";
import { slotOf, tagFor } from "../../../redis/slot.ts";
import { assertSameData } from "../../support/redis_data.ts";
import { backupOf } from "../helpers.ts";

const seed = 20_261_231;
const text = fc.string({ unit: "binary" });
const item = fc.oneof(
  text,
  fc.uint8Array().map((bytes) => Buffer.from(bytes)),
  fc.constant("\ufeff\0".repeat(40)),
);
const some = <T>(row: fc.Arbitrary<T[]>) =>
  fc.array(row, { minLength: 1, maxLength: 5 }).map((rows) => rows.flat());
const score = fc.double({ noNaN: true }).map((n) => `${n}`.replace("Infinity", "inf"));
const write = fc.oneof(
  fc.tuple(fc.constant("set"), fc.tuple(item)),
  fc.tuple(fc.constantFrom("rpush", "sadd"), some(fc.tuple(item))),
  fc.tuple(fc.constant("hset"), some(fc.tuple(item, item))),
  fc.tuple(fc.constant("zadd"), some(fc.tuple(score, item))),
  fc.tuple(fc.constant("xadd"), some(fc.tuple(item, item)).map((fields) => ["*", ...fields])),
);
const expiry = fc.option(fc.integer({ min: 1e13, max: 8e15 }));

Deno.test("any keys go file → Upstash → file → Valkey unchanged", async () => {
  await using from = await startValkey();
  await using upstash = await startUpstash();
  await using to = await startValkey();
  const keys = fc.uniqueArray(fc.tuple(text, write, expiry), {
    selector: ([key]) => key,
    maxLength: 12,
  });
  await fc.assert(
    fc.asyncProperty(keys, async (keys) => {
      await Promise.all([from, upstash, to].map(({ client }) => client.wipe()));
      for (const [key, [command, words], expiresAt] of keys) {
        await from.client.call(command, key, ...words);
        if (expiresAt) await from.client.pexpireat(key, expiresAt);
      }
      assert((await upstash.client.importEntries(from.client.exportEntries())).ok);
      assert((await to.client.importEntries(upstash.client.exportEntries())).ok);
      await assertSameData(to.client, from.client);
    }),
    { seed, numRuns: 60 },
  );
});

Deno.test("a mutated backup gives failed keys or a clear refusal, and leaves no draft", async () => {
  await using valkey = await startValkey();
  const { client } = valkey;
  const stored = await Deno.readTextFile(new URL("redis_backup.ndjson", import.meta.url));
  const tokens: string[] = stored.match(/"[^"]*"|\w+|[^]/g)!;
  const strangers = [
    "",
    "null",
    "[]",
    "{}",
    "-1",
    "0",
    "1e999",
    "true",
    '"nan"',
    '"1e-999"',
    '"\\ud800"',
    '"0-0"',
    '"9-9"',
    '"18446744073709551616-0"',
  ];
  const edit = fc.tuple(
    fc.nat(tokens.length - 1),
    fc.constantFrom(...strangers, ...new Set(tokens)),
  );
  await fc.assert(
    fc.asyncProperty(fc.array(edit, { minLength: 1, maxLength: 8 }), async (edits) => {
      await client.flushdb();
      const mutated = edits.reduce((all, [at, token]) => all.with(at, token), tokens).join("");
      const result = await client.importEntries(mutated).catch((error) => {
        assert(error instanceof BulkError, error);
        assert.match(error.message, /newer kvkit|export of Deno KV/);
      });
      assert.deepEqual(await client.keys("kvkit-draft*"), []);
      if (result) assert.equal(await client.dbsize(), result.count);
    }),
    { seed, numRuns: 500 },
  );
});

Deno.test("a backup that is cut anywhere is not ok", async () => {
  await using valkey = await startValkey();
  const { client } = valkey;
  await client.multi().set("a", "é").rpush("b", 1, 2).hset("c", "f", "v").exec();
  const whole = Buffer.from((await backupOf(client)).trimEnd());
  for (let end = 1; end < whole.length; end++) {
    assert(!(await client.importEntries(whole.subarray(0, end))).ok, `cut at ${end}`);
  }
});

Deno.test("a glob matches what the server's does", async () => {
  await using valkey = await startValkey();
  const word = (minLength: number) =>
    fc.string({ unit: fc.constantFrom(..."abc*?[]^-\\"), minLength, maxLength: 7 });
  const names = [
    ...new Set(
      await fc.sample(
        fc.oneof(
          word(0),
          word(1).map((w) => w.slice(0, 2)),
        ),
        { seed, numRuns: 400 },
      ),
    ),
  ];
  assert(names.includes(""));
  await valkey.client.multiSet(names.map((name) => [name, 1]));
  await fc.assert(
    fc.asyncProperty(word(0), async (glob) => {
      const ours = names.filter((name) => globMatcher(glob)(Buffer.from(name)));
      assert.deepEqual(ours.sort(), (await valkey.client.keys(glob)).sort());
    }),
    { seed, numRuns: 1000, examples: [["*"], ["**"]] },
  );
});

Deno.test("a draft's tag has the slot of any key", async () => {
  await using node = await startValkey({ config: ["cluster-enabled yes"] });
  await fc.assert(
    fc.asyncProperty(fc.string({ unit: fc.constantFrom(..."{}aé東") }), async (key) => {
      for (const name of [key, `draft:{${tagFor(key)}}id`]) {
        assert.equal(await node.client.cluster("KEYSLOT", name), slotOf(key));
      }
    }),
    { seed, numRuns: 300 },
  );
});
