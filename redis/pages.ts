// How pages get from a store to their consumer, under the call's timeout and no faster than needed.
import type { RedisOperation } from "./endpoint.ts";
import type { RedisStore } from "./store.ts";
import { escapeGlob } from "./verbs/arguments.ts";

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

/**
 * What `produce` emits, for a consumer that pulls. `emit` resolves when its item is taken, so the
 * store is read only as fast as that. A consumer that leaves early stops the operation.
 */
export async function* emitted<Item>(
  operation: RedisOperation,
  produce: (emit: (item: Item) => Promise<void>) => Promise<void>,
): AsyncGenerator<Item, void> {
  const { readable, writable } = new TransformStream<Item, Item>();
  const writer = writable.getWriter();
  let isProducing = true;
  const produced = produce((item) => writer.write(item)).finally(() => isProducing = false);
  const closed = produced.then(() => writer.close(), (cause) => writer.abort(cause)).catch(
    () => {},
  );
  try {
    yield* readable;
  } finally {
    if (isProducing) operation.stop(null);
    await closed;
  }
}
