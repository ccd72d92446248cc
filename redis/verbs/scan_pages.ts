import type { RedisOperation } from "../outcome.ts";
import type { RedisStore } from "../store.ts";
import { escapeGlob } from "./arguments.ts";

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
