import type { Delivery, Queue } from "./queue.ts";
import type { Settings } from "./settings.ts";
import { messageValue } from "./to_entry.ts";
import { withGrace } from "./with_grace.ts";

/** Handles one message of a queue. If it throws or rejects, the message is tried again later. */
export type QueueHandler<Value = unknown> = (value: Value) => unknown;

/** What {@linkcode processQueue} did. */
export interface ProcessResult {
  /** How often the handler succeeded. */
  succeeded: number;
  /** How often it threw. */
  failed: number;
}

/** The length to which an error's text is cut when it is stored with its message. */
const LONGEST_ERROR = 500;

/** One handler, and the messages that it has. */
export class QueueWorker {
  readonly result: ProcessResult = { succeeded: 0, failed: 0 };
  /** Resolves when it takes no more messages. It rejects with the fault that ended it. */
  readonly taking: Promise<void>;
  /** Resolves after `taking`, once each of its messages is settled or back in the queue. It never rejects. */
  readonly ended: Promise<void>;
  running = 0;
  readonly #handler: QueueHandler;
  readonly #settings: Settings;
  readonly #stopping = new AbortController();
  readonly #abandoning = new AbortController();
  readonly #settling = new Set<Promise<void>>();
  #wake = () => {};

  constructor(queue: Queue, handler: QueueHandler, settings: Settings, waits: boolean) {
    this.#handler = handler;
    this.#settings = settings;
    const listener = queue.listen();
    this.taking = this.#take((most) => listener.dequeue(most, this.#stopping.signal, waits));
    this.ended = this.taking.catch(() => {}).then(async () => {
      await this.#until(() => this.running === 0 || this.#abandoning.signal.aborted);
      await Promise.all(this.#settling);
      await listener[Symbol.asyncDispose]();
    }).catch(settings.onError);
  }

  /** Takes no more messages. */
  readonly stop = (): void => {
    this.#stopping.abort();
    this.#wake();
  };

  /** Like `stop`, but waits for no handler. Their messages go back to the queue. */
  abandon(): void {
    this.#abandoning.abort();
    this.stop();
  }

  /** Gives up on `work` a moment after `abandon`, since a server that is gone may never answer. */
  async waitFor(work: Promise<void>): Promise<void> {
    await withGrace(work, this.#abandoning.signal);
  }

  async #take(dequeue: (most: number) => Promise<Delivery[]>): Promise<void> {
    const { signal: stopped } = this.#stopping;
    const { queueConcurrency } = this.#settings;
    while (!stopped.aborted) {
      const wasIdle = this.running === 0 && this.#settling.size === 0;
      const deliveries = await dequeue(queueConcurrency - this.running);
      if (stopped.aborted || (deliveries.length === 0 && wasIdle)) return;
      for (const delivery of deliveries) this.#handle(delivery);
      // With nothing due, only what the running handlers enqueue is still to come.
      const most = deliveries.length > 0 ? queueConcurrency - 1 : 0;
      await this.#until(() => this.running <= most || stopped.aborted);
      if (deliveries.length === 0) await Promise.all(this.#settling);
    }
  }

  async #until(isDone: () => boolean): Promise<void> {
    // Let handlers that end at once finish, so that one dequeue fills all their places.
    await undefined;
    while (!isDone()) await new Promise<void>((resolve) => this.#wake = resolve);
  }

  async #handle(delivery: Delivery): Promise<void> {
    this.running++;
    let failure: string | undefined;
    try {
      const handle = () => this.#handler(messageValue(delivery));
      await (delivery.around ? delivery.around(handle) : handle());
      this.result.succeeded++;
    } catch (error) {
      this.result.failed++;
      failure = describe(error);
      this.#settings.onError(error);
    }
    // An abandoned message is about to be returned, and its handler may have lost the store.
    if (failure === undefined || !this.#abandoning.signal.aborted) {
      const settled = delivery.finish(failure).then(() => void this.#settling.delete(settled));
      this.#settling.add(settled);
    }
    this.running--;
    this.#wake();
  }
}

function describe(error: unknown): string {
  const text = typeof error === "string"
    ? error
    : error instanceof Error
    ? `${error.name}: ${error.message}`
    : Deno.inspect(error, { breakLength: Infinity });
  return text.slice(0, LONGEST_ERROR).toWellFormed();
}
