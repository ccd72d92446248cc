import { Filter, type FilterTerms } from "../kv/search/filter.ts";
import { say } from "./output/terminal.ts";
import { UsageError } from "./usage_error.ts";

/** What --where and --contains say, if either was given. */
export function filterOf(terms: FilterTerms): Filter | undefined {
  try {
    return terms.where || terms.contains ? new Filter(terms) : undefined;
  } catch (cause) {
    throw new UsageError((cause as Error).message, { cause });
  }
}

/** A misspelt field would otherwise look like an honest "none". */
export function sayWarnings(filter: Filter | undefined, noun?: string): void {
  filter?.warnings(noun).forEach(say);
}
