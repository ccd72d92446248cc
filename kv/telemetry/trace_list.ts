import type { Call } from "../../core/telemetry/tracer.ts";
import { monotonicNow } from "../../core/timers.ts";

/** A list whose span has yet to end. */
interface Reading {
  call: Call;
  entries: number;
  answeredAt: number;
}

// An iterator may just be dropped. Its span then ends late, with the time of its last answer.
const readings = new Set<Reading>();
const dropped = new FinalizationRegistry(end);
addEventListener("unload", () => readings.forEach(end));

function end(reading: Reading): void {
  if (!readings.delete(reading)) return;
  dropped.unregister(reading);
  reading.call.span?.setAttributes({ "kvkit.key.count": reading.entries });
  reading.call.end(monotonicNow() - reading.answeredAt);
}

/** Makes `call` last until `list` has given its last entry, or its loop is left. */
export function traceList(
  list: Deno.KvListIterator<unknown>,
  call: Call,
  limit = Infinity,
): Deno.KvListIterator<unknown> {
  const reading = { call, entries: 0, answeredAt: monotonicNow() };
  readings.add(reading);
  dropped.register(list, reading, reading);

  const onAnswer = (result: IteratorResult<unknown>) => {
    reading.answeredAt = monotonicNow();
    if (result.done || ++reading.entries >= limit) end(reading);
    return result;
  };
  const onError = (error: unknown) => {
    call.fail(error);
    end(reading);
    throw error;
  };
  const next = list.next.bind(list);
  return Object.defineProperties(list, {
    next: { value: () => next().then(onAnswer, onError), configurable: true, writable: true },
    return: {
      value: (value: unknown) => (end(reading), Promise.resolve({ done: true, value })),
      configurable: true,
      writable: true,
    },
  });
}
