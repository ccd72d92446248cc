import { endSpan, failSpan, startSpan } from "../telemetry/bulk.ts";
import type { Call } from "../telemetry/tracer.ts";
import { startInterval, startTimer, stopTimer, type Timer } from "../timers.ts";
import { BulkError } from "./bulk_error.ts";
import type { BulkOptions, MultiResult } from "./types.ts";

/** After an abort, requests in flight get this long to be answered, so that the tally is exact. */
const ABORT_GRACE_MS = 1000;

/** One bulk call: its tally, its requests in flight, and the first fault, which stops it. */
export class Operation<Key> {
  applied = 0;
  skipped = 0;
  unknown = 0;
  /** Entries left out because they expired on their way. */
  expired = 0;
  /** Entries that a condition or a transform left out. */
  leftOut = 0;
  /** Entries read, for calls that write nothing. */
  read = 0;
  readonly failedKeys: Key[] = [];
  readonly errors: Error[] = [];
  readonly concurrency: number;
  /** In seconds. */
  readonly timeout: number;
  readonly #options: BulkOptions;
  readonly #pending: PendingRequests;
  readonly #stopper = new AbortController();
  readonly #atEnd: (() => unknown)[] = [];
  #graceTimer?: Timer;
  #span?: Call;

  constructor(options: BulkOptions) {
    this.#options = options;
    this.concurrency = options.concurrency ?? 16;
    this.timeout = options.timeout ?? 30;
    this.#pending = new PendingRequests(this.timeout, (error) => this.stop(error));
    if (options.signal?.aborted) this.stop(options.signal.reason);
    options.signal?.addEventListener("abort", this.#onAbort);
  }

  /** Aborts at the first fault, with that fault as its reason. */
  get stopped(): AbortSignal {
    return this.#stopper.signal;
  }

  stop(cause?: unknown): void {
    this.#stopper.abort(cause);
  }

  /** Sends a request under the timeout, unless the call has stopped. */
  request<Reply>(send: () => Promise<Reply>): Promise<Reply> {
    if (this.stopped.aborted) return Promise.reject(this.stopped.reason);
    return this.#pending.watch(send());
  }

  /** Asks for each of `pages` as a request. */
  async *requestEach<Page>(pages: AsyncIterable<Page>): AsyncGenerator<Page, void> {
    const steps = pages[Symbol.asyncIterator]();
    try {
      for (let step; !(step = await this.request(() => steps.next())).done;) yield step.value;
    } finally {
      // Not awaited, since after a timeout that would wait for the overdue page.
      steps.return?.().catch(() => {});
    }
  }

  /** Sends a request that cleans up, even after a fault, unless the store has gone silent. */
  async cleanUp(send: () => Promise<unknown>): Promise<void> {
    if (!this.#pending.gaveUp) await this.#pending.watch(send()).catch(() => {});
  }

  /** Runs `task` once all requests are answered, and before earlier tasks. It must not fail. */
  atEnd(task: () => unknown): void {
    this.#atEnd.push(task);
  }

  noteRead(entries: number): void {
    this.read += entries;
    this.reportProgress();
  }

  async countPages(pages: AsyncIterable<unknown[]>): Promise<number> {
    for await (const page of pages) this.noteRead(page.length);
    return this.read;
  }

  fail(key: Key, reason: unknown): void {
    this.failedKeys.push(key);
    this.errors.push(reason instanceof Error ? reason : new Error(String(reason)));
  }

  reportProgress(): void {
    const done = this.applied + this.skipped + this.expired + this.leftOut + this.read;
    this.#options.onProgress?.({ done, failed: this.failedKeys.length });
  }

  result(): MultiResult<Key> {
    const { applied: count, expired, failedKeys, errors } = this;
    const counts = expired === 0 ? { count } : { count, expired };
    if (failedKeys.length === 0) return { ok: true, ...counts };
    return { ok: false, ...counts, failedKeys, errors };
  }

  /** Runs `work` as the whole call. Whatever it throws becomes a BulkError. */
  async run<Result>(work: (operation: this) => Promise<Result>): Promise<Result> {
    this.#span = startSpan(this.#options);
    let result: Result | undefined;
    try {
      this.stopped.throwIfAborted();
      return result = await work(this);
    } catch (cause) {
      throw await this.failure(cause);
    } finally {
      await this.end();
      endSpan(this.#span, this, result);
    }
  }

  /** Like `run`, for a call that yields. It begins when the first item is asked for. */
  static async *stream<Key, Item>(
    options: BulkOptions,
    work: (operation: Operation<Key>) => AsyncIterable<Item>,
  ): AsyncGenerator<Item, void> {
    const operation = new Operation<Key>(options);
    operation.#span = startSpan(options);
    try {
      operation.stopped.throwIfAborted();
      yield* work(operation);
    } catch (cause) {
      throw await operation.failure(cause);
    } finally {
      await operation.end();
      endSpan(operation.#span, operation);
    }
  }

  /** Stops the call and describes it, once the requests in flight have settled. */
  async failure(cause: unknown): Promise<BulkError<Key>> {
    this.stop(cause);
    await this.#pending.idle();
    failSpan(this.#span, this.stopped.reason, this);
    return new BulkError(this.stopped.reason, this);
  }

  /** Leaves no request, timer or listener behind. */
  async end(): Promise<void> {
    this.stop(null);
    await this.#pending.idle();
    for (const task of this.#atEnd.splice(0).reverse()) await task();
    this.#options.signal?.removeEventListener("abort", this.#onAbort);
    stopTimer(this.#graceTimer);
  }

  readonly #onAbort = (): void => {
    this.stop(this.#options.signal?.reason);
    this.#graceTimer = startTimer(() => this.#pending.giveUp(this.stopped.reason), ABORT_GRACE_MS);
  };
}

// Silence is counted in ticks, not by the clock, so that time during which the caller blocked the
// event loop is not held against the store.
const TICKS = 10;

/** Tracks a call's unanswered requests, and gives them up when the store has gone silent. */
class PendingRequests {
  gaveUp = false;
  readonly #seconds: number;
  readonly #onSilence: (error: Error) => void;
  readonly #unanswered = new Map<Promise<unknown>, (reason: unknown) => void>();
  #ticker?: Timer;
  #silentTicks = 0;

  constructor(seconds: number, onSilence: (error: Error) => void) {
    this.#seconds = seconds;
    this.#onSilence = onSilence;
  }

  watch<Reply>(request: Promise<Reply>): Promise<Reply> {
    const { promise, resolve, reject } = Promise.withResolvers<Reply>();
    const watched = promise.finally(() => {
      this.#silentTicks = 0;
      this.#unanswered.delete(watched);
      if (this.#unanswered.size === 0) stopTimer(this.#ticker);
    });
    if (this.#unanswered.size === 0) {
      this.#ticker = startInterval(() => this.#tick(), this.#seconds * 1000 / TICKS);
    }
    this.#unanswered.set(watched, reject);
    request.then(resolve, reject);
    return watched;
  }

  /** Rejects every unanswered request with `reason`. */
  giveUp(reason: unknown): void {
    this.gaveUp = true;
    for (const reject of this.#unanswered.values()) reject(reason);
  }

  /** Resolves once every request is answered or given up. */
  async idle(): Promise<void> {
    while (this.#unanswered.size > 0) await Promise.allSettled(this.#unanswered.keys());
  }

  #tick(): void {
    if (++this.#silentTicks < TICKS) return;
    const message = `The store has not answered for ${this.#seconds} s`;
    const error = new DOMException(message, "TimeoutError");
    this.#onSilence(error);
    this.giveUp(error);
  }
}
