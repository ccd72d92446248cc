// Loaded only when telemetry is on. It replaces methods of one handle, so that the handle keeps its
// identity and every other handle keeps its speed.
import { type Call, serverAttributes, Tracer, tracers } from "../../core/telemetry/tracer.ts";
import { backendOf } from "../backends/backend_of.ts";
import type { MemoryQueue } from "../backends/memory/memory_queue.ts";
import type { RedisBackend } from "../backends/redis/redis_backend.ts";
import { serialize } from "../database/codec/value.ts";
import { backends, queueWorkers } from "../database/handles.ts";
import type { Settings } from "../database/settings.ts";
import { Collections } from "./collections.ts";
import { CommitTracer } from "./commit_tracer.ts";
import { TraceFile } from "./trace_file.ts";
import { traceList } from "./trace_list.ts";
import { QueueTracer } from "./trace_queue.ts";
import { type Outcome, TracedOperation } from "./traced_operation.ts";
import { UpstashSurvey } from "./upstash_survey.ts";

const METHODS = [
  ...["get", "getMany", "set", "delete", "list", "atomic", "enqueue", "listenQueue", "watch"],
  ...["commitVersionstamp", "close", Symbol.dispose],
] as (keyof Deno.Kv)[];

/** Makes each call on `kv` a span. `url` is its server's, of which only the host is used. */
export function instrument(kv: Deno.Kv, settings: Settings, url?: string): void {
  if (!settings.telemetry) return void tracers.set(kv, null);
  const host = url && URL.parse(url)?.host;
  // A client of sentinels or of a socket has a placeholder in its URL.
  const server = host && host !== "HOST" ? serverAttributes(host) : undefined;
  const tracer = new Tracer("deno_kv", settings.name, server);
  tracers.set(kv, tracer);

  const bare = Object.fromEntries(
    METHODS.map((name) => [name, kv[name].bind(kv)]),
  ) as unknown as Deno.Kv;
  const backend = backendOf(kv);
  const queue = queueWorkers.get(kv)?.queue;
  const collections = new Collections(settings);
  const traceFile = backend.file && new TraceFile(backend.file.path);
  const commits = new CommitTracer(tracer, collections, traceFile);
  const consumers = new QueueTracer(tracer, traceFile);

  // Bulk work reaches Deno's own store through the handle's methods, and has one span of its own.
  if (backend.native) backends.set(kv, Object.assign(backend, { native: bare }));
  if (backend.native) commits.instrumentNative(backend);
  else commits.instrumentBackend(backend);
  if (queue && "add" in queue) commits.instrumentQueue(queue as MemoryQueue);
  const { database } = backend as Partial<RedisBackend>;
  const survey = database?.store.isUpstash ? database.survey = new UpstashSurvey() : undefined;
  if (queue) consumers.instrument(queue, survey);

  const methods = {
    ...reads(bare, tracer, collections),
    ...writes(bare, commits, traceFile ? payloadOf : () => undefined),
  };
  if (!queue) {
    // Deno's own listener gives a handler the value alone.
    methods.listenQueue = (handler) =>
      bare.listenQueue(
        typeof handler === "function"
          ? (value) => consumers.process(() => handler(value), true)
          : handler,
      );
  }
  for (const name of traceFile ? ["close", Symbol.dispose] as const : []) {
    methods[name] = () => (traceFile![Symbol.dispose](), bare[name]());
  }
  for (const name of Reflect.ownKeys(methods)) {
    const value = Reflect.get(methods, name);
    Object.defineProperty(kv, name, { value, writable: true, configurable: true });
  }
}

function reads(bare: Deno.Kv, tracer: Tracer, collections: Collections): Partial<Deno.Kv> {
  const start = (name: string, keys: unknown) => {
    const call = tracer.start(name, collections.ofKeys(keys));
    call.keyCount = Array.isArray(keys) ? keys.length : 0;
    return call;
  };
  return {
    get: (key, options) => start("get", [key]).until(bare.get(key, options)),
    getMany: (keys, options) => start("getMany", keys).until(bare.getMany(keys, options)),
    list(selector, options) {
      const call = tracer.start("list", collections.ofSelector(selector));
      return traceList(attempt(call, () => bare.list(selector, options)), call, options?.limit);
    },
    // The span marks the start of a watch, which may last as long as the process.
    watch(keys, options) {
      const call = start("watch", keys);
      const states = attempt(call, () => bare.watch(keys, options));
      call.end();
      return states;
    },
  } as Partial<Deno.Kv>;
}

/** `keep` gives what a message's link needs of its value. */
function writes(
  bare: Deno.Kv,
  commits: CommitTracer,
  keep: (value: unknown) => Uint8Array | undefined,
): Partial<Deno.Kv> {
  const traceCommit = commits.trace.bind(commits, "commit");
  // The handle's own `set` would come back to its `atomic`, and make a second span.
  const write = (name: string, key: unknown, commit: () => Promise<Outcome>) =>
    commits.trace(name, { checked: [], written: [key], messages: [] }, commit);
  return {
    atomic: () => new TracedOperation(bare.atomic(), traceCommit, keep),
    set: (key, value, options) =>
      write("set", key, () => bare.atomic().set(key, value, options).commit()),
    delete: async (key) =>
      void await write("delete", key, () => bare.atomic().delete(key).commit()),
    enqueue: (value, options) =>
      commits.trace(
        "enqueue",
        {
          checked: [],
          written: [],
          messages: [{ payload: keep(value), delay: options?.delay ?? 0 }],
        },
        () => bare.atomic().enqueue(value, options).commit(),
      ),
  } as Partial<Deno.Kv>;
}

/** Nothing for a value that only Deno can serialise. */
function payloadOf(value: unknown): Uint8Array | undefined {
  try {
    return serialize(value);
  } catch {
    return undefined;
  }
}

function attempt<Result>(call: Call, work: () => Result): Result {
  try {
    return work();
  } catch (error) {
    call.fail(error);
    throw error;
  }
}
