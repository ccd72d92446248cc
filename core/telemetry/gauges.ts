import type { MetricOptions, Observer } from "./otel.ts";
import { meter } from "./tracer.ts";

/** Without metrics, it is a gauge that nobody reads. */
export function gauge(name: string, options: MetricOptions): object {
  return meter?.createObservableGauge(name, options) ?? {};
}

/** Has `read` give the values of `gauges` at each export, until the result is disposed of. */
export function observe(gauges: object[], read: (observer: Observer) => unknown): Disposable {
  const guarded = (observer: Observer) => Promise.try(read, observer).catch(() => {});
  meter?.addBatchObservableCallback(guarded, gauges);
  return { [Symbol.dispose]: () => meter?.removeBatchObservableCallback(guarded, gauges) };
}
