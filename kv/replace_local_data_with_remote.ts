import { Operation } from "../core/bulk/operation.ts";
import { schedule } from "../core/bulk/scheduler.ts";
import type { MultiResult, Progress } from "../core/bulk/types.ts";
import { Committer } from "./write/committer.ts";
import { connect, connectUrl } from "./store/connect.ts";
import { encodeKey } from "./codec/encode_key.ts";
import { type Expiry, expiryFunction } from "./write/expiry.ts";
import { toDelete, toSet } from "./write/mutation.ts";
import { listOnce, type Page } from "./read/read_page.ts";
import { scanPages } from "./read/scan_pages.ts";
import { checkSelector, coverage } from "./read/selector.ts";
import { Spool } from "./write/spool.ts";
import {
  checkKvOptions,
  isStore,
  type KvOperation,
  type KvOptions,
  withStore,
} from "./store/options.ts";

/** How far a pull has come. */
export interface PullProgress extends Progress {
  /** Entries read from the remote. `done` stays 0 until all are. */
  read: number;
}

/** Options of {@linkcode replaceLocalDataWithRemote}. `kv` is the local store. */
export interface PullOptions extends KvOptions {
  /**
   * Accept a remote that has no keys at all, and so empty the local store.
   * @default {false}
   */
  allowEmpty?: boolean;
  /** When the local entries expire. Their expiry at the remote cannot be read. */
  expireIn?: Expiry;
  /** Called after each batch. `done` counts entries written and then entries deleted. */
  onProgress?(progress: PullProgress): void;
}

/** What a pull did. `count` is the number of entries written. */
export type PullResult = MultiResult & {
  /** Local entries deleted because the remote does not have them. */
  deleted: number;
};

/**
 * Makes the local store, or the parts of it that `selectors` match, equal to the remote. Nothing
 * changes until the remote has been read to its end; then new entries are written, and only then
 * stale ones deleted. The remote is read page by page, so this is no point-in-time snapshot.
 *
 * @param remote An http(s) KV Connect URL, whose token is DENO_KV_ACCESS_TOKEN, or an open store.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { startRemoteKv, tempKv } from "@scope/kvkit/fixtures";
 * import { replaceLocalDataWithRemote } from "@scope/kvkit/kv";
 *
 * await using remote = await startRemoteKv([[["user", 1], "Ada"]]);
 * await using kv = await tempKv([[["user", 2], "stale"], [["draft"], "kept"]]);
 * const result = await replaceLocalDataWithRemote(remote.url, [{ prefix: ["user"] }], { kv });
 * assert.deepEqual(result, { ok: true, count: 1, deleted: 1 });
 * ```
 */
export async function replaceLocalDataWithRemote(
  remote: string | URL | Deno.Kv,
  selectors: readonly Deno.KvListSelector[] = [{ prefix: [] }],
  options: PullOptions = {},
): Promise<PullResult> {
  checkKvOptions(options, ["allowEmpty", "expireIn"]);
  const source = isStore(remote) ? remote : connectUrl(remote);
  if (source === options.kv) throw new TypeError("The remote and the local store are the same");
  if (!Array.isArray(selectors)) {
    throw new TypeError("The second argument is a list of selectors; options come third");
  }
  selectors.forEach(checkSelector);
  const expiryOf = expiryFunction(options.expireIn);
  if (selectors.length === 0) return { ok: true, count: 0, deleted: 0 };

  let read = 0;
  const onProgress = (progress: Progress) => options.onProgress?.({ ...progress, read });
  return await withStore({ ...options, onProgress }, async (local, operation) => {
    await using spool = new Spool();
    // The spool's own commits are not the caller's, so they are tallied apart.
    const reading = new Operation<Deno.KvKey>({ ...options, onProgress: undefined });
    await reading.run(async () => {
      using opened = typeof source === "string" ? await connect(source, reading) : undefined;
      const from = opened ?? source as Deno.Kv;
      await spool.fill(
        reading,
        scanEach(from, reading, selectors, (page) => {
          read += page.length;
          operation.reportProgress();
        }),
      );
      if (read === 0 && !options.allowEmpty) await refuseEmpty(from, reading);
    }).catch((error: Error) => Promise.reject(error.cause));
    reading.failedKeys.forEach((key, index) => operation.fail(key, reading.errors[index]));

    const writer = new Committer(local, operation, "set");
    await schedule(operation, writer, async (add) => {
      for await (const page of spool.pages(operation)) {
        await add(page, (entry) => toSet(operation, entry.key, entry.value, expiryOf(entry)));
      }
    });
    const count = operation.applied;
    await deleteStale(local, operation, selectors, writer.firstVersionstamp);
    return { ...operation.result(), count, deleted: operation.applied - count };
  });
}

async function refuseEmpty(remote: Deno.Kv, operation: KvOperation): Promise<void> {
  if ((await listOnce(remote, operation, { prefix: [] }, 1)).length > 0) return;
  throw new Error("The remote has no keys at all; set allowEmpty if that is intended");
}

/** Scans the selectors in turn. An entry that several match comes once. */
async function* scanEach(
  kv: Deno.Kv,
  operation: KvOperation,
  selectors: readonly Deno.KvListSelector[],
  onPage?: (page: Page) => void,
): AsyncGenerator<Page> {
  const earlier: ReturnType<typeof coverage>[] = [];
  for (const selector of selectors) {
    for await (const all of scanPages(kv, operation, selector)) {
      const page = earlier.length === 0 ? all : all.filter(({ key }) => {
        const encoded = encodeKey(key);
        return !earlier.some((covers) => covers(encoded));
      });
      onPage?.(page);
      if (page.length > 0) yield page;
    }
    earlier.push(coverage(selector));
  }
}

/**
 * Versionstamps only grow, so whatever is older than the pull's first commit did not come from the
 * remote. No list of the remote's keys is needed. A key that failed to be written keeps its value.
 */
function deleteStale(
  local: Deno.Kv,
  operation: KvOperation,
  selectors: readonly Deno.KvListSelector[],
  firstVersionstamp: string | undefined,
): Promise<void> {
  const failed = new Set(operation.failedKeys.map(encodeKey));
  return schedule(operation, new Committer(local, operation, "delete"), async (add) => {
    for await (const page of scanEach(local, operation, selectors)) {
      await add(page, ({ key, versionstamp }) => {
        const pulled = firstVersionstamp !== undefined && versionstamp >= firstVersionstamp;
        return pulled || failed.has(encodeKey(key)) ? undefined : toDelete(operation, key);
      });
    }
  });
}
