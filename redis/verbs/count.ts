import { checkOptions } from "../../core/arguments.ts";
import type { BulkOptions } from "../../core/bulk/types.ts";
import { NameSet } from "../../core/name_set.ts";
import { type PrefixCount, PrefixCounter, type PrefixOptions } from "../../core/prefix_counter.ts";
import { text } from "../bytes.ts";
import { Endpoint } from "../endpoint.ts";
import { readAhead } from "../pages.ts";
import { RedisSelection } from "../selection.ts";
import type { RedisStore } from "../store.ts";
import type { KeySelectors, RedisExcludeOptions } from "../types.ts";

export async function count(
  store: RedisStore,
  selectors: KeySelectors,
  options: BulkOptions & RedisExcludeOptions = {},
): Promise<number> {
  checkOptions(options, ["exclude"]);
  // Only a missing argument would select every key, and that is a mistake here.
  const selection = new RedisSelection([selectors].flat(), options.exclude);
  async function* distinctPages(end: Endpoint) {
    const seen = new NameSet();
    for await (const page of selection.pages(end)) yield page.filter((name) => seen.add(name));
  }
  return await Endpoint.run(store, options, (end) => end.operation.countPages(distinctPages(end)));
}

export async function countAll(store: RedisStore, options: BulkOptions = {}): Promise<number> {
  checkOptions(options);
  if (store.keyPrefix !== "") return await count(store, { match: "*" }, options);
  return await Endpoint.run(store, options, async ({ operation }) => {
    let total = 0;
    for await (const sizes of readAhead(operation, store.size(operation.stopped))) {
      for (const size of sizes) total += size;
    }
    return total;
  });
}

export async function countPrefixes(
  store: RedisStore,
  selectors: KeySelectors = { match: "*" },
  options: BulkOptions & RedisExcludeOptions & PrefixOptions = {},
): Promise<PrefixCount<string>> {
  checkOptions(options, ["exclude", "depth", "limit"]);
  const selection = new RedisSelection(selectors, options.exclude);
  const depths = [selectors].flat().map(({ prefix = "" }) => prefix.split(":").length - 1);
  const counter = new PrefixCounter(Math.min(...depths), options);
  return await Endpoint.run(store, options, async (end) => {
    await selection.forEachPage(end, (names) => {
      for (const name of names) counter.add(text(name).split(/(?<=:)/));
      end.operation.read += names.length;
      return Promise.resolve();
    });
    return counter.result((prefix) => prefix);
  });
}
