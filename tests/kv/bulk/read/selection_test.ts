import assert from "node:assert/strict";
import * as fc from "fast-check";
import { startRemoteKv, tempKv } from "@scope/kvkit/fixtures";
import {
  copy,
  count,
  diff,
  exportEntries,
  importEntries,
  type KvSelector,
  multiDelete,
  multiSet,
  replaceLocalDataWithRemote as pull,
  scan,
  wipe,
} from "@scope/kvkit/kv";
import { listed, numbered, testOnBoth } from "../../../support/kv.ts";
import { ALL, backupOf } from "../../../support/kv_backup.ts";

// In the store's order, with the lowest and the highest part that there is.
const PARTS = [new Uint8Array(), "a", "a\0", 255, true];
const KEYS = PARTS.flatMap((a) => [[a], ...PARTS.flatMap((b) => [[a, b], [a, b, true]])]);
const ENTRIES = KEYS.map((key, i): [Deno.KvKey, number] => [key, i]);

const position = fc.nat(KEYS.length - 1);
const anySelector = fc.oneof(
  fc.record({ prefix: fc.constantFrom([], ...KEYS), inclusive: fc.boolean() }),
  fc.tuple(position, position).map(([a, b]) => ({
    start: KEYS[Math.min(a, b)],
    end: KEYS[Math.max(a, b)],
  })),
  fc.constantFrom(...KEYS.filter((key) => key.length > 1)).chain((key) =>
    fc.constantFrom({ prefix: [key[0]], start: key }, { prefix: [key[0]], end: key })
  ),
) as fc.Arbitrary<KvSelector>;

/** The values that the selectors match, by Deno's own list. */
async function matched(kv: Deno.Kv, selectors: KvSelector[]): Promise<Set<unknown>> {
  const values = new Set();
  for (const { inclusive, ...selector } of selectors as { inclusive?: true; prefix: [] }[]) {
    for (const [, value] of await listed(kv, selector)) values.add(value);
    if (inclusive && selector.prefix.length > 0) values.add((await kv.get(selector.prefix)).value);
  }
  return values;
}

testOnBoth("every verb takes any selectors, less those excluded, each key once", async (kv) => {
  await using reference = await tempKv(ENTRIES);
  await using other = await tempKv();
  const backup = await backupOf(reference);
  const lists = [
    fc.array(anySelector, { minLength: 1, maxLength: 3 }),
    fc.array(anySelector, { maxLength: 3 }),
  ] as const;
  await fc.assert(
    fc.asyncProperty(...lists, async (selectors, exclude) => {
      const values = (await matched(reference, selectors)).difference(
        await matched(reference, exclude),
      );
      const chosen = ENTRIES.filter(([, value]) => values.has(value));
      await multiSet(ENTRIES, { kv });

      assert.equal(await count(selectors, { kv, exclude }), chosen.length);
      const scanned = await Array.fromAsync(scan(selectors, { kv, exclude, concurrency: 1 }));
      assert.deepEqual(scanned.map(({ key, value }) => [key, value]), chosen);
      const into = { kv: other, allowEmpty: true };
      for (
        const move of [
          () => importEntries(exportEntries(selectors, { kv, exclude }), into),
          () => importEntries(backup, { ...into, selectors, exclude }),
          () => copy(kv, other, { selector: selectors, exclude }),
          () => pull(kv, selectors, { ...into, exclude }),
        ]
      ) {
        assert.equal((await move()).count, chosen.length);
        assert.deepEqual(await listed(other), chosen);
        await wipe({ kv: other });
      }
      for (const [a, b] of [[kv, other], [other, kv], [backup, other], ["", kv]] as const) {
        const found = await Array.fromAsync(diff(a, b, { selector: selectors, exclude }));
        assert.equal(found.length, chosen.length);
      }
      assert.equal((await multiDelete(selectors, { kv, exclude })).count, chosen.length);
      assert.deepEqual(await listed(kv), ENTRIES.filter(([, value]) => !values.has(value)));
    }),
    { seed: 7, numRuns: 40 },
  );
});

Deno.test("what is excluded is not read, and a pull leaves it alone", async () => {
  await using remote = await startRemoteKv([...numbered(5000, "session"), [["a"], 1], [["z"], 1]]);
  await using kv = await tempKv([[["session", "mine"], 1], [["stale"], 1]]);
  const exclude = { prefix: ["session"] };
  assert.equal(await count(ALL, { kv: remote.kv, exclude }), 2);
  assert.equal(remote.requests.read, 2);
  assert.deepEqual(await pull(remote.kv, undefined, { kv, exclude }), {
    ok: true,
    count: 2,
    deleted: 1,
  });
  assert.deepEqual(await listed(kv), [[["a"], 1], [["session", "mine"], 1], [["z"], 1]]);
});

Deno.test("a slip in choosing is a TypeError", async () => {
  await using kv = await tempKv(numbered(3));
  const slips = [
    () => count([], { kv }),
    () => count(["n"] as never, { kv }),
    () => multiDelete(ALL, { kv, exclude: ["n"] as never }),
    () => multiDelete(ALL, { kv, exclude: null as never }),
    () => multiDelete([["n", 1]], { kv, exclude: ALL }),
    () => multiDelete({ prefix: ["n"], inclusive: "false" as never }, { kv }),
    () => multiDelete({ prefix: ["n"], start: ["n", 1], inclusive: true }, { kv }),
    () => wipe({ kv, exclude: ALL } as never),
    () => importEntries("", { kv, selector: ALL } as never),
  ];
  for (const slip of slips) await assert.rejects(slip, TypeError, String(slip));
  assert.deepEqual(await listed(kv), numbered(3));
});

testOnBoth("multiDelete takes the entries of a scan or a list", async (kv) => {
  assert.equal(
    (await multiDelete(scan({ prefix: ["n"], end: ["n", 2000] }, { kv }), { kv })).count,
    2000,
  );
  const rest = await Array.fromAsync(kv.list(ALL, { limit: 400 }));
  assert.deepEqual(await multiDelete(rest, { kv }), { ok: true, count: 400 });
  assert.deepEqual(await listed(kv), numbered(2500).slice(2400));
}, numbered(2500));

testOnBoth("a dry run writes nothing, and gives the result of the real one", async (kv) => {
  await using from = await tempKv(numbered(500, "n", () => "new"));
  const line = (key: string, value: string) =>
    `{"key":[{"type":"string","value":"${key}"}],"value":{"type":"string","value":"${value}"}}\n`;
  const backup = await backupOf(from) + line("twice", "a") + line("twice", "b") + "bad\n" +
    line("k".repeat(3000), "") + line("large", "x".repeat(65_536)) +
    line("fits", "x".repeat(65_500));
  const counts = ({ ok, count, skipped, failedKeys = [] }: Awaited<ReturnType<typeof copy>>) =>
    [ok, count, skipped, failedKeys.map(String).sort()] as const;
  for (const overwrite of [false, true]) {
    for (
      const run of [
        (dryRun: boolean) => importEntries(backup, { kv, overwrite, dryRun }),
        (dryRun: boolean) => copy(from, kv, { overwrite, dryRun }),
      ]
    ) {
      await wipe({ kv });
      await multiSet(numbered(200), { kv });
      const foreseen = counts(await run(true));
      assert.deepEqual(await listed(kv), numbered(200));
      assert.deepEqual(foreseen, counts(await run(false)));
    }
  }
});
