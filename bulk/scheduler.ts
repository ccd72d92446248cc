import type { Operation } from "./operation.ts";
import type { Source } from "./types.ts";

/** How long entries of a slow source may wait for their batch to fill while the store is idle. */
const LINGER_MS = 250;

/** The three measures by which stores limit a batch. */
export interface Load {
  count: number;
  bytes: number;
  keyBytes: number;
}

/** One entry's share of a batch. */
export interface Job<Key> {
  key: Key;
  /** Jobs with the same id reach the store in the order they came. */
  id?: string;
  bytes: number;
  keyBytes: number;
  /** Needs a batch of its own. */
  alone?: boolean;
}

/** Jobs that the store turned down together, without applying any. */
export interface Refusal<J> {
  jobs: J[];
  reason: unknown;
}

/** Where batches go. */
export interface Target<J> {
  /** Read afresh for every batch, so a target can lower them as it learns from refusals. */
  readonly limits: Load;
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

class Batch<J extends Job<unknown>> {
  readonly jobs: J[] = [];
  /** Earlier batches that hold one of this batch's ids. */
  readonly after = new Set<Batch<J>>();
  settled?: Promise<void>;
  #bytes = 0;
  #keyBytes = 0;

  hasRoom(job: J, limits: Load): boolean {
    return this.jobs.length === 0 ||
      (this.jobs.length < limits.count && this.#bytes + job.bytes <= limits.bytes &&
        this.#keyBytes + job.keyBytes <= limits.keyBytes);
  }

  push(job: J): void {
    this.jobs.push(job);
    this.#bytes += job.bytes;
    this.#keyBytes += job.keyBytes;
  }
}

/** Cuts `jobs`, in order, into as few runs as `limits` allow. */
function cut<J extends Job<unknown>>(jobs: J[], limits: Load): J[][] {
  const batches = [new Batch<J>()];
  for (const job of jobs) {
    if (!batches.at(-1)!.hasRoom(job, limits)) batches.push(new Batch());
    batches.at(-1)!.push(job);
  }
  return batches.map((batch) => batch.jobs);
}

class Scheduler<Key, J extends Job<Key>> {
  readonly #operation: Operation<Key>;
  readonly #target: Target<J>;
  readonly #inFlight = new Set<Batch<J>>();
  readonly #latestHolder = new Map<string, Batch<J>>();
  #open = new Batch<J>();
  #linger?: ReturnType<typeof setInterval>;
  #onSettled?: () => void;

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
    clearInterval(this.#linger);
    if (!this.#operation.stopped.aborted) {
      await this.#freeSlot();
      this.#dispatchOpen();
    }
    await Promise.all([...this.#inFlight].map((batch) => batch.settled));
  }

  #join(job: J): boolean {
    if (job.alone || !this.#open.hasRoom(job, this.#target.limits)) return false;
    if (this.#open.jobs.length === 0 && !this.#operation.stopped.aborted) {
      this.#linger = setInterval(() => this.#inFlight.size || this.#dispatchOpen(), LINGER_MS);
    }
    this.#put(job, this.#open);
    return true;
  }

  async #makeRoomFor(job: J): Promise<void> {
    if (!job.alone || (job.id !== undefined && this.#latestHolder.get(job.id) === this.#open)) {
      await this.#freeSlot();
      this.#dispatchOpen();
    }
    await this.#freeSlot();
    this.#operation.stopped.throwIfAborted();
    if (this.#join(job)) return;
    const single = new Batch<J>();
    this.#put(job, single);
    this.#dispatch(single);
  }

  #put(job: J, batch: Batch<J>): void {
    batch.push(job);
    if (job.id === undefined) return;
    const holder = this.#latestHolder.get(job.id);
    if (holder === batch) return;
    if (holder) batch.after.add(holder);
    this.#latestHolder.set(job.id, batch);
  }

  async #freeSlot(): Promise<void> {
    while (this.#inFlight.size >= this.#operation.concurrency && !this.#operation.stopped.aborted) {
      await new Promise<void>((resolve) => this.#onSettled = resolve);
    }
  }

  #dispatchOpen(): void {
    clearInterval(this.#linger);
    if (this.#open.jobs.length === 0) return;
    this.#dispatch(this.#open);
    this.#open = new Batch();
  }

  #dispatch(batch: Batch<J>): void {
    this.#inFlight.add(batch);
    batch.settled = this.#send(batch).catch((cause) => this.#operation.stop(cause)).then(() => {
      for (const { id } of batch.jobs) {
        if (id !== undefined && this.#latestHolder.get(id) === batch) this.#latestHolder.delete(id);
      }
      batch.after.clear();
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

  /** Follows the limits that the refusal taught; where it taught none, halves to find the cause. */
  #divide(refused: J[], queue: J[][]): J[][] {
    const runs = cut(refused.concat(...queue), this.#target.limits);
    if (runs[0].length < refused.length) return runs;
    const half = refused.length >> 1;
    return [refused.slice(0, half), refused.slice(half), ...queue];
  }
}
