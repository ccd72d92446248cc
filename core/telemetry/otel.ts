// The part of OpenTelemetry's API that kvkit uses. Deno leaves its providers where
// @opentelemetry/api would look for them, so neither that package nor a permission is needed. This is the
// only file of telemetry that /upstash loads at start-up.

export type Attributes = Record<string, string | number | boolean | undefined>;

export interface SpanContext {
  traceId: string;
  spanId: string;
  /** The lowest bit says that the trace is sampled. */
  traceFlags: number;
  isRemote?: boolean;
}

export interface Span {
  spanContext(): SpanContext;
  setAttribute(name: string, value: number): unknown;
  setAttributes(attributes: Attributes): unknown;
  setStatus(status: { code: number }): unknown;
  addEvent(name: string, attributes: Attributes): unknown;
  end(unixMs?: number): void;
}

export interface SpanOptions {
  kind: number;
  links?: { context: SpanContext }[];
  root?: boolean;
}

export interface Context {
  getValue(key: symbol): unknown;
  setValue(key: symbol, value: unknown): Context;
  deleteValue(key: symbol): Context;
}

export interface MetricOptions {
  description: string;
  unit: string;
  advice?: { explicitBucketBoundaries: number[] };
}

export interface Histogram {
  record(value: number, attributes: Attributes): void;
}

export interface Counter {
  add(value: number, attributes: Attributes): void;
}

export interface Observer {
  observe(value: number, attributes: Attributes): void;
}

export interface Gauge {
  addCallback(read: (observer: Observer) => void): void;
  removeCallback(read: (observer: Observer) => void): void;
}

export interface Meter {
  createCounter(name: string, options: MetricOptions): Counter;
  createHistogram(name: string, options: MetricOptions): Histogram;
  createObservableGauge(name: string, options: MetricOptions): Gauge;
}

/** Traces and metrics can each be turned off alone. `context` comes with `trace`. */
interface Providers {
  trace?: {
    getTracer(name: string): {
      startSpan(name: string, options: SpanOptions, context?: Context): Span;
    };
  };
  context?: { active(): Context; with<Result>(context: Context, run: () => Result): Result };
  metrics?: { getMeter(name: string): Meter };
}

const providers: Providers | undefined = Reflect.get(
  globalThis,
  Symbol.for("opentelemetry.js.api.1"),
);

/** Undefined unless telemetry is on. */
export const otel: Providers | undefined = providers?.trace || providers?.metrics
  ? providers
  : undefined;

/** Under this key, a context holds its span. */
export const SPAN: unique symbol = Symbol.for("OpenTelemetry Context Key SPAN");

/**
 * Runs `send`, and keeps the `fetch` in it from being exported. Deno's span would hold the whole
 * URL, which may name a key or a channel, and there would be one for every poll and every batch.
 */
export function untraced<Result>(send: () => Result): Result {
  const contexts = otel?.context;
  return contexts ? contexts.with(discardingSpans(contexts.active()), send) : send();
}

/**
 * Deno has no switch for one `fetch`, but it adds that span to the active context, and a span that
 * never ends is never exported. The `traceparent` header then names the span of `parent`.
 */
function discardingSpans(parent: Context): Context {
  return {
    getValue: (key) => parent.getValue(key),
    deleteValue: (key) => discardingSpans(parent.deleteValue(key)),
    setValue(key, value) {
      if (key !== SPAN) return discardingSpans(parent.setValue(key, value));
      // An app's own `fetch` may put the parent back, and that one must still end.
      if (value !== parent.getValue(SPAN)) (value as Span).end = () => {};
      return this;
    },
  };
}

/** The host of each Upstash client, by its session, or null for one with `telemetry: false`. */
export const restClients: WeakMap<object, string | null> = new WeakMap();

/** A call with a span, as the code that works for it sees it. */
export interface ActiveCall {
  /** The span's identity, if it will be exported. */
  readonly sampled: SpanContext | undefined;
  retried(error: unknown): void;
  waitedForReplicas(ms: number): void;
}

/** Under this key, a context holds its active calls. */
export const CALLS: unique symbol = Symbol("kvkit.calls");

/** The calls that the running code works for: several, where they share a request. */
export function activeCalls(): ActiveCall[] {
  return otel?.context?.active().getValue(CALLS) as ActiveCall[] | undefined ?? [];
}

const spellings = new Map<string, string>();

/** A command's name in capitals. Text that is no name may be a misplaced key or secret. */
export function operationName(name: string): string {
  const known = spellings.get(name);
  if (known) return known;
  const spelling = /^[a-z_.]{1,24}$/i.test(name) ? `${name}`.toUpperCase() : "COMMAND";
  if (spellings.size < 1000 && spelling !== "COMMAND") spellings.set(name, spelling);
  return spelling;
}
