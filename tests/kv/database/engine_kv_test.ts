// The same random operations go to this store and to Deno's own, and every result is compared.
import assert from "node:assert/strict";
import * as fc from "fast-check";
import { memoryKv, startRemoteKv } from "@scope/kvkit/fixtures";
import { keyPart } from "../../support/kv.ts";
import { onEveryClient } from "../backends/redis/clients.ts";

const U64_MAX = 2n ** 64n - 1n;

const commonKey = fc.array(fc.constantFrom("a", "a\0", "é", 1, -1, 7n, true), {
  minLength: 1,
  maxLength: 2,
});
const key = fc.oneof(
  { arbitrary: commonKey, weight: 30 },
  { arbitrary: fc.array(keyPart, { maxLength: 3 }), weight: 8 },
  {
    arbitrary: fc.constantFrom(["x".repeat(2046)], ["x".repeat(2047)], [null as never]),
    weight: 1,
  },
) as fc.Arbitrary<Deno.KvKey>;
const u64 = fc.oneof(
  fc.bigInt({ min: 0n, max: U64_MAX }),
  fc.constantFrom(0n, 1n, 2n ** 32n - 1n, 2n ** 32n, U64_MAX),
);
const value = fc.oneof(
  fc.anything({
    maxDepth: 2,
    stringUnit: "binary",
    withBigInt: true,
    withDate: true,
    withMap: true,
    withSet: true,
    withTypedArray: true,
    withSparseArray: true,
    withBoxedValues: true,
  }),
  fc.uint8Array(),
  u64.map((n) => new Deno.KvU64(n)),
  fc.constantFrom(
    1,
    2.5,
    3n,
    "OK",
    "\u0100",
    new Uint8Array(65_536),
    new Uint8Array(65_537),
    () => {},
  ),
);
const selector = fc.oneof(
  fc.record({ prefix: fc.constantFrom([], ["a"], [1]) }),
  fc.record({ prefix: fc.constant([]), start: key }),
  fc.record({ prefix: fc.constant([]), end: key }),
  fc.record({ prefix: key, start: key, end: key }, { requiredKeys: [] }),
) as fc.Arbitrary<Deno.KvListSelector>;
const listOptions = fc.record({
  limit: fc.constantFrom(1, 2, 5, 2000, 0),
  batchSize: fc.constantFrom(1, 2, 3, 1000, 1001),
  reverse: fc.boolean(),
}, { requiredKeys: [] });
const mutation = fc.oneof(
  fc.record({ type: fc.constant("set"), key, value }),
  fc.record({ type: fc.constant("delete"), key }),
  fc.record({
    type: fc.constantFrom("sum", "min", "max"),
    key: commonKey,
    value: fc.oneof(
      { arbitrary: u64.map((n) => new Deno.KvU64(n)), weight: 4 },
      fc.constantFrom(2, 5n),
    ),
  }),
) as fc.Arbitrary<Deno.KvMutation>;
const check = fc.record({ key, against: fc.constantFrom("current", "current", "absent", "stale") });

/** A store, with its versionstamps replaced by the order in which it gave them out. */
class Subject {
  readonly stamps: string[] = [];
  constructor(readonly kv: Deno.Kv) {}

  committed(result: Deno.KvCommitResult | Deno.KvCommitError) {
    if (!result.ok) return result;
    assert.match(result.versionstamp, /^[0-9a-f]{20}$/);
    assert(result.versionstamp > (this.stamps.at(-1) ?? ""));
    return this.stamps.push(result.versionstamp);
  }

  entry = (entry: Deno.KvEntryMaybe<unknown>) => ({
    ...entry,
    versionstamp: this.stamps.indexOf(entry.versionstamp!),
  });
}

type Operation = (subject: Subject) => Promise<unknown>;

const operation = fc.oneof(
  fc.tuple(key, value).map(([key, value]): Operation => async (s) =>
    s.committed(await s.kv.set(key, value))
  ),
  key.map((key): Operation => (s) => s.kv.delete(key)),
  key.map((key): Operation => async (s) => s.entry(await s.kv.get(key))),
  fc.array(key, { maxLength: 11 }).map((keys): Operation => async (s) =>
    (await s.kv.getMany(keys)).map(s.entry)
  ),
  fc.tuple(selector, listOptions).map(([selector, options]): Operation => async (s) => {
    const seen: unknown[] = [];
    let cursor: string | undefined;
    for (let pass = 0; pass < 2; pass++) {
      const list = s.kv.list(selector, { ...options, cursor });
      for await (const entry of list) seen.push(s.entry(entry), list.cursor);
      seen.push(cursor = list.cursor);
    }
    return seen;
  }),
  fc.tuple(fc.array(check, { maxLength: 2 }), fc.array(mutation, { maxLength: 4 }))
    .map(([checks, mutations]): Operation => async (s) => {
      const atomic = s.kv.atomic();
      for (const { key, against } of checks) {
        if (against === "current") atomic.check(await s.kv.get(key));
        else atomic.check({ key, versionstamp: against === "stale" ? s.stamps[0] ?? null : null });
      }
      const before = await Array.fromAsync(s.kv.list({ prefix: [] }), s.entry);
      try {
        return s.committed(await atomic.mutate(...mutations).commit());
      } catch (error) {
        // Deno keeps the mutations before a sum that fails, where this store keeps none.
        const after = await Array.fromAsync(s.kv.list({ prefix: [] }), s.entry);
        throw Object.assign(error as Error, {
          keptPart: Deno.inspect(after) !== Deno.inspect(before),
        });
      }
    }),
);

function outcome(result: Promise<unknown>) {
  return result.then((value) => ({ value }), ({ name, message, keptPart }) => ({
    name,
    keptPart,
    // Deno's words for a part that is no key come from its parser of arguments.
    message:
      /key part must|serde_v8|invalid type|expected|Invalid V8|unsupported value/i.test(message)
        ? ""
        // Deno 2.5 says "positive" of a limit or batchSize, and no more.
        : message.replace("a positive integer", "positive"),
  }));
}

async function compareWithDeno(open: () => Promise<Deno.Kv>) {
  const operations = fc.array(operation, { minLength: 40, maxLength: 60 });
  await fc.assert(
    fc.asyncProperty(operations, async (operations) => {
      using own = await Deno.openKv(":memory:");
      await using kv = await open();
      const [ours, theirs] = [new Subject(kv), new Subject(own)];
      for (const operation of operations) {
        const [actual, expected] = [
          await outcome(operation(ours)),
          await outcome(operation(theirs)),
        ];
        if ("keptPart" in expected && expected.keptPart) {
          return assert.deepEqual(actual, { ...expected, keptPart: false });
        }
        // Deno.inspect tells invalid Dates, holes and zeros apart as a reader would.
        const options = { depth: 10, iterableLimit: 1000, strAbbreviateSize: Infinity };
        assert.equal(Deno.inspect(actual, options), Deno.inspect(expected, options));
      }
    }),
    { seed: 12, numRuns: 25, endOnFailure: true },
  );
}

onEveryClient({ "gives the results of Deno's own store": ({ open }) => compareWithDeno(open) });

Deno.test("memoryKv gives the results of Deno's own store", () =>
  compareWithDeno(() => memoryKv()));

Deno.test("a remote gives the results of Deno's own store", async () => {
  await using servers = new AsyncDisposableStack();
  await compareWithDeno(async () => servers.use(await startRemoteKv()).kv);
});
