import type { Gauge, MetricOptions, Observer } from "./otel.ts";
import { meter } from "./tracer.ts";

export function gauge(name: string, options: MetricOptions): Gauge | undefined {
  return meter?.createObservableGauge(name, options);
}

/**
 * Has `read` give the values of `gauge` at each export, until the result is disposed of. It must not
 * wait: Deno exports no metric meanwhile, and a `Deno.exit` in that time would hang.
 */
export function observe(
  gauge: Gauge | undefined,
  read: (observer: Observer) => undefined,
): Disposable {
  // Deno 2.5 cannot remove a callback that serves several gauges.
  gauge?.addCallback(read);
  return { [Symbol.dispose]: () => gauge?.removeCallback(read) };
}
