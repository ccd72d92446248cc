import { gauge, observe } from "../../core/telemetry/gauges.ts";
import type { Attributes } from "../../core/telemetry/otel.ts";
import { startTimer, stopTimer, type Timer } from "../../core/timers.ts";
import { unrefTimer } from "../../core/unref_timer.ts";
import type { MessageCounts, Queue } from "../database/queue.ts";

/** All of the app's metrics wait for a reading, so a slow one is left for the next export. */
const LONGEST_WAIT_MS = 500;

const MESSAGES = gauge("kvkit.queue.messages", {
  description: "Messages in the queue, by state.",
  unit: "{message}",
});
const OLDEST_AGE = gauge("kvkit.queue.oldest_waiting.age", {
  description: "How long the oldest waiting message has been due.",
  unit: "s",
});

export interface QueueReading {
  counts: Partial<MessageCounts>;
  /** When the oldest waiting message fell due. */
  oldestDueAt?: number;
}

export async function readQueue(queue: Queue): Promise<QueueReading> {
  const counts = await queue.count();
  if (counts.waiting > 0) {
    for await (const [{ dueAt }] of queue.list("waiting")) return { counts, oldestDueAt: dueAt };
  }
  return { counts };
}

/** While `read` fails, the last reading stands, and its oldest message goes on ageing. */
export function observeQueue(
  read: () => QueueReading | undefined | Promise<QueueReading>,
  labels: Attributes,
): Disposable {
  let latest: QueueReading | undefined;
  let reading: Promise<unknown> | undefined;
  return observe([MESSAGES, OLDEST_AGE], async (observer) => {
    if (!reading) {
      reading = Promise.try(read).then((read) => latest = read, () => {})
        .finally(() => reading = undefined);
      let timer: Timer | undefined;
      await new Promise((resolve) => {
        unrefTimer(timer = startTimer(() => resolve(undefined), LONGEST_WAIT_MS));
        reading!.then(resolve);
      });
      stopTimer(timer);
    }
    if (!latest) return;
    for (const [state, count] of Object.entries(latest.counts)) {
      observer.observe(MESSAGES, count, { ...labels, "kvkit.queue.state": state });
    }
    const ageMs = Date.now() - (latest.oldestDueAt ?? Infinity);
    observer.observe(OLDEST_AGE, Math.max(0, ageMs) / 1000, labels);
  });
}
