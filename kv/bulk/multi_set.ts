import { checkExpiry, checkSource, toEntry } from "../../core/arguments.ts";
import type { EntryInput, MultiResult, Source } from "../../core/bulk/types.ts";
import { traced } from "../../core/telemetry/bulk.ts";
import { checkKvOptions, type KvOptions, withStore } from "./options.ts";

/** Options of {@linkcode multiSet}. */
export interface MultiSetOptions extends KvOptions {
  /** Milliseconds until the entries expire. An entry's own `expireIn` comes first. */
  expireIn?: number;
}

/**
 * Writes many entries, in commits packed as full as the store allows, several at once. An entry
 * that the store refuses is in `failedKeys`, and every other is written. If a key comes twice,
 * the later value wins.
 *
 * @throws {BulkError} If the store fails, or an entry has a field that would be ignored.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { multiSet } from "@scope/kvkit/kv";
 *
 * await using kv = await tempKv();
 * const result = await multiSet([[["user", 1], "Ada"], [["user", 2], "Grace"]], { kv });
 * assert.deepEqual(result, { ok: true, count: 2 });
 * ```
 */
export async function multiSet(
  entries: Source<EntryInput<Deno.KvKey, unknown>>,
  options: MultiSetOptions = {},
): Promise<MultiResult> {
  checkKvOptions(options, ["expireIn"]);
  checkSource(entries, "entries");
  checkExpiry(options.expireIn);
  // Any other source runs the caller's code between entries, which may reuse its objects.
  const copies = !(Array.isArray(entries) || entries instanceof Map || entries instanceof Set);
  const { schedule } = await import("../../core/bulk/scheduler.ts");
  const { copyKey } = await import("../database/codec/copy_input.ts");
  const { Committer } = await import("./write/committer.ts");
  const { toSet } = await import("./write/write_job.ts");
  return await withStore(traced("multiSet", options), async (store, operation) => {
    await schedule(operation, new Committer(store, operation), (add) =>
      add(entries, (input) => {
        const entry = toEntry(input, options.expireIn);
        try {
          return toSet(store, entry, copies);
        } catch (reason) {
          operation.fail(copies ? copyKey(entry.key) : entry.key, reason);
        }
      }));
    return operation.result();
  });
}
