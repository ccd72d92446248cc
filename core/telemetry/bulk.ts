// One span for each bulk call, with its counts.
import { isPlainObject } from "../arguments.ts";
import { type Attributes, otel } from "./otel.ts";
import { type Call, Tracer, tracers } from "./tracer.ts";

/**
 * Under this key, options carry what starts their call's span. So a bulk call that hands its options
 * on to another still has one span.
 */
const START = Symbol("kvkit.startSpan");

interface Traced {
  kv?: unknown;
  [START]?: () => Call | undefined;
}

/** For a store that kvkit did not open. */
let foreign: Tracer | undefined;

/**
 * `options`, such that the `Operation` which is made of them is a span called `name`. `stores` are
 * the handles or clients that it works on, and the last that has a tracer describes it.
 */
export function traced<Options extends object>(
  name: string,
  options: Options,
  ...stores: unknown[]
): Options {
  if (!otel || !isPlainObject(options) || START in options) return options;
  const known = [(options as Traced).kv, ...stores].map((store) => tracers.get(store as object));
  // A stream starts when it is read, which may be in another trace.
  const context = otel.context?.active();
  let isSpent = known.includes(null);
  const start = () => {
    if (isSpent) return;
    isSpent = true;
    const tracer = known.findLast(Boolean) ?? (foreign ??= new Tracer("deno_kv"));
    return tracer.start(name, undefined, context);
  };
  return { ...options, [START]: start };
}

/** Like `traced`, for a call that is made of several operations. Its counts are its result's. */
export function traceWhole<Options extends object, Result>(
  name: string,
  options: Options,
  work: (options: Options) => Promise<Result>,
  ...stores: unknown[]
): Promise<Result> {
  const call = startSpan(traced(name, options, ...stores));
  if (!otel || !isPlainObject(options)) return work(options);
  return Promise.try(work, { ...options, [START]: () => undefined }).then(
    (result) => (endSpan(call, result), result),
    (error) => {
      failSpan(call, error, error);
      throw error;
    },
  );
}

export function startSpan(options: object): Call | undefined {
  return otel && (options as Traced | null)?.[START]?.();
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
