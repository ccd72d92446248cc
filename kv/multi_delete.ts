import { isSource } from "../core/arguments.ts";
import { schedule } from "../core/bulk/scheduler.ts";
import type { MultiResult, Source } from "../core/bulk/types.ts";
import { Committer } from "./write/committer.ts";
import { toDelete } from "./write/mutation.ts";
import { scanPages } from "./read/scan_pages.ts";
import { checkKeys, checkSelector } from "./read/selector.ts";
import { snapshotKey } from "./write/copy_input.ts";
import { checkKvOptions, type KvOptions, withStore } from "./store/options.ts";

/**
 * Deletes a list of keys, or everything that a selector matches. A listed key counts as applied
 * whether or not it existed.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { multiDelete } from "@scope/kvkit/kv";
 *
 * await using kv = await tempKv([[["log", 1], "a"], [["log", 2], "b"], [["log", 3], "c"]]);
 * await multiDelete([["log", 1]], { kv });
 * assert.deepEqual(await multiDelete({ prefix: ["log"] }, { kv }), { ok: true, count: 2 });
 * ```
 */
export async function multiDelete(
  keysOrSelector: Source<Deno.KvKey> | Deno.KvListSelector,
  options: KvOptions = {},
): Promise<MultiResult> {
  checkKvOptions(options);
  if (isSource(keysOrSelector) || typeof keysOrSelector !== "object") checkKeys(keysOrSelector);
  else checkSelector(keysOrSelector);
  return await withStore(options, async (kv, operation) => {
    await schedule(operation, new Committer(kv, operation, "delete"), async (add) => {
      if (isSource(keysOrSelector)) {
        return add(keysOrSelector, (key) => toDelete(operation, snapshotKey(key)));
      }
      for await (const page of scanPages(kv, operation, keysOrSelector)) {
        await add(page, ({ key }) => toDelete(operation, key));
      }
    });
    return operation.result();
  });
}

/**
 * Deletes every entry of the store. There is no way back. Queued messages are not entries, and stay.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { wipe } from "@scope/kvkit/kv";
 *
 * await using kv = await tempKv([[["user", 1], "Ada"], [["visits"], 7]]);
 * assert.deepEqual(await wipe({ kv }), { ok: true, count: 2 });
 * ```
 */
export function wipe(options: KvOptions = {}): Promise<MultiResult> {
  return multiDelete({ prefix: [] }, options);
}
