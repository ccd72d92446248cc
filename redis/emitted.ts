import type { RedisOperation } from "./outcome.ts";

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
