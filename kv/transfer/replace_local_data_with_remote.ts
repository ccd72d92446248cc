import { checkKvOptions } from "../bulk/options.ts";
import { EVERYTHING } from "../bulk/read/selection.ts";
import type { KvSelectors } from "../bulk/read/selector.ts";
import type { PullOptions, PullResult } from "./pull.ts";

/**
 * Makes the local store, or the parts of it that `selectors` match, equal to the remote. It is a
 * `copy` with `mirror` in which nothing changes until the remote has been read to its end. Then the
 * entries that differ are written, and only then, if no key has failed, stale ones deleted. Expiry
 * is kept where the source reveals it (see `openKv`), which a URL does not.
 *
 * @param remote An http(s) KV Connect URL, whose token is DENO_KV_ACCESS_TOKEN, or an open store.
 * @throws {BulkError} If either store fails, if both are one, or if the remote has no keys at all.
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
  selectors: KvSelectors = EVERYTHING,
  options: PullOptions = {},
): Promise<PullResult> {
  checkKvOptions(options, ["allowEmpty", "exclude", "expireIn", "dryRun", "onDelete"]);
  return await (await import("./pull.ts")).pull(remote, selectors, options);
}
