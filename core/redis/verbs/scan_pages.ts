import { checkFields, isPlainObject } from "../../arguments.ts";
import { NameSet } from "./name_set.ts";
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
export async function* scanPages(
  store: RedisStore,
  operation: RedisOperation,
  glob: string,
): AsyncGenerator<Uint8Array[], void> {
  let nodes = await operation.request(() => store.scan(escapeGlob(store.keyPrefix) + glob));
  const askAll = () => {
    const pages = Promise.all(nodes.map((node) => operation.request(() => node.next())));
    // It is awaited only after the caller has dealt with the pages before.
    pages.catch(() => {});
    return pages;
  };
  for (let ahead = askAll(); nodes.length > 0;) {
    const pages = await ahead;
    nodes = nodes.filter((_, index) => !pages[index].done);
    ahead = askAll();
    for (const { value } of pages) if (value?.length) yield value;
  }
}

/** Like {@linkcode scanPages}, but each key comes once, at the price of remembering them all. */
export async function* distinctPages(
  store: RedisStore,
  operation: RedisOperation,
  glob: string,
): AsyncGenerator<Uint8Array[], void> {
  const seen = new NameSet();
  for await (const page of scanPages(store, operation, glob)) {
    yield page.filter((name) => seen.add(name));
  }
}
