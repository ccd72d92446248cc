// Spans and durations of database calls, by OpenTelemetry's conventions. Nothing here is given a
// key, a value or an argument, and of an error it keeps only the class or the code.
import { monotonicNow } from "../timers.ts";
import {
  type ActiveCall,
  type Attributes,
  CALLS,
  type Context,
  type Counter,
  type Histogram,
  type Meter,
  otel,
  restClients,
  SPAN,
  type Span,
  type SpanContext,
  type SpanOptions,
} from "./otel.ts";

const CLIENT = 2;
const ERROR = 2;
/** The conventions' word for whatever has no name of its own. */
const OTHER = "_OTHER";

const spans = otel?.trace?.getTracer("kvkit");
export const meter: Meter | undefined = otel?.metrics?.getMeter("kvkit");

const durations = meter?.createHistogram("db.client.operation.duration", {
  description: "Duration of database client operations.",
  unit: "s",
  advice: { explicitBucketBoundaries: [0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5, 10] },
});

const EVENTS = ["ROLLED_BACK", "OUTCOME_UNKNOWN", "REPLICA_GIVEN_UP", "RECONNECT"] as const;
const events: Counter | undefined = meter?.createCounter("kvkit.events", {
  description: "Events that may need a person.",
  unit: "{event}",
});

/** Gives the first `most` names as they are, and _OTHER for any further one. */
function bounded(most: number): (name: string) => string {
  const known = new Set<string>();
  return (name) => known.has(name) || (known.size < most && known.add(name)) ? name : OTHER;
}

export const boundedCollection: (name: string) => string = bounded(100);
const boundedDatabase = bounded(100);
const boundedOperation = bounded(500);
const boundedErrorType = bounded(100);

/** The tracer of each handle and client, or null for one with `telemetry: false`. */
export const tracers: WeakMap<object, Tracer | null> = new WeakMap();

/** Undefined for a store that kvkit did not open. */
export function tracerOf(owner: object): Tracer | null | undefined {
  const host = restClients.get(owner);
  if (host !== undefined && !tracers.has(owner)) {
    tracers.set(
      owner,
      host === null ? null : new Tracer("redis", undefined, serverAttributes(host)),
    );
  }
  return tracers.get(owner);
}

/** What the calls with one operation and collection share. */
export interface Series {
  name: string;
  options: SpanOptions;
  /** Those of the span. */
  attributes: Attributes;
  histogram?: Histogram;
  /** The attributes in `histogram`. */
  labels: Attributes;
  tracer?: Tracer;
}

/** Starts the spans of one handle or client. */
export class Tracer {
  /** The attributes in metrics. */
  readonly labels: Attributes;
  /** The attributes in spans. */
  readonly attributes: Attributes;
  readonly #series = new Map<string, Map<string | undefined, Series>>();

  constructor(system: "redis" | "deno_kv", database?: string, server?: Attributes) {
    const namespace = database && boundedDatabase(database);
    this.labels = { "db.system.name": system, ...namespace && { "db.namespace": namespace } };
    this.attributes = { ...this.labels, ...database && { "db.namespace": database }, ...server };
  }

  start(operation: string, collection?: string, context?: Context): Call {
    const series = this.#series.get(operation)?.get(collection) ??
      this.#newSeries(operation, collection);
    return new Call(series, context);
  }

  count(event: typeof EVENTS[number], times = 1): void {
    events?.add(times, { ...this.labels, "kvkit.event": event });
  }

  #newSeries(operation: string, collection?: string): Series {
    // An alert on a counter's increase would miss the first event of a series that begins with it.
    if (this.#series.size === 0) EVENTS.forEach((event) => this.count(event, 0));
    const [verb, noun] = [boundedOperation(operation), collection && boundedCollection(collection)];
    // A Redis database is a number, which the conventions keep out of a span's name.
    const isRedis = this.labels["db.system.name"] === "redis";
    const target = noun ?? (isRedis ? undefined : this.labels["db.namespace"]);
    const named = (operation: string, collection?: string) => ({
      "db.operation.name": operation,
      ...collection && { "db.collection.name": collection },
    });
    // Every label makes each call slower, so the default database goes without one.
    const { "db.namespace": database, ...system } = this.labels;
    const isDefault = database === (isRedis ? "0" : "default");
    const series = {
      name: target ? `${verb} ${target}` : verb,
      options: { kind: CLIENT },
      attributes: { ...this.attributes, ...named(verb, collection) },
      histogram: durations,
      labels: { ...isDefault ? system : this.labels, ...named(verb, noun) },
      tracer: this,
    };
    if (verb !== operation || noun !== collection) return series;
    this.#series.set(operation, (this.#series.get(operation) ?? new Map()).set(collection, series));
    return series;
  }
}

/** Counts an event that belongs to a Deno KV database, and to none of its calls. */
export function countEvent(
  event: typeof EVENTS[number],
  { name, telemetry }: { name: string; telemetry: boolean },
  times = 1,
): void {
  if (events && telemetry) new Tracer("deno_kv", name).count(event, times);
}

/** Calls that have just begun or ended. */
const behind: Call[] = [];
const MOST_BEHIND = 1000;
const later = otel && globalThis.process.getBuiltinModule("node:timers").setImmediate;
if (otel) addEventListener("unload", catchUpAll);

/**
 * Deno takes longer over a span's attributes and a duration than a busy client takes for the call.
 * So it gets them once the next requests have been sent, while the server works on those.
 */
function catchUpSoon(call: Call): void {
  const waiting = behind.push(call);
  if (waiting === 1) later!(catchUpAll);
  else if (waiting === MOST_BEHIND) catchUpAll();
}

