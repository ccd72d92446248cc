import type { MultiResult } from "../../core/bulk/types.ts";
import { traceWhole } from "../../core/telemetry/bulk.ts";
import { isStore } from "../bulk/options.ts";
import type { KvCopyOptions } from "./copy_store.ts";

/**
 * Copies entries from one Deno KV store to another, local or remote. Keys that exist are skipped,
 * so a rerun resumes; `mirror` makes the two equal instead, and `follow` keeps them so. If both
 * handles lead to one store, every key is skipped. Expiry is kept where the source reveals it (see
 * `openKv`). A file or a server from `openKv` is read as one snapshot.
 *
 * @throws {BulkError} If either store fails.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { startRemoteKv, tempKv } from "@scope/kvkit/fixtures";
 * import { copy } from "@scope/kvkit/kv";
 *
 * await using local = await tempKv([[["user", 1], "Ada"]]);
 * await using remote = await startRemoteKv();
 * assert.deepEqual(await copy(local, remote.kv), { ok: true, count: 1, skipped: 0 });
 * ```
 */
export async function copy(
  from: Deno.Kv,
  to: Deno.Kv,
  options: KvCopyOptions = {},
): Promise<MultiResult> {
  if (!isStore(from) || !isStore(to)) throw new TypeError("Both ends must be an open Deno.Kv");
  const { copyStore } = await import("./copy_store.ts");
  return await traceWhole("copy", options, (options) => copyStore(from, to, options), from, to);
}
