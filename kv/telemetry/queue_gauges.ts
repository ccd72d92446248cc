import { gauge, observe } from "../../core/telemetry/gauges.ts";
import type { Attributes } from "../../core/telemetry/otel.ts";
import { startInterval, stopTimer, unrefTimer } from "../../core/timers.ts";
import type { MessageCounts, Queue } from "../database/queue.ts";

const COUNT_EVERY_MS = 10_000;

const MESSAGES = gauge("kvkit.queue.messages", {
  description: "Messages in the queue, by state.",
  unit: "{message}",
});
const OLDEST_AGE = gauge("kvkit.queue.oldest_waiting.age", {
  description: "How long the oldest waiting message has been due.",
  unit: "s",
});

export interface QueueReading {
  counts: MessageCounts;
  /** When the oldest waiting message fell due. */
  oldestDueAt?: number;
  /** When that message was last seen waiting. Without it, it is taken to wait still. */
  seenAt?: number;
}

/** What is known of a queue, without a wait. */
export interface QueueSource extends Partial<Disposable> {
  latest(): QueueReading | undefined;
}

export function observeQueue(source: QueueSource, labels: Attributes): Disposable {
  const stack = new DisposableStack();
  stack.defer(() => source[Symbol.dispose]?.());
  stack.use(observe(MESSAGES, (observer) => {
    for (const [state, count] of Object.entries(source.latest()?.counts ?? {})) {
      observer.observe(count, { ...labels, "kvkit.queue.state": state });
    }
  }));
  stack.use(observe(OLDEST_AGE, (observer) => {
    const reading = source.latest();
    if (!reading) return;
    const { oldestDueAt = Infinity, seenAt = Date.now() } = reading;
    observer.observe(Math.max(0, seenAt - oldestDueAt) / 1000, labels);
  }));
  return stack;
}

/** Counts a queue ahead of the exports, which cannot wait for it: regularly, and after each. */
export class QueueCounter implements QueueSource {
  readonly #queue: Queue;
  readonly #timer = startInterval(() => this.#count(), COUNT_EVERY_MS);
  #latest?: QueueReading;
  #isCounting = false;

  constructor(queue: Queue) {
    this.#queue = queue;
    unrefTimer(this.#timer);
  }

  latest(): QueueReading | undefined {
    this.#count();
    return this.#latest;
  }

  [Symbol.dispose](): void {
    stopTimer(this.#timer);
  }

  async #count(): Promise<void> {
    if (this.#isCounting) return;
    this.#isCounting = true;
    try {
      const counts = await this.#queue.count();
      let oldestDueAt: number | undefined;
      for await (const [{ dueAt }] of counts.waiting > 0 ? this.#queue.list("waiting") : []) {
        oldestDueAt = dueAt;
        break;
      }
      this.#latest = { counts, oldestDueAt, seenAt: Date.now() };
    } catch {
      // The listener reports the outage. The last counts stand, and the oldest message ages.
      if (this.#latest) this.#latest.seenAt = undefined;
    }
    this.#isCounting = false;
  }
}
