import { deserialize } from "../codec/value.ts";
import type { Delivery, QueueListener } from "./backend.ts";

/** As many as Deno's own store hands out. The rest stay for other listeners. */
const MOST_AT_ONCE = 100;

/** Gives messages to `handler` until `closed` aborts. Handlers that still run then are left to it. */
export async function listenQueue(
  listener: QueueListener,
  handler: (value: unknown) => Promise<void> | void,
  closed: AbortSignal,
): Promise<void> {
  const finishing = new Set<Promise<void>>();
  let held = 0;
  let wake = () => {};

  async function handle({ payload, finish }: Delivery): Promise<void> {
    let succeeded = true;
    try {
      await handler(deserialize(payload));
    } catch {
      // The backoff schedule and keysIfUndelivered report it; the library prints nothing.
      succeeded = false;
    }
    const finished = finish(succeeded);
    finishing.add(finished);
    await finished;
    finishing.delete(finished);
    held--;
    wake();
  }

  const onClose = () => wake();
  closed.addEventListener("abort", onClose);
  try {
    while (!closed.aborted) {
      if (held === MOST_AT_ONCE) await new Promise<void>((resolve) => wake = resolve);
      else {
        const deliveries = await listener.dequeue(MOST_AT_ONCE - held);
        held += deliveries.length;
        deliveries.forEach(handle);
      }
    }
  } finally {
    closed.removeEventListener("abort", onClose);
    await listener[Symbol.asyncDispose]();
    await Promise.all(finishing);
  }
}
