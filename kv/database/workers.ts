import { waitAtMost } from "../../core/timers.ts";
import { closedError } from "./errors.ts";
import type { Settings } from "./settings.ts";
import type { Queue } from "./queue.ts";
import { type ProcessResult, type QueueHandler, QueueWorker } from "./queue_worker.ts";

/** Runs the handlers of one handle on its queue. */
export class Workers {
  readonly #queue: Queue;
  readonly #settings: Settings;
  readonly #closed: AbortSignal;
  readonly #workers = new Set<QueueWorker>();

  /** When `closed` aborts, handlers that still run are no longer waited for. */
  constructor(queue: Queue, settings: Settings, closed: AbortSignal) {
    this.#queue = queue;
    this.#settings = settings;
    this.#closed = closed;
    closed.addEventListener("abort", () => this.#workers.forEach((worker) => worker.abandon()));
  }

  get queue(): Queue {
    if (this.#closed.aborted) throw closedError();
    return this.#queue;
  }

  /**
   * `Deno.Kv`'s `listenQueue`. Few programs await it, so a rejection would kill the process. A fault
   * that ends the listener therefore goes to `onFault`, and only a wrong call rejects.
   */
  async listen(
    handler: QueueHandler,
    onFault: (fault: unknown) => unknown = this.#settings.onError,
  ): Promise<void> {
    if (this.#closed.aborted) throw new Error("Queue already closed");
    checkHandler(handler);
    let worker: QueueWorker | undefined;
    try {
      worker = this.#start(handler, true);
      const { taking, ended } = worker;
      await worker.waitFor(taking.then(() => ended));
    } catch (fault) {
      await onFault(fault);
      await worker?.waitFor(worker.ended);
    }
  }

  /** Handles messages until none is due, or until `signal` aborts. */
  async process(handler: QueueHandler, signal?: AbortSignal): Promise<ProcessResult> {
    if (signal?.aborted) return { succeeded: 0, failed: 0 };
    checkHandler(handler);
    const worker = this.#start(handler, false);
    signal?.addEventListener("abort", worker.stop);
    try {
      await worker.waitFor(worker.ended.then(() => worker.taking));
      return { ...worker.result };
    } finally {
      signal?.removeEventListener("abort", worker.stop);
    }
  }

  /** Gives the number of handlers that were still running after `timeoutMs`. */
  async stop(timeoutMs: number): Promise<number> {
    const workers = [...this.#workers];
    for (const worker of workers) worker.stop();
    const ended = Promise.all(workers.map((worker) => worker.waitFor(worker.ended)));
    await waitAtMost(timeoutMs, ended);
    const unfinished = workers.reduce((sum, { running }) => sum + running, 0);
    for (const worker of workers) worker.abandon();
    await ended;
    return unfinished;
  }

  #start(handler: QueueHandler, waits: boolean): QueueWorker {
    const worker = new QueueWorker(this.queue, handler, this.#settings, waits);
    this.#workers.add(worker);
    worker.ended.then(() => this.#workers.delete(worker));
    return worker;
  }
}

/** Anything but a function would fail every message until its backoff schedule ran out. */
function checkHandler(handler: unknown): void {
  if (typeof handler !== "function") throw new TypeError("The handler must be a function");
}
