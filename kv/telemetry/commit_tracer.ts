import { activeCalls, type Attributes, otel, type SpanContext } from "../../core/telemetry/otel.ts";
import {
  boundedCollection,
  type Call,
  forCalls,
  meter,
  type Tracer,
} from "../../core/telemetry/tracer.ts";
import type { MemoryQueue } from "../backends/memory/memory_queue.ts";
import type { Backend, CommitOutcome } from "../database/backend.ts";
import { encodeKey } from "../database/codec/encode_key.ts";
import type { Collections } from "./collections.ts";
import { readTrailer, withTrailer, withTrailers } from "./message_context.ts";
import type { TraceFile } from "./trace_file.ts";
import { messagingLabels } from "./trace_queue.ts";
import type { Contents, Outcome } from "./traced_operation.ts";

const conflicts = meter?.createCounter("kvkit.conflicts", {
  description: "Commits that were not applied because a check failed.",
  unit: "{commit}",
});

/** Under this key, a context holds the span of the remote client whose commit is being made. */
const ORIGIN = Symbol("kvkit.origin");

/** Traces the commits of one handle, and gives their messages the commit's span. */
export class CommitTracer {
  readonly #tracer: Tracer;
  readonly #collections: Collections;
  readonly #traceFile?: TraceFile;
  /** What the backend answers to the commit that was made last. */
  #answer?: Promise<CommitOutcome>;

  constructor(tracer: Tracer, collections: Collections, traceFile?: TraceFile) {
    this.#tracer = tracer;
    this.#collections = collections;
    this.#traceFile = traceFile;
  }

  /** For a handle that commits through `backend`. */
  instrumentBackend(backend: Backend): void {
    const send = backend.commit.bind(backend);
    backend.commit = (commit) => {
      const context = commit.enqueues.length > 0 && activeCalls()[0]?.sampled;
      return this.#answer = send(context ? withTrailers(commit, context) : commit);
    };
  }

  /** For Deno's own store behind `kvHandler`, which takes a message's value and loses its trailer. */
  instrumentNative(backend: Backend): void {
    const send = backend.commit.bind(backend);
    backend.commit = (commit) => {
      const origin = commit.enqueues.map(({ payload }) => readTrailer(payload)).find(Boolean);
      if (!origin || !otel?.context) return send(commit);
      const notes = commit.enqueues.map(({ payload, delay }) =>
        this.#traceFile?.add(payload, delay, origin)
      );
      const takeBack = () => notes.forEach((takeBack) => takeBack?.());
      const context = otel.context.active().setValue(ORIGIN, origin);
      const answer = otel.context.with(context, () => send(commit));
      answer.then((outcome) => typeof outcome === "string" || takeBack(), takeBack);
      return answer;
    };
  }

  /** For ":memory:", whose messages go straight to `queue`. */
  instrumentQueue(queue: MemoryQueue): void {
    const add = queue.add.bind(queue);
    queue.add = (message) => {
      const origin = otel?.context?.active().getValue(ORIGIN) as SpanContext | undefined;
      const context = origin ?? activeCalls()[0]?.sampled;
      add(context ? { ...message, payload: withTrailer(message.payload, context) } : message);
    };
  }

  async trace(name: string, contents: Contents, commit: () => Promise<Outcome>): Promise<Outcome> {
    const { checked, written, messages } = contents;
    const keys = checked.length > 0 ? checked.concat(written) : written;
    const call = this.#tracer.start(name, this.#collections.ofKeys(keys));
    const span = call.sampled && call.span;
    span?.setAttributes(this.#describe(keys, contents));
    const notes = messages.length > 0 ? this.#note(messages, call) : undefined;
    try {
      this.#answer = undefined;
      // The backend finds the call there, to tell it of waits and retries.
      const committing = span ? forCalls([call], commit, span) : commit();
      const answer = this.#answer;
      const outcome = await committing;
      if (!outcome.ok) {
        notes?.forEach((takeBack) => takeBack());
        this.#conflict(call, checked, await answer);
      }
      call.end();
      return outcome;
    } catch (error) {
      notes?.forEach((takeBack) => takeBack());
      call.fail(error);
      throw error;
    }
  }

  #describe(keys: unknown[], { written, messages }: Contents): Attributes {
    const attributes: Attributes = { "kvkit.key.count": countDistinct(keys) };
    const size = written.length + messages.length;
    if (size > 1) attributes["db.operation.batch.size"] = size;
    if (messages.length === 0) return attributes;
    if (messages.length > 1) attributes["messaging.batch.message_count"] = messages.length;
    return {
      ...attributes,
      ...messagingLabels(this.#tracer),
      "messaging.operation.name": "enqueue",
      "messaging.operation.type": "send",
    };
  }

  #note(messages: Contents["messages"], call: Call): (() => void)[] | undefined {
    const context = this.#traceFile && call.sampled;
    return context &&
      messages.flatMap(({ payload, delay }) =>
        payload ? this.#traceFile!.add(payload, delay, context) : []
      );
  }

  /** Where the store does not say which checks failed, each of their collections is counted. */
  #conflict(call: Call, checked: unknown[], answer?: CommitOutcome): void {
    call.span?.setAttributes({ "kvkit.check.failed": true });
    const failed = Array.isArray(answer) && answer.length > 0
      ? answer.map((place) => checked[place])
      : checked;
    const names = failed.map((key) => this.#collections.ofKey(key));
    for (const name of new Set(names.map((name) => name && boundedCollection(name)))) {
      conflicts?.add(1, { ...this.#tracer.labels, ...name && { "db.collection.name": name } });
    }
  }
}

/** A key that is both checked and written counts once. */
function countDistinct(keys: unknown[]): number {
  if (keys.length < 2) return keys.length;
  return new Set(keys.map((key) => {
    try {
      return encodeKey(key as Deno.KvKey);
    } catch {
      // It ends in the commit's versionstamp, or the commit is about to refuse it.
      return key;
    }
  })).size;
}