function catchUpAll(): void {
  for (const call of behind.splice(0)) call.catchUp();
}

/** One span, and its duration as a metric. */
export class Call implements ActiveCall {
  /** Missing where it is known that no span would be exported. */
  readonly span?: Span;
  /** For a call that knows it from the start. */
  keyCount?: number;
  readonly #series: Series;
  readonly #startedAt = monotonicNow();
  #retries = 0;
  #replicaWaitMs = 0;
  #hasEnded = false;
  #isDescribed = false;
  #seconds = 0;
  /** Set while the duration is yet to be recorded. */
  #labels?: Attributes;

  constructor(series: Series, context = otel?.context?.active()) {
    this.#series = series;
    const parent = series.options.root ? undefined : context?.getValue(SPAN) as Span | undefined;
    // A span costs more than a call on a busy connection does, even one that is then dropped.
    const known = parent?.spanContext();
    if (known && !(known.traceFlags & 1) && !known.isRemote) return;
    this.span = spans?.startSpan(series.name, series.options, context);
    if (this.span) catchUpSoon(this);
  }

  /** Gives Deno what has been held back. */
  catchUp(): void {
    this.#describe();
    if (this.#labels) this.#series.histogram!.record(this.#seconds, this.#labels);
    this.#labels = undefined;
  }

  get sampled(): SpanContext | undefined {
    const context = this.span?.spanContext();
    return context && context.traceFlags & 1 ? context : undefined;
  }

  /** Runs `work` with the span as the active one. */
  enter<Result>(work: () => Result): Result {
    return this.span ? forCalls([], work, this.span) : work();
  }

  /** Ends the call as `result` settles. */
  until<Result>(result: Promise<Result>): Promise<Result> {
    return result.then((value) => (this.end(), value), (error) => {
      this.fail(error);
      throw error;
    });
  }

  retried(error: unknown): void {
    if (this.#hasEnded) return;
    this.span?.addEvent("kvkit.retry", errorAttributes(error));
    this.#retries++;
  }

  waitedForReplicas(ms: number): void {
    this.#replicaWaitMs += ms;
  }

  /** `agoMs` is for a call whose end was noticed late. */
  end(agoMs = 0, labels = this.#series.labels): void {
    if (this.#hasEnded) return;
    this.#hasEnded = true;
    if (this.#series.histogram) {
      this.#seconds = (monotonicNow() - agoMs - this.#startedAt) / 1000;
      this.#labels = labels;
      catchUpSoon(this);
    }
    this.#describe();
    if (this.#retries) this.span?.setAttributes({ "kvkit.retry.count": this.#retries });
    if (this.#replicaWaitMs) {
      this.span?.setAttributes({ "kvkit.replica_wait.duration": this.#replicaWaitMs / 1000 });
    }
    this.span?.end(agoMs > 1 ? Date.now() + 1 - agoMs : undefined);
  }

  fail(error: unknown, attributes = errorAttributes(error)): void {
    if (this.#hasEnded) return;
    if (Object(error).outcomeUnknown === true) this.#series.tracer?.count("OUTCOME_UNKNOWN");
    this.span?.setAttributes(attributes);
    this.span?.setStatus({ code: ERROR });
    this.end(0, { ...this.#series.labels, ...attributes });
  }

  #describe(): void {
    if (this.#isDescribed || !this.span) return;
    this.#isDescribed = true;
    this.span.setAttributes(this.#series.attributes);
    if (this.keyCount !== undefined) this.span.setAttribute("kvkit.key.count", this.keyCount);
  }
}

/** Runs `work` for `calls`, and with `span` as the active one. */
export function forCalls<Result>(calls: ActiveCall[], work: () => Result, span?: Span): Result {
  const contexts = otel?.context;
  if (!contexts) return work();
  const context = contexts.active().setValue(CALLS, calls);
  return contexts.with(span ? context.setValue(SPAN, span) : context, work);
}

/** A script can put anything at the start of its error, so only the server's own words count. */
const SERVER_CODE = new RegExp(
  "^(ERR|WRONGTYPE|WRONGPASS|NO(AUTH|PERM|SCRIPT|PROTO|GROUP|REPLICAS|TBUSY|QUORUM)|OOM|MISCONF|" +
    "BUSY(KEY|GROUP)?|LOADING|READONLY|EXECABORT|MOVED|ASK|TRYAGAIN|CROSSSLOT|CLUSTERDOWN|" +
    "MASTERDOWN|UNBLOCKED|UNKILLABLE|INVALIDOBJ|DENIED|IOERR|REDIRECT)\\b",
);

function errorAttributes(error: unknown): Attributes {
  const { name, code, message } = Object(error);
  const isReply = name === "ReplyError" || code === "COMMAND_FAILED";
  const status = isReply ? SERVER_CODE.exec(message)?.[0] : undefined;
  if (status) return { "error.type": status, "db.response.status_code": status };
  const isOurs = name === "KvStoreError" || name === "UpstashRedisError";
  return { "error.type": isOurs ? code : classOf(error) };
}

/** The name of an error's class, which is the program's text and not its data. */
export function classOf(error: unknown): string {
  if (!(error instanceof Error)) return OTHER;
  return boundedErrorType(error instanceof DOMException ? error.name : error.constructor.name);
}

/** The conventions' attributes for a "HOST", a "HOST:PORT" or the path of a socket. */
export function serverAttributes(address: string): Attributes {
  const [, host = address, port] = /^\[?(.*?)\]?(?::(\d+))?$/.exec(address) ?? [];
  return { "server.address": host, ...port && { "server.port": Number(port) } };
}
