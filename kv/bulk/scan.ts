import { Operation } from "../../core/bulk/operation.ts";
import { traced } from "../../core/telemetry/bulk.ts";
import { borrowStore, checkKvOptions, type KvOperation, type KvOptions } from "./options.ts";
import type { Expiring } from "./read/decode_entries.ts";
import { type ExcludeOptions, Selection } from "./read/selection.ts";
import type { KvSelectors } from "./read/selector.ts";

/**
 * Reads every entry that selectors match, each once and in no set order. A large range is
 * split among several readers, which stay only a few pages ahead of the caller.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { scan } from "@scope/kvkit/kv";
 *
 * await using kv = await tempKv([[["order", 1], 30], [["order", 2], 12]]);
 * let total = 0;
 * for await (const { value } of scan<number>({ prefix: ["order"] }, { kv })) total += value;
 * assert.equal(total, 42);
 * ```
 */
export function scan<Value = unknown>(
  selectors: KvSelectors,
  options: KvOptions & ExcludeOptions = {},
): AsyncGenerator<Deno.KvEntry<Value> & Expiring, void> {
  checkKvOptions(options, ["exclude"]);
  const selection = new Selection(selectors, options.exclude);
  return Operation.stream(traced("scan", options), async function* (operation: KvOperation) {
    const { scanPages } = await import("./read/scan_pages.ts");
    const { store } = await borrowStore(options, operation);
    for await (const page of scanPages(store, operation, selection)) {
      for (const entry of page) {
        options.signal?.throwIfAborted();
        yield entry as Deno.KvEntry<Value>;
      }
      operation.noteRead(page.length);
    }
  });
}
