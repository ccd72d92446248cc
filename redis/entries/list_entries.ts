import { Operation } from "../../core/bulk/operation.ts";
import { itemJson } from "../export/line.ts";
import { emitted } from "../emitted.ts";
import { Endpoint } from "../endpoint.ts";
import { KeyReader } from "../read/key_reader.ts";
import { RedisSelection } from "../select/selection.ts";
import type { RawArgument, RedisStore } from "../store.ts";
import type { KeySelectors, RedisExcludeOptions } from "../types.ts";
import { checkListing } from "../verbs/arguments.ts";
import { readEntry, readPreview } from "./read_entry.ts";
import type { RedisListOptions, RedisText } from "./types.ts";

const KEYS_AT_ONCE = 100;

/** Gives nothing for a key that has gone since the scan. */
type Read = (name: RawArgument) => Promise<{ key: RedisText } | undefined> | { key: RedisText };

const READERS: Record<string, (from: Endpoint) => Read> = {
  none: () => (name) => ({ key: itemJson(name) }),
  start: (from) => (name) => readPreview(from, name),
  whole: (from) => readEntry.bind(null, new KeyReader(from)),
};

export function listEntries(
  store: RedisStore,
  selectors?: KeySelectors,
  options: RedisListOptions & RedisExcludeOptions = {},
): AsyncGenerator<{ key: RedisText }[], void> {
  checkListing(selectors, options);
  const { values = "whole" } = options;
  const selection = new RedisSelection(selectors, options.exclude);
  return Operation.stream<string, { key: RedisText }[]>(options, async function* (operation) {
    const from = await Endpoint.identified(store, operation);
    const read = READERS[values](from);
    let wanted = options.limit ?? Infinity;
    const pages = emitted<RawArgument[]>(operation, (emit) => selection.forEachPage(from, emit));
    for await (const names of pages) {
      // A small database comes in one page, and so in order.
      names.sort();
      while (names.length > 0) {
        const some = await Promise.all(names.splice(0, Math.min(wanted, KEYS_AT_ONCE)).map(read));
        const found = some.filter((entry) => entry !== undefined);
        if (found.length > 0) yield found;
        operation.read += found.length;
        operation.reportProgress();
        if ((wanted -= found.length) === 0) return;
      }
    }
  });
}
