import { Operation } from "../../core/bulk/operation.ts";
import { traced } from "../../core/telemetry/bulk.ts";
import { borrowStore, type KvOperation } from "../bulk/options.ts";
import { Selection } from "../bulk/read/selection.ts";
import type { KvSelectors } from "../bulk/read/selector.ts";
import { snapshotOf } from "../bulk/read/snapshot.ts";
import type { ListEntriesOptions } from "../inspect/list_entries.ts";
import { readInOrder } from "../inspect/read_in_order.ts";
import type { ValueOrBlob } from "../inspect/value_or_blob.ts";
import type { Filter } from "./filter.ts";

export interface FindOptions extends ListEntriesOptions {
  filter?: Pick<Filter, "matches">;
  /** Read one snapshot, where the store has them. */
  snapshot?: boolean;
}

/** Like `listEntries`, for the entries that pass `filter`. Its `limit` counts those. */
export function findEntries(
  selectors: KvSelectors,
  options: FindOptions,
): AsyncGenerator<ValueOrBlob[], void> {
  const selection = new Selection(selectors, options.exclude);
  return Operation.stream(traced("findEntries", options), async function* (operation: KvOperation) {
    const { store } = await borrowStore(options, operation);
    await using snapshot = options.snapshot ? await snapshotOf(store, operation) : undefined;
    yield* readInOrder(snapshot ?? store, operation, selection, options);
    await snapshot?.verify();
  });
}
