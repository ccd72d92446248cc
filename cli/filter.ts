import { Filter, type FilterTerms } from "../kv/search/filter.ts";
import { say } from "./output/terminal.ts";
import { asUsage } from "./usage_error.ts";

/** What --where and --contains say, if either was given. */
export function filterOf(terms: FilterTerms): Filter | undefined {
  return terms.where || terms.contains ? asUsage(() => new Filter(terms)) : undefined;
}

/** A misspelt field would otherwise look like an honest "none". */
export function sayWarnings(filter: Filter | undefined, noun?: string): void {
  filter?.warnings(noun).forEach(say);
}
