import { checkFields, isPlainObject } from "../../core/arguments.ts";
import type { RedisOperation } from "../outcome.ts";
import type { RedisStore } from "../store.ts";
import type { KeySelector } from "../types.ts";

/** `text` as a glob that matches only itself. */
export function escapeGlob(text: string): string {
  return text.replace(/[\\*?[\]]/g, "\\$&");
}

/** The glob for a selector. An empty prefix selects every key, so a delete must not `allowEmpty`. */
export function toGlob(selector: KeySelector, { allowEmpty }: { allowEmpty: boolean }): string {
  if (!isPlainObject(selector as unknown)) {
    throw new TypeError("A selector is { prefix: string } or { match: glob }");
  }
  checkFields(selector, ["prefix", "match"], "selector field");
  const [field, ...others] = Object.entries(selector);
  if (!field || others.length > 0) throw new TypeError("A selector has either prefix or match");
  const [name, pattern] = field;
  if (typeof pattern !== "string" || !pattern.isWellFormed()) {
    throw new TypeError(`The selector's ${name} must be text`);
  }
  if (pattern === "" && !allowEmpty) {
    throw new TypeError(`The selector's ${name} is empty; wipe() deletes every key`);
  }
  return name === "prefix" ? `${escapeGlob(pattern)}*` : pattern;
}

/** The whole names of the keys under the client's prefix that match `glob`. Keys may repeat. */
export function scanPages(
  store: RedisStore,
  operation: RedisOperation,
  glob: string,
): AsyncGenerator<Uint8Array[], void> {
  return readAhead(operation, store.scan(escapeGlob(store.keyPrefix) + glob, operation.stopped));
}

/** The pages that are not empty, each asked for under the call's timeout and one ahead of its use. */
export async function* readAhead<Item>(
  operation: RedisOperation,
  pages: AsyncIterator<Item[], void>,
): AsyncGenerator<Item[], void> {
  const ask = () => {
    const page = operation.request(() => pages.next());
    // It is awaited only after the caller has dealt with the page before.
    page.catch(() => {});
    return page;
  };
  for (let page = await ask(); !page.done;) {
    const ahead = ask();
    if (page.value.length > 0) yield page.value;
    page = await ahead;
  }
}
