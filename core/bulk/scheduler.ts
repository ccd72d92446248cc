import { Batch, cut, type Job, KeyOrder, type Load } from "./batch.ts";
import type { Operation } from "./operation.ts";
import type { Source } from "./types.ts";
import { monotonicNow, startInterval, startTimer, stopTimer, type Timer } from "../timers.ts";

/** How long entries of a slow source may wait for their batch to fill while the store is idle. */
const LINGER_MS = 250;
const LONGEST_TURN_MS = 2;

/** Jobs that the store turned down together, without applying any. */
export interface Refusal<J> {
  jobs: J[];
  reason: unknown;
}

/** Where batches go. */
export interface Target<J> {
  /** Read afresh for every batch, so a target can lower them as it learns from refusals. */
  readonly limits: Load;
  /** No batch is sent while those under way hold this many jobs or bytes. */
  readonly mostInFlight?: Pick<Load, "count" | "bytes">;
  /** Applies a batch in order and records the outcome. Throws for a fault of the whole store. */
  send(jobs: J[]): Promise<Refusal<J> | void>;
}

/** Queues a source's items, as fast as the store takes them. `toJob` may drop an item. */
export type Add<J> = <Item>(
  source: Source<Item>,
  toJob: (item: Item) => J | undefined,
) => Promise<void>;

/**
 * Packs the jobs that `feed` adds into batches and sends several at once. If `feed` throws, what
 * it had added is still sent. Nothing is in flight when this settles.
 */
export async function schedule<Key, J extends Job<Key>>(
  operation: Operation<Key>,
  target: Target<J>,
  feed: (add: Add<J>) => Promise<void>,
): Promise<void> {
  const scheduler = new Scheduler(operation, target);
  const { promise: fed, resolve, reject } = Promise.withResolvers<void>();
  // A source that is stuck must not keep a stopped call waiting.
  const onStop = () => resolve();
  operation.stopped.addEventListener("abort", onStop);
  feed(scheduler.add).then(resolve, reject);
  try {
    await fed;
  } finally {
    operation.stopped.removeEventListener("abort", onStop);
    await scheduler.drain();
  }
  operation.stopped.throwIfAborted();
}

class Scheduler<Key, J extends Job<Key>> {
  readonly #operation: Operation<Key>;
  readonly #target: Target<J>;
  readonly #inFlight = new Set<Batch<J>>();
  readonly #order = new KeyOrder<J>(() => [...this.#inFlight, this.#open]);
  #open = new Batch<J>();
  #linger?: Timer;
  #onSettled?: () => void;
  #turnedAt = monotonicNow();

  constructor(operation: Operation<Key>, target: Target<J>) {
    this.#operation = operation;
    this.#target = target;
  }

  readonly add: Add<J> = async (source, toJob) => {
    this.#operation.stopped.throwIfAborted();
    if (Symbol.asyncIterator in source) {
      for await (const item of source) {
        this.#operation.stopped.throwIfAborted();
        const job = toJob(item);
        if (job && !this.#join(job)) await this.#makeRoomFor(job);
      }
    } else {
      for (const item of source) {
        const job = toJob(item);
        if (job && !this.#join(job)) await this.#makeRoomFor(job);
      }
    }
  };

  async drain(): Promise<void> {
    stopTimer(this.#linger);
    if (!this.#operation.stopped.aborted) {
      await this.#freeSlot();
      this.#dispatchOpen();
    }
    await Promise.all([...this.#inFlight].map((batch) => batch.settled));
  }

  #join(job: J): boolean {
    if (job.alone || !this.#open.hasRoom(job, this.#target.limits)) return false;
    if (this.#open.jobs.length === 0 && !this.#operation.stopped.aborted) {
      this.#linger = startInterval(() => this.#inFlight.size || this.#dispatchOpen(), LINGER_MS);
    }
    this.#put(job, this.#open);
    return true;
  }

  async #makeRoomFor(job: J): Promise<void> {
    if (!job.alone || this.#order.holderOf(job) === this.#open) {
      await this.#freeSlot();
      this.#dispatchOpen();
    }
    await this.#letRepliesIn();
    await this.#freeSlot();
    this.#operation.stopped.throwIfAborted();
    if (this.#join(job)) return;
    const single = new Batch<J>();
    this.#put(job, single);
    this.#dispatch(single);
  }

  #put(job: J, batch: Batch<J>): void {
    this.#order.admit(job, batch);
    batch.push(job);
  }

  async #freeSlot(): Promise<void> {
    while (this.#isFull() && !this.#operation.stopped.aborted) {
      await new Promise<void>((resolve) => this.#onSettled = resolve);
    }
  }

  #isFull(): boolean {
    if (this.#inFlight.size >= this.#operation.concurrency) return true;
    if (!this.#target.mostInFlight) return false;
    let { count, bytes } = this.#target.mostInFlight;
    for (const batch of this.#inFlight) {
      count -= batch.jobs.length;
      bytes -= batch.bytes;
    }
    return count <= 0 || bytes <= 0;
  }

  /**
   * Requests leave, and replies arrive, only when the event loop turns. Without this, a source that
   * is always ready would fill every slot while the store stood idle.
   */
  async #letRepliesIn(): Promise<void> {
    if (this.#inFlight.size < 3 || monotonicNow() - this.#turnedAt < LONGEST_TURN_MS) return;
    let timer;
    await new Promise<void>((resolve) => timer = startTimer(this.#onSettled = resolve, 0));
    stopTimer(timer);
    this.#turnedAt = monotonicNow();
  }

  #dispatchOpen(): void {
    stopTimer(this.#linger);
    if (this.#open.jobs.length === 0) return;
    this.#dispatch(this.#open);
    this.#open = new Batch();
  }

  #dispatch(batch: Batch<J>): void {
    this.#inFlight.add(batch);
    batch.settled = this.#send(batch).catch((cause) => this.#operation.stop(cause)).then(() => {
      this.#order.release(batch);
      this.#inFlight.delete(batch);
      this.#onSettled?.();
    });
  }

  async #send(batch: Batch<J>): Promise<void> {
    for (const earlier of batch.after) await earlier.settled;
    let queue = [batch.jobs];
    for (let jobs; (jobs = queue.shift());) {
      this.#operation.stopped.throwIfAborted();
      const refusal = await this.#target.send(jobs);
      if (refusal?.jobs.length === 1) this.#operation.fail(refusal.jobs[0].key, refusal.reason);
      else if (refusal) queue = this.#divide(refusal.jobs, queue);
    }
    this.#operation.reportProgress();
  }

  /** Cuts refused jobs by the target's new limits. If those are no lower, halving finds the bad job. */
  #divide(refused: J[], queue: J[][]): J[][] {
    const runs = cut(refused.concat(...queue), this.#target.limits);
    if (runs[0].length < refused.length) return runs;
    const half = refused.length >> 1;
    return [refused.slice(0, half), refused.slice(half), ...queue];
  }
}
