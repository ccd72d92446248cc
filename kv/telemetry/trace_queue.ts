import type { Attributes } from "../../core/telemetry/otel.ts";
import { Call, classOf, meter, type Tracer } from "../../core/telemetry/tracer.ts";
import type { Delivery, Queue } from "../database/queue.ts";
import { readTrailer } from "./message_context.ts";
import { observeQueue, QueueCounter } from "./queue_gauges.ts";
import type { TraceFile } from "./trace_file.ts";
import type { UpstashSurvey } from "./upstash_survey.ts";

const CONSUMER = 4;
const BUCKETS = [0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10];

const durations = meter?.createHistogram("messaging.process.duration", {
  description: "Duration of processing operation.",
  unit: "s",
  advice: { explicitBucketBoundaries: BUCKETS },
});

/** A database has one queue, which goes by its name. */
export function messagingLabels({ labels }: Tracer): Attributes {
  return { "messaging.system": "deno_kv", "messaging.destination.name": labels["db.namespace"] };
}

/** Runs the handlers of one handle in consumer spans, and reports on the queue while any listens. */
export class QueueTracer {
  readonly #queueLabels: Attributes;
  readonly #labels: Attributes;
  readonly #attributes: Attributes;
  readonly #traceFile?: TraceFile;

  constructor(tracer: Tracer, traceFile?: TraceFile) {
    const { "server.address": address, "server.port": port } = tracer.attributes;
    this.#queueLabels = messagingLabels(tracer);
    this.#labels = { ...this.#queueLabels, "messaging.operation.name": "process" };
    this.#attributes = {
      ...this.#labels,
      "messaging.operation.type": "process",
      "server.address": address,
      "server.port": port,
    };
    this.#traceFile = traceFile;
  }

  /** With a `survey`, the queue is never asked for its counts. */
  instrument(queue: Queue, survey?: UpstashSurvey): void {
    const listen = queue.listen.bind(queue);
    let listeners = 0;
    let gauges: Disposable | undefined;
    queue.listen = () => {
      const listener = listen();
      if (listeners++ === 0 && meter) {
        gauges = observeQueue(survey ?? new QueueCounter(queue), this.#queueLabels);
      }
      return {
        dequeue: async (most, stop, waits) =>
          (await listener.dequeue(most, stop, waits)).map((delivery) => ({
            ...delivery,
            around: (handle) => {
              if (survey) survey.running++;
              return this.process(handle, waits, delivery).finally(() =>
                survey && survey.running--
              );
            },
          })),
        [Symbol.asyncDispose]() {
          if (--listeners === 0) gauges?.[Symbol.dispose]();
          return listener[Symbol.asyncDispose]();
        },
      };
    };
  }

  /**
   * A listener outlives the request that happened to start it, so each of its messages begins a
   * trace. Those of `processQueue` stay in its caller's.
   */
  async process(handle: () => unknown, isListener: boolean, delivery?: Delivery): Promise<void> {
    const context = delivery && (readTrailer(delivery.payload) ?? this.#traceFile?.find(delivery));
    const call = new Call({
      name: `process ${this.#labels["messaging.destination.name"]}`,
      options: { kind: CONSUMER, links: context && [{ context }], root: isListener },
      attributes: this.#attributes,
      histogram: durations,
      labels: this.#labels,
    });
    try {
      await call.enter(handle);
    } catch (error) {
      call.fail(error, { "error.type": classOf(error) });
      throw error;
    }
    call.end();
    if (context) this.#traceFile?.remove(delivery);
  }
}
