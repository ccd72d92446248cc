import { checkOptions } from "../../core/arguments.ts";
import { Operation } from "../../core/bulk/operation.ts";
import type { BulkOptions } from "../../core/bulk/types.ts";
import { type PrefixCount, PrefixCounter, type PrefixOptions } from "../../core/prefix_counter.ts";
import { text } from "../bytes.ts";
import { Endpoint } from "../endpoint.ts";
import { RedisSelection } from "../select/selection.ts";
import type { RedisStore } from "../store.ts";
import type { KeySelectors, RedisExcludeOptions } from "../types.ts";

export async function countPrefixes(
  store: RedisStore,
  selectors: KeySelectors = { match: "*" },
  options: BulkOptions & RedisExcludeOptions & PrefixOptions = {},
): Promise<PrefixCount<string>> {
  checkOptions(options, ["exclude", "depth", "limit"]);
  const selection = new RedisSelection(selectors, options.exclude);
  const depths = [selectors].flat().map(({ prefix = "" }) => prefix.split(":").length - 1);
  const counter = new PrefixCounter(Math.min(...depths), options);
  return await new Operation<string>(options).run(async (operation) => {
    await selection.forEachPage(new Endpoint(store, operation), (names) => {
      for (const name of names) counter.add(text(name).split(/(?<=:)/));
      operation.read += names.length;
      return Promise.resolve();
    });
    return counter.result((prefix) => prefix);
  });
}
