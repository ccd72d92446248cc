// Each trial sets its scene in a calm, makes one call beside a hazard, and judges it in a calm again.
import assert from "node:assert/strict";
import * as kit from "@scope/kvkit";
import { until } from "../support/valkey.ts";
import type { Hazard, LiveStore, Result } from "./live_store.ts";
import * as scene from "./scene.ts";
import { BRIEF, DATA, entriesUnder, fill, pathsUnder, present, SIZE, STILL } from "./scene.ts";

export interface Stage {
  /** It holds the scene. */
  store: LiveStore;
  hazard: Hazard;
  own: AsyncDisposableStack;
}

export interface Trial<Value = never> {
  call(): Promise<Value>;
  /** Checks a call that was reported as a success. */
  right(value: Value, after?: { isRerun: boolean }): unknown;
  /** Checks what a call that failed has left, and what it said of that. */
  harmless?(report: kit.BulkError<unknown> | Result): unknown;
  /** Whether it writes to the store that meets the hazard. */
  writes?: boolean;
  /** Whether it changes nothing, and `right` asks no store. */
  repeatable?: boolean;
}

/** Gives nothing for a verb that the store does not have. */
export type Arrange = (stage: Stage) => Promise<Trial<unknown> | undefined>;

const trial = <Value>(parts: Trial<Value>) => Promise.resolve(parts as Trial<unknown>);
const sorted = (keys: unknown[]) => keys.map(String).sort();
const bytesOf = (stream: ReadableStream<Uint8Array>) => new Response(stream).bytes();

/** A failure's tally must bound what happened: `done` entries. */
function assertTally(report: kit.BulkError<unknown> | Result, done: number): void {
  const [least, unknown] = "ok" in report ? [report.count, 0] : [report.applied, report.unknown];
  assert.ok(done >= least && done <= least + unknown, `${done} after ${Deno.inspect(report)}`);
}

/** Checks a peer that has been sent the scene. */
async function assertArrived(peer: LiveStore, { store, hazard }: Stage): Promise<void> {
  await scene.assertScene(peer, DATA, hazard);
  if (store.revealsExpiry) await until(async () => await peer.count(BRIEF) === 0);
}

/** A call that brings a scene of its own, under `root`, from a peer into the store. */
async function inbound(
  { store, hazard, own }: Stage,
  root: string[],
  prepare: (peer: LiveStore) => Promise<() => Promise<Result>> | (() => Promise<Result>),
) {
  const peer = await store.peer(own);
  await scene.setScene(peer, root);
  return trial({
    writes: true,
    call: await prepare(peer),
    right: () => scene.assertScene(store, root, hazard),
    harmless: () => scene.assertUntorn(store, root),
  });
}

async function deletion({ store }: Stage, prefix: string[], what: unknown) {
  await fill(store, prefix);
  return trial({
    writes: true,
    call: () => store.multiDelete(what as never),
    async right({ count }, after) {
      assert.equal(await present(store, prefix), 0);
      if (!after?.isRerun) assert.equal(count, SIZE);
    },
    harmless: async (report) => assertTally(report, SIZE - await present(store, prefix)),
  });
}

/** A diff with a peer that lacks half of the entries, which are of `kind`, and has changed one. */
async function comparison(
  { store, own }: Stage,
  kind: "missing" | "extra",
  sidesOf: (peer: LiveStore) => unknown[] | Promise<unknown[]>,
) {
  const peer = await store.peer(own);
  const paths = pathsUnder(STILL);
  await peer.multiSet([...entriesUnder(STILL, SIZE / 2), [paths[0], "another value"]]);
  const expected = paths.slice(SIZE / 2).map((path) => `${kind} ${store.key(path)}`);
  expected.push(`changed ${store.key(paths[0])}`);
  const [a, b] = await sidesOf(peer) as never[];
  return trial({
    repeatable: true,
    call: () => Array.fromAsync(kit.diff(a, b, { selector: store.under(STILL) })),
    right(found) {
      assert.deepEqual(sorted(found.map(({ kind, key }) => `${kind} ${key}`)), sorted(expected));
    },
  });
}

