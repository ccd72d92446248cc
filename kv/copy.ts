import { checkOptions } from "../core/arguments.ts";
import { Operation } from "../core/bulk/operation.ts";
import { schedule } from "../core/bulk/scheduler.ts";
import type { BulkOptions, MultiResult } from "../core/bulk/types.ts";
import { Committer } from "./write/committer.ts";
import { type Expiry, expiryFunction } from "./write/expiry.ts";
import { isSameStore } from "./store/is_same_store.ts";
import { toSet } from "./write/mutation.ts";
import { scanPages } from "./read/scan_pages.ts";
import { checkSelector } from "./read/selector.ts";
import { isStore } from "./store/options.ts";

/** Options of a copy between Deno KV stores. */
export interface KvCopyOptions extends BulkOptions {
  /**
   * The entries to copy.
   * @default {{ prefix: [] }}
   */
  selector?: Deno.KvListSelector;
  /**
   * Replace keys that exist at the destination, instead of skipping them.
   * @default {false}
   */
  overwrite?: boolean;
  /** When the copies expire. The expiry of the originals cannot be read. */
  expireIn?: Expiry;
}

/**
 * Copies entries from one Deno KV store to another, local or remote. Keys that exist are skipped,
 * so a rerun resumes. If both handles lead to one store, every key is skipped.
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
  checkOptions(options, ["selector", "overwrite", "expireIn"]);
  const { selector = { prefix: [] }, overwrite } = options;
  checkSelector(selector);
  const expiryOf = expiryFunction(options.expireIn);
  return await new Operation<Deno.KvKey>(options).run(async (operation) => {
    // Writing an entry over itself would drop its expiry, and could undo a newer write.
    const ontoItself = await isSameStore(from, to, operation);
    await schedule(
      operation,
      new Committer(to, operation, overwrite ? "set" : "insert"),
      async (add) => {
        for await (const page of scanPages(from, operation, selector)) {
          if (ontoItself) operation.skipped += page.length;
          else {await add(
              page,
              (entry) => toSet(operation, entry.key, entry.value, expiryOf(entry)),
            );}
        }
      },
    );
    return { ...operation.result(), skipped: operation.skipped };
  });
}
