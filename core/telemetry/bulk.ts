// One span for each bulk call, with its counts.
import { isPlainObject } from "../arguments.ts";
import { type Attributes, type Context, otel } from "./otel.ts";
import { type Call, Tracer, tracerOf } from "./tracer.ts";

/**
 * Under this key, options carry their call's {@linkcode Trace}. So a bulk call that hands its options
 * on to another still has one span.
 */
const TRACE = Symbol("kvkit.trace");

interface Trace {
  name: string;
  /** Missing if a store of the call has `telemetry: false`. */
  tracer?: Tracer;
  /** The caller's. A stream starts when it is read, which may be in another trace. */
  context?: Context;
  hasStarted: boolean;
}

/** For a store that kvkit did not open. */
let foreign: Tracer | undefined;

/**
 * `options`, such that the `Operation` which is made of them is a span called `name`. `stores` are
 * the handles or clients that it works on beside `options.kv`. The first with a tracer describes it.
 */
export function traced<Options extends object>(
  name: string,
  options: Options,
  ...stores: unknown[]
): Options {
  if (!otel || !isPlainObject(options) || TRACE in options) return options;
  const known = [options.kv, ...stores].map((store) => tracerOf(store as object));
  const tracer = known.includes(null)
    ? undefined
    : known.find(Boolean) ?? (foreign ??= new Tracer("deno_kv"));
  const trace: Trace = { name, tracer, context: otel.context?.active(), hasStarted: false };
  return { ...options, [TRACE]: trace };
}

/** Like `traced`, for a call that is made of several operations. Its counts are its result's. */
export function traceWhole<Options extends object, Result>(
  name: string,
  options: Options,
  work: (options: Options) => Promise<Result>,
  ...stores: unknown[]
): Promise<Result> {
  const call = startSpan(options = traced(name, options, ...stores));
  if (!call) return work(options);
  return Promise.try(work, options).then((result) => (endSpan(call, result), result), (error) => {
    failSpan(call, error, error);
    throw error;
  });
}

/** Gives a span only to the first who asks with a call's options. */
export function startSpan(options: object): Call | undefined {
  const trace = traceOf(options);
  if (!trace || trace.hasStarted) return;
  trace.hasStarted = true;
  return trace.tracer?.start(trace.name, undefined, trace.context);
}

export function tracerIn(options: object): Tracer | undefined {
  return traceOf(options)?.tracer;
}

function traceOf(options: object): Trace | undefined {
  return otel && Object(options)[TRACE];
}

/** `tally` is an `Operation`, a `BulkError`, or what a call gave. `result` has the last word. */
export function endSpan(call: Call | undefined, tally: unknown, result?: unknown): void {
  call?.span?.setAttributes({ ...countsOf(tally), ...countsOf(result) });
  call?.end();
}

export function failSpan(call: Call | undefined, error: unknown, tally: unknown): void {
  call?.span?.setAttributes(countsOf(tally));
  while (error instanceof Error && error.name === "BulkError") error = error.cause;
  call?.fail(error);
}

function countsOf(tally: unknown): Attributes {
  if (typeof tally === "number") return { "kvkit.key.count": tally };
  const { read = 0, applied, count = applied || read, failedKeys, ...rest } = Object(tally);
  if (!failedKeys && !("ok" in rest)) return {};
  const attributes: Attributes = {
    "kvkit.key.count": count,
    "kvkit.bulk.failed": failedKeys?.length ?? 0,
  };
  for (const name of ["skipped", "deleted", "expired", "unknown", "messages"]) {
    if (rest[name] > 0) attributes[`kvkit.bulk.${name}`] = rest[name];
  }
  return attributes;
}