/** Each of these changes only keys of its own, so they can run at once. */
export const SIDE_BY_SIDE: Record<string, Arrange> = {
  multiSet: ({ store }) =>
    trial({
      writes: true,
      call: () => store.multiSet(entriesUnder(["set"])),
      async right({ count }) {
        assert.deepEqual([count, await present(store, ["set"])], [SIZE, SIZE]);
      },
      harmless: async (report) => assertTally(report, await present(store, ["set"])),
    }),

  multiGet: ({ store }) =>
    trial({
      repeatable: true,
      call: () => store.multiGet(pathsUnder(STILL)),
      right: (values) => assert.deepEqual(values, entriesUnder(STILL).map(([, value]) => value)),
    }),

  "multiDelete of keys": (stage) =>
    deletion(stage, ["listed"], pathsUnder(["listed"]).map(stage.store.key)),

  "multiDelete by prefix": (stage) => deletion(stage, ["matched"], stage.store.under(["matched"])),

  async updateEach({ store }) {
    if (store.kind !== "kv") return;
    const prefix = ["updated"];
    await fill(store, prefix);
    const changedOnce = async () =>
      (await store.multiGet(pathsUnder(prefix))).filter((value, at) => {
        assert.match(String(value), new RegExp(`^value ${at}!?$`));
        return String(value).endsWith("!");
      }).length;
    return trial({
      writes: true,
      call: () =>
        kit.updateEach({ prefix }, ({ value }) => ({ value: `${value}!` }), { kv: store.handle }),
      right: async ({ count }) => assert.deepEqual([count, await changedOnce()], [SIZE, SIZE]),
      async harmless(report) {
        assertTally(report, await changedOnce());
        // Calling again is not meant to be harmless here.
        await fill(store, prefix);
      },
    });
  },

  count: ({ store }) =>
    trial({
      repeatable: true,
      call: () => store.count(STILL),
      right: (count) => assert.equal(count, SIZE),
    }),

  scan: async ({ store }) =>
    store.scan && await trial({
      repeatable: true,
      call: () => store.scan!(STILL),
      right(keys) {
        assert.deepEqual([...new Set(sorted(keys))], sorted(pathsUnder(STILL).map(store.key)));
      },
    }),

  async "copy out"(stage) {
    const { store, own } = stage;
    const peer = await store.peer(own);
    return trial({
      call: () => kit.copy(store.handle, peer.handle, { selector: store.under(DATA) }),
      right: () => assertArrived(peer, stage),
      harmless: () => scene.assertUntorn(peer, DATA),
    });
  },

  "copy in": (stage) =>
    inbound(stage, scene.COPIED, (peer) => () => kit.copy(peer.handle, stage.store.handle)),

  async export(stage) {
    const { store, own } = stage;
    const peer = await store.peer(own);
    return trial({
      call: () => bytesOf(store.exportEntries(DATA)),
      async right(backup) {
        assert.deepEqual((await peer.importEntries(backup)).errors, undefined);
        await assertArrived(peer, stage);
      },
    });
  },

  import: (stage) =>
    inbound(stage, scene.IMPORTED, async (peer) => {
      const backup = await bytesOf(peer.exportEntries(scene.IMPORTED));
      return () => stage.store.importEntries(backup);
    }),

  "diff with a store": (stage) =>
    comparison(stage, "missing", (peer) => [stage.store.handle, peer.handle]),

  "diff with a backup": (stage) =>
    comparison(
      stage,
      "extra",
      async (peer) => [await bytesOf(peer.exportEntries(STILL)), stage.store.handle],
    ),
};

/** Each of these concerns the whole store, and has it to itself. */
export const ALONE: Record<string, Arrange> = {
  countAll: ({ store, hazard }) =>
    trial({
      repeatable: true,
      call: () => store.countAll(),
      right(count) {
        const total = SIZE + scene.BUSY.length + scene.CACHED.length;
        const least = total - (hazard.evicts ? scene.CACHED.length : 0);
        const most = total + (hazard.addsKeys ? scene.HAZARD_KEYS : 0);
        assert.ok(count >= least && count <= most, `${count} is not from ${least} to ${most}`);
      },
    }),

  async pull(stage) {
    const { store } = stage;
    if (store.kind !== "kv") return;
    const { right, ...pull } = await inbound(
      stage,
      ["pulled"],
      (peer) => () => kit.replaceLocalDataWithRemote(peer.handle, undefined, { kv: store.handle }),
    );
    return trial({
      ...pull,
      async right(result) {
        await right(result);
        assert.equal(await present(store, STILL), 0);
      },
    });
  },

  wipe: ({ store }) =>
    trial({
      writes: true,
      call: () => store.wipe(),
      async right() {
        assert.equal(await present(store, STILL), 0);
        for (const path of scene.CACHED) assert.equal(await store.readRecord(path), null);
      },
    }),
};
