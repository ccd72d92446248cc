import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { startRemoteKv, tempKv } from "@scope/kvkit/fixtures";
import { copy, diff, type Difference, multiDelete, multiSet } from "@scope/kvkit/kv";
import { bulkError } from "../../support/bulk_error.ts";
import { numbered, testOnBoth } from "../../support/kv.ts";
import { backupOf, cryptoKey, HOUR } from "../../support/kv_backup.ts";

async function named(differences: AsyncIterable<Difference>): Promise<string[]> {
  return (await Array.fromAsync(differences, ({ key, kind }) => `${kind} ${key.join("/")}`)).sort();
}

testOnBoth(
  "diff lists what is missing, extra or changed, against a store or a backup",
  async (a) => {
    await using b = await tempKv(numbered(6000));
    assert.deepEqual(await named(diff(a, b)), []);
    // Among them the keys at which pages end.
    const gone = [0, 98, 99, 100, 1098, 5999].map((i) => ["n", i]);
    const added = [["a"], ...numbered(2500).map(([, i]) => ["n", 3000, i as number]), ["z"]];
    await multiDelete(gone, { kv: b });
    await multiSet([...added, ["n", 1097], ["n", 1099]].map((key) => [key, "b"]), { kv: b });
    const expected = (inA: string, inB: string) =>
      [
        ...gone.map((key) => `${inA} ${key.join("/")}`),
        ...added.map((key) => `${inB} ${key.join("/")}`),
        "changed n/1097",
        "changed n/1099",
      ].sort();
    const backup = await backupOf(b);
    for (const other of [b, backup, backup + backup]) {
      assert.deepEqual(await named(diff(a, other)), expected("missing", "extra"));
      assert.deepEqual(await named(diff(other, a)), expected("extra", "missing"));
    }
    for await (const _ of diff(a, b)) break;
    for await (const _ of diff(a, new Blob([backup]))) break;
  },
  numbered(6000),
);

Deno.test("values compare by content", async () => {
  const ring = (...ids: number[]) => {
    const links = ids.map((id) => ({ id, next: {} }));
    links.forEach((link, i) => link.next = links[(i + 1) % ids.length]);
    return links[0];
  };
  const shared = { a: 1 };
  const same = [
    [{ a: 1, b: 2 }, { b: 2, a: 1 }],
    [new Set([1, { a: 1 }, { a: 2 }]), new Set([{ a: 2 }, { a: 1 }, 1])],
    [
      new Map<unknown, number>([["k", 1], [{}, 2], [{}, 3]]),
      new Map<unknown, number>([[{}, 3], [{}, 2], ["k", 1]]),
    ],
    [[shared, shared], [{ a: 1 }, { a: 1 }]],
    ["€a".slice(1), "a"],
    [[1, 0.5].slice(0, 1), [1]],
    [new Uint16Array([1, 2]).subarray(1), new Uint16Array([2])],
    [[NaN, new Date(NaN)], [NaN, new Date(NaN)]],
    [ring(1, 2), ring(1, 2)],
    [new Deno.KvU64(1n), new Deno.KvU64(1n)],
  ];
  const different = [
    [0, -0],
    [1, 1n],
    [null, undefined],
    [{ a: undefined }, { b: undefined }],
    [{ a: 1 }, { a: 1, b: 1 }],
    [Array(1), Array(2)],
    [Array(1), [undefined]],
    [[1, 2], [2, 1]],
    [[], {}],
    [new Date(1), new Date(2)],
    [/a/, /a/g],
    [Object(1), Object(2)],
    [new Deno.KvU64(1n), new Deno.KvU64(2n)],
    [new Uint8Array([1]), new Int8Array([1])],
    [new Uint8Array([1]), new Uint8Array([2])],
    [new Uint8Array([1]).buffer, new Uint8Array([2]).buffer],
    [new Error("a", { cause: 1 }), new Error("a", { cause: 2 })],
    [new Set([{ a: 1 }, { a: 1 }]), new Set([{ a: 1 }, { a: 2 }])],
    [new Set([1]), new Set([{}])],
    [new Map([[1, 1]]), new Map([[1, 2]])],
    [ring(1, 2), ring(1, 2, 3)],
  ];
  const side = (index: number) => [
    ...numbered(same.length, "same", (i) => same[i][index]),
    ...numbered(different.length, "different", (i) => different[i][index]),
  ];
  await using a = await tempKv(side(0));
  await using b = await tempKv(side(1));
  const expected = different.map((_, i) => `changed different/${i}`).sort();
  for (const [one, other] of [[a, b], [b, a], [await backupOf(a), b]] as const) {
    assert.deepEqual(await named(diff(one, other)), expected);
  }
});

Deno.test("a CryptoKey is copied between files as Deno keeps it, and compared", async () => {
  await using a = await tempKv([[["key"], await cryptoKey()], [["plain"], 1]]);
  await using b = await tempKv();
  assert.deepEqual(await copy(a, b), { ok: true, count: 2, skipped: 0 });
  const { value } = await a.get(["key"]);
  assert.equal((await b.get<object>(["key"])).value!.constructor, (value as object).constructor);
  assert.deepEqual(await named(diff(a, b)), []);
  await b.set(["key"], await cryptoKey());
  // Deno 2.5 keeps an empty object in its place.
  assert.deepEqual(await named(diff(a, b)), value instanceof CryptoKey ? ["changed key"] : []);
});

Deno.test("an entry on the point of expiring is not missed, and one brought back is extra", async () => {
  await using a = await tempKv([
    { key: ["fading"], value: 1, expireIn: 900 },
    { key: ["session"], value: 1, expireIn: HOUR },
  ]);
  await using empty = await tempKv();
  const backup = await backupOf(a);
  assert.deepEqual(await named(diff(a, empty)), ["missing session"]);
  assert.deepEqual(await named(diff(backup, empty)), ["missing session"]);
  const old = backup.replaceAll(/"expiresAt":\d+/g, '"expiresAt":1');
  assert.deepEqual(await named(diff(old, a)), ["extra session"]);
});

Deno.test("a cut backup, a failing store or a slip never passes for no difference", async () => {
  await using kv = await tempKv(numbered(3000));
  await using remote = await startRemoteKv(numbered(3000), {
    fault: ({ number }) => number === 3 ? { status: 400, message: "down" } : undefined,
  });
  await bulkError(named(diff(kv, remote.kv)), /down/);
  const cut = (await backupOf(kv)).split("\n").slice(0, 1000).join("\n");
  await bulkError(named(diff(cut, kv)), /incomplete/);
  await bulkError(named(diff("./backup.ndjson", kv)), /not an export: it seems to be plain text/);
  assert.throws(() => diff(cut, cut), TypeError);
  assert.throws(() => diff(kv, Promise.resolve(kv) as never), TypeError);
});

Deno.test("a diff of remotes reads each entry once, with many requests at a time", async () => {
  await using a = await startRemoteKv(numbered(20_000));
  await using b = await startRemoteKv(numbered(20_000));
  let [open, mostOpen] = [0, 0];
  b.fault = a.fault = async () => {
    mostOpen = Math.max(mostOpen, ++open);
    await sleep(20);
    open--;
  };
  assert.deepEqual(await named(diff(a.kv, b.kv)), []);
  assert(mostOpen >= 4, `${mostOpen} requests at once`);
  assert(
    b.requests.read <= a.requests.read && a.requests.read <= 50,
    `${a.requests.read} requests`,
  );
});
