import assert from "node:assert/strict";
import * as fc from "fast-check";
import { tempKv } from "@scope/kvkit/fixtures";
import { copy, count, listEntries, multiDelete, multiSet, scan, wipe } from "@scope/kvkit/kv";
import { encodeKey } from "../../../kv/database/codec/encode_key.ts";
import { Filter } from "../../../kv/search/filter.ts";
import { findEntries } from "../../../kv/search/find_entries.ts";
import { deleteMatches } from "../../../kv/search/matches.ts";
import { listed, numbered } from "../../support/kv.ts";
import { onEveryStore } from "../stores.ts";

const PARTS = ["a", "a\0", "b", "", 0, -1, 300n, -(2n ** 70n), true, Uint8Array.of(0)];
const ORDERS = { match: ["t", "*", "orders"] };

const keysOf = async (pages: AsyncIterable<{ key: Deno.KvKey }[]>) =>
  (await Array.fromAsync(pages)).flat().map(({ key }) => key);

/** Tells how many entries have been read through it. */
function counting(kv: Deno.Kv) {
  const tally = { entries: 0 };
  async function* list(...args: Parameters<Deno.Kv["list"]>) {
    for await (const entry of kv.list(...args)) yield (tally.entries++, entry);
  }
  const get = (_: object, name: "get") => name as string === "list" ? list : kv[name]?.bind(kv);
  return { tally, kv: new Proxy({}, { get }) as Deno.Kv };
}

onEveryStore("a match selects what a comparison of parts does", async ({ kv }) => {
  const keys = PARTS.flatMap((
    a,
  ) => [[a], ...PARTS.flatMap((b) => [[a, b], ...PARTS.map((c) => [a, b, c])])]);
  await multiSet(keys.map((key) => ({ key, value: 0 })), { kv });
  const all = (await listed(kv)).map(([key]) => key);
  const part = fc.constantFrom<Deno.KvKeyPart>(...PARTS, "absent");
  const pattern = fc.array(fc.oneof(fc.constant("*"), part), { minLength: 1, maxLength: 3 });
  const same = (a: Deno.KvKeyPart, b: Deno.KvKeyPart) => encodeKey([a]) === encodeKey([b]);
  const property = fc.asyncProperty(pattern, part, async (match, hole) => {
    const wanted = all.filter((key) =>
      key.length >= match.length && !(same(key[0], hole) && key.length > 1) &&
      match.every((one, at) => one === "*" || same(one, key[at]))
    );
    const options = { kv, exclude: { prefix: [hole] } };
    assert.equal(await count({ match }, options), wanted.length);
    assert.deepEqual(await keysOf(listEntries({ match }, options)), wanted);
    assert.deepEqual(
      await keysOf(listEntries({ match }, { ...options, reverse: true })),
      wanted.toReversed(),
    );
  });
  await fc.assert(property, {
    seed: 27,
    numRuns: 12,
    examples: [[["*", "a"], "b"], [["*", "*", 0], 0]],
  });
});

Deno.test("a match skips what cannot match, and a mirror or delete keeps within it", async () => {
  const tenant = (id: number) =>
    Object.entries({ logs: 1000, orders: 3, users: 1000 })
      .flatMap(([kind, length]) =>
        numbered(length).map(([, n]) => ({ key: ["t", id, kind, n as number], value: n }))
      );
  await using file = await tempKv([0, 1, 2, 3, 4].flatMap(tenant));
  const { kv, tally } = counting(file);
  for (
    const read of [
      () => Array.fromAsync(scan(ORDERS, { kv })),
      () => keysOf(listEntries(ORDERS, { kv })),
      () => keysOf(listEntries(ORDERS, { kv, reverse: true })),
    ]
  ) {
    tally.entries = 0;
    assert.equal((await read()).length, 15);
    assert(tally.entries < 1000, `${tally.entries} of 10,015 were read`);
  }
  await using other = await tempKv([[["t", 2, "logs", "x"], 1], [["t", 9, "orders"], 1]]);
  const mirrored = await copy(file, other, { selector: ORDERS, mirror: true });
  assert.deepEqual(mirrored, { ok: true, count: 15, skipped: 0, deleted: 1 });
  assert.equal((await multiDelete(ORDERS, { kv: other })).count, 15);
  assert.deepEqual(await listed(other), [[["t", 2, "logs", "x"], 1]]);

  const stop = new AbortController();
  let passes = 0;
  await copy(file, other, {
    selector: ORDERS,
    follow: stop.signal,
    onPass() {
      if (passes++ > 0) return;
      file.atomic().set(["t", 7, "logs"], 1).set(["t", 7, "orders"], 1).commit().then(() =>
        stop.abort()
      );
    },
  });
  assert.equal((await wipe({ kv: other })).count, 17);
});

Deno.test("a search that reads in parallel gives key order, and stops at its limit", async () => {
  const text = "x".repeat(9000);
  await using file = await tempKv(numbered(20_000, "n", (n) => ({ n, text: n > 13_000 && text })));
  const { kv, tally } = counting(file);
  const exclude = { start: ["n", 5000], end: ["n", 6000] };
  const found = async (where: string[], limit?: number) => {
    const filter = new Filter({ where });
    return (await keysOf(findEntries({ prefix: [] }, { kv, exclude, filter, limit }))).map((
      [, n],
    ) => n);
  };
  const ids = [...Array(20_000).keys()].toSpliced(5000, 1000);
  assert.deepEqual(await found(["n >= 50"], 2), [50, 51]);
  // Each of the two ranges is read a page or two ahead.
  assert(tally.entries < 5000, `${tally.entries} of 19,000 were read`);
  assert.deepEqual(await found(["n != 7000"]), ids.filter((n) => n !== 7000));
});

onEveryStore("a delete with a condition spares an entry that stops matching", async ({ kv }) => {
  await multiSet(numbered(300, "n", (n) => ({ draft: n % 2 === 0 })), { kv });
  const atomic = kv.atomic().set(["n", 0], { draft: false }).set(["n", 2], { draft: true });
  // It has read the first entries, and has committed nothing.
  let changing: Promise<unknown> | undefined;
  const onProgress = () => void (changing ??= atomic.commit());
  const filter = new Filter({ where: ["draft = true"] });
  const result = await deleteMatches({ prefix: ["n"] }, filter, { kv, onProgress });
  await changing;
  assert.deepEqual(result, { ok: true, count: 149, skipped: 1 });
  assert.deepEqual((await listed(kv)).slice(0, 3).map(([key]) => key[1]), [0, 1, 3]);
});
