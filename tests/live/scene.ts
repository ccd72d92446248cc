// What a store holds when a trial begins. The hazards change only the keys that are theirs.
import assert from "node:assert/strict";
import type { Entry, LiveStore, Path } from "./live_store.ts";

/** More than one page and one batch, on every store. */
export const SIZE = 1200;
const DAY_MS = 86_400_000;

/** The prefix of all that follows. It is what the trials copy and export. */
export const DATA = ["data"];
/** Entries that nothing changes. */
export const STILL = [...DATA, "still"];
/** Records that exist throughout, and that an app keeps replacing. */
export const BUSY = [[...DATA, "busy", "a"], [...DATA, "busy", "b"]];
/** Records that expire tomorrow, and so can be evicted. */
export const CACHED = [[...DATA, "cached", "a"], [...DATA, "cached", "b"]];
/** Entries that an app adds and deletes. */
export const CHURN = [...DATA, "churn"];
/** Entries that expire within moments. */
export const BRIEF = [...DATA, "brief"];
/** The prefixes under which the same data is copied and imported into the store. */
export const [COPIED, IMPORTED] = [["copied"], ["imported"]];
/** The most entries that a hazard adds to a store. */
export const HAZARD_KEYS = 400;

export function entriesUnder(prefix: Path, length = SIZE): Entry[] {
  return Array.from({ length }, (_, index) => [[...prefix, String(index)], `value ${index}`]);
}

export const pathsUnder = (prefix: Path, length = SIZE): Path[] =>
  entriesUnder(prefix, length).map(([path]) => path);

export async function fill(store: LiveStore, prefix: Path): Promise<void> {
  assert.deepEqual(await store.multiSet(entriesUnder(prefix)), { ok: true, count: SIZE });
}

/** How many of the entries of `fill` are there. None may have another value. */
export async function present(store: LiveStore, prefix: Path): Promise<number> {
  const values = await store.multiGet(pathsUnder(prefix));
  assert.deepEqual(values.filter((value, at) => value !== null && value !== `value ${at}`), []);
  return values.filter((value) => value !== null).length;
}

/** Writes the data, with `root` in the place of its prefix. */
export async function setScene(store: LiveStore, root = DATA): Promise<void> {
  await fill(store, moved(STILL, root));
  for (const path of BUSY) await store.putRecord(moved(path, root), 1);
  for (const path of CACHED) await store.putRecord(moved(path, root), 1, DAY_MS);
}

/** Checks that the data is there, and that a record that may be absent is otherwise whole. */
export async function assertScene(store: LiveStore, root: Path, { evicts = false }): Promise<void> {
  assert.equal(await present(store, moved(STILL, root)), SIZE);
  for (const path of [...BUSY, ...CACHED]) {
    const version = await store.readRecord(moved(path, root));
    if (version === null && evicts && CACHED.includes(path)) continue;
    assert.equal(typeof version, "number", `${path} is ${version}`);
  }
}

/** Checks that a call that failed left no part of a record. */
export async function assertUntorn(store: LiveStore, root: Path): Promise<void> {
  await present(store, moved(STILL, root));
  for (const path of [...BUSY, ...CACHED]) {
    const version = await store.readRecord(moved(path, root));
    assert.notEqual(typeof version, "string", `${path} is ${version}`);
  }
}

export function moved(path: Path, root: Path): Path {
  return [...root, ...path.slice(DATA.length)];
}
