import { checkLimit } from "../../core/arguments.ts";
import { Operation } from "../../core/bulk/operation.ts";
import { traced } from "../../core/telemetry/bulk.ts";
import { borrowStore, checkKvOptions, type KvOperation, type KvOptions } from "../bulk/options.ts";
import { type ExcludeOptions, Selection } from "../bulk/read/selection.ts";
import type { KvSelectors } from "../bulk/read/selector.ts";
import type { ValueOrBlob } from "./value_or_blob.ts";

/** Options of {@linkcode listEntries}. */
export interface ListEntriesOptions extends KvOptions, ExcludeOptions {
  /**
   * Go from the last key to the first.
   * @default {false}
   */
  reverse?: boolean;
  /** Stop after this many. */
  limit?: number;
}

/**
 * Lists a store as `kvkit list` shows it: in key order, a page at a time, with each entry's expiry,
 * and with a blob as one entry whose content is not read. `scan` is faster for a whole store.
 *
 * @throws {BulkError} While iterating, if the store fails.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { tempKv } from "@scope/kvkit/fixtures";
 * import { listEntries, setBlob } from "@scope/kvkit/kv";
 *
 * await using kv = await tempKv([[["a"], 1]]);
 * await setBlob(["b"], new Uint8Array(200_000), { kv });
 * const pages = await Array.fromAsync(listEntries({ prefix: [] }, { kv, reverse: true }));
 * assert.deepEqual(pages.flat().map(({ kind }) => kind), ["blob", "value"]);
 * ```
 */
export function listEntries(
  selectors: KvSelectors,
  options: ListEntriesOptions = {},
): AsyncGenerator<ValueOrBlob[], void> {
  checkKvOptions(options, ["exclude", "reverse", "limit"]);
  checkLimit(options.limit);
  const selection = new Selection(selectors, options.exclude);
  return Operation.stream(traced("listEntries", options), async function* (operation: KvOperation) {
    const { readInOrder } = await import("./read_in_order.ts");
    const { store } = await borrowStore(options, operation);
    yield* readInOrder(store, operation, selection, options);
  });
}
