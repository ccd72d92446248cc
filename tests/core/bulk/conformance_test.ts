// What every store's verbs must do alike.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { bulkError } from "../../support/bulk_error.ts";
import { type Subject, SUBJECTS } from "./subjects.ts";

const rows = ({ key }: Subject, length: number, group = "user", value = (i: number) => `v${i}`) =>
  Array.from({ length }, (_, i) => [key(group, i), value(i)] as const);
const keysOf = <Key>(entries: (readonly [Key, string])[]) => entries.map(([key]) => key);
const valuesOf = (entries: (readonly [unknown, string])[]) => entries.map(([, value]) => value);

const CASES: Record<string, (subject: Subject) => Promise<void>> = {
  async "writes from every kind of source, and reads in the order asked"(subject) {
    const { verbs, key } = subject;
    const entries = rows(subject, 2500);
    const sources = [
      new Map(entries.slice(0, 500)),
      entries.slice(500, 1500).values().map(([key, value]) => ({ key, value })),
      ReadableStream.from(entries.slice(1500)),
    ];
    const results = await Promise.all(sources.map((source) => verbs.multiSet(source)));
    assert.deepEqual(results, [500, 1000, 1000].map((count) => ({ ok: true, count })));
    assert.deepEqual(await verbs.multiGet([key("user", "none"), ...keysOf(entries).reverse()]), [
      null,
      ...valuesOf(entries).reverse(),
    ]);
  },

  async "does nothing for nothing"({ verbs, under }) {
    const nothing = { ok: true, count: 0 };
    assert.deepEqual(await verbs.multiSet([]), nothing);
    assert.deepEqual(await verbs.multiDelete([]), nothing);
    assert.deepEqual(await verbs.wipe(), nothing);
    assert.deepEqual([await verbs.multiGet([]), await verbs.count(under("user"))], [[], 0]);
  },

  async "keeps text as it is"({ verbs, key }) {
    const values = ["", "123", "null", "OK", '{"a":1}', "\ufeffé東😀\0\r\n", "x".repeat(60_000)];
    const entries = values.map((value, i) => [key("é 東{/", i), value] as const);
    await verbs.multiSet(entries);
    assert.deepEqual(await verbs.multiGet(keysOf(entries)), values);
  },

  async "lets the later value of a key win"(subject) {
    const entries = rows(subject, 1500);
    const stale = rows(subject, 1500, "user", () => "old");
    assert.equal((await subject.verbs.multiSet([stale[0], ...stale, ...entries])).count, 3001);
    assert.deepEqual(await subject.verbs.multiGet(keysOf(entries)), valuesOf(entries));
  },

  async "reports a bad entry and writes the others"(subject) {
    const { verbs, key } = subject;
    const bad = [[key("bad", 1), Symbol()], [null, "value"]] as never[];
    const result = await verbs.multiSet(rows(subject, 1200).toSpliced(600, 0, ...bad));
    assert.deepEqual([result.ok, result.count, result.errors?.length], [false, 1200, 2]);
    assert.deepEqual(new Set(result.failedKeys), new Set([key("bad", 1), null]));
    assert.equal(await verbs.countAll(), 1200);
  },

  async "counts, deletes and wipes"(subject) {
    const { verbs, key, under } = subject;
    await verbs.multiSet([...rows(subject, 2500), ...rows(subject, 30, "users")]);
    assert.deepEqual([await verbs.count(under("user")), await verbs.countAll()], [2500, 2530]);
    const listed = await verbs.multiDelete([key("user", 0), key("user", "none")]);
    assert.deepEqual(listed, { ok: true, count: 2 });
    assert.deepEqual(await verbs.multiDelete(under("user")), { ok: true, count: 2499 });
    assert.deepEqual(await verbs.wipe(), { ok: true, count: 30 });
    assert.equal(await verbs.countAll(), 0);
  },

  async "takes a prefix literally"(subject) {
    const groups = ["user[1]*", "user1", "user[1]x", "a?", "ab", "a\\", "a\\b"];
    await subject.verbs.multiSet(groups.flatMap((group) => rows(subject, 2, group)));
    for (const group of ["user[1]*", "a?", "a\\"]) {
      assert.equal((await subject.verbs.multiDelete(subject.under(group))).count, 2);
    }
    assert.equal(await subject.verbs.countAll(), 8);
  },

  async "refuses a slip that could empty the store"(subject) {
    const { verbs } = subject;
    await verbs.multiSet(rows(subject, 3));
    const slips = [undefined, null, "user", "", {}, { prefix: "" }, { prefix: undefined }];
    for (const slip of [...slips, { match: "" }, { prefix: "user", match: "*" }]) {
      await assert.rejects(verbs.multiDelete(slip as never), TypeError);
    }
    await assert.rejects(verbs.wipe(subject.under("other")), TypeError);
    assert.equal(await verbs.countAll(), 3);
  },

  async "takes expireIn in milliseconds, an entry's own first"({ verbs, key, collect }) {
    const [short, long] = [key("ttl", "short"), key("ttl", "long")];
    await verbs.multiSet([[short, "a"], { key: long, value: "b", expireIn: 600_000 }], {
      expireIn: 1,
    });
    await sleep(20);
    await collect?.();
    assert.deepEqual(await verbs.multiGet([short, long]), [null, "b"]);
  },

  async "reports progress"(subject) {
    const seen: unknown[] = [];
    await subject.verbs.multiSet(rows(subject, 2500), {
      concurrency: 1,
      onProgress: (progress) => seen.push(progress),
    });
    const { batch = 1000 } = subject;
    assert.deepEqual(seen, [batch, 2 * batch, 2500].map((done) => ({ done, failed: 0 })));
  },

  async "says what was applied when the source throws"(subject) {
    function* broken() {
      yield* rows(subject, 1500);
      throw new Error("source broke");
    }
    const error = await bulkError(subject.verbs.multiSet(broken()), /source broke/);
    assert.deepEqual([error.applied, error.unknown, await subject.verbs.countAll()], [
      1500,
      0,
      1500,
    ]);
  },

  async "stops at an abort"(subject) {
    const { verbs, batch = 1000 } = subject;
    const controller = new AbortController();
    const { signal } = controller;
    const options = { signal, concurrency: 1, onProgress: () => controller.abort() };
    const error = await bulkError(verbs.multiSet(rows(subject, 5000), options), /abort/);
    assert.deepEqual([error.applied, error.unknown], [batch, 0]);
    await bulkError(verbs.wipe({ signal }), /abort/);
    assert.equal(await verbs.countAll(), batch);
  },
};

for (const [store, open] of Object.entries(SUBJECTS)) {
  Deno.test(store, async (t) => {
    await using own = new AsyncDisposableStack();
    const subject = await open(own);
    assert.equal(await subject.verbs.countAll(), 0, "The suite runs only on an empty database");
    for (const [name, check] of Object.entries(CASES)) {
      await t.step(name, () => check(subject).finally(() => subject.verbs.wipe()));
    }
  });
}
