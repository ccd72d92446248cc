// What an export of Redis keys remembers of its selection. This is part of the stored format.
import type { JsonInput } from "../../core/export/json_records.ts";
import { RedisSelection } from "../selection.ts";
import type { RawArgument } from "../store.ts";
import type { KeySelectors } from "../types.ts";

/** JSON for the mark, unless every key is selected. */
export function writeSelected(
  selectors?: KeySelectors,
  exclude: KeySelectors = [],
): string | undefined {
  const selected = { only: [selectors ?? { match: "*" }].flat(), exclude: [exclude].flat() };
  return selectors || selected.exclude.length > 0 ? JSON.stringify(selected) : undefined;
}

/** Tells whether an input that has been read would hold a key, had its source had it. */
export function selectedBy(input: JsonInput): (name: RawArgument) => boolean {
  return input.selects(({ only, exclude }) => {
    const selection = new RedisSelection(only as KeySelectors, exclude as KeySelectors);
    return (name) => selection.has(name);
  });
}
