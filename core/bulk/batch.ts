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

export class Batch<J extends Job<unknown>> {
  readonly jobs: J[] = [];
  /** Earlier batches that hold one of this batch's ids. */
  readonly after = new Set<Batch<J>>();
  settled?: Promise<void>;
  bytes = 0;
  #keyBytes = 0;

  hasRoom(job: J, limits: Load): boolean {
    return this.jobs.length === 0 ||
      (this.jobs.length < limits.count && this.bytes + job.bytes <= limits.bytes &&
        this.#keyBytes + job.keyBytes <= limits.keyBytes);
  }

  push(job: J): void {
    this.jobs.push(job);
    this.bytes += job.bytes;
    this.#keyBytes += job.keyBytes;
  }
}

/** Cuts `jobs`, in order, into as few runs as `limits` allow. */
export function cut<J extends Job<unknown>>(jobs: J[], limits: Load): J[][] {
  const batches = [new Batch<J>()];
  for (const job of jobs) {
    if (!batches.at(-1)!.hasRoom(job, limits)) batches.push(new Batch());
    batches.at(-1)!.push(job);
  }
  return batches.map((batch) => batch.jobs);
}

/** Makes a batch wait for the unsettled ones that hold any of its keys. */
export class KeyOrder<J extends Job<unknown>> {
  readonly #unsettled: () => Batch<J>[];
  #highestId = "";
  /** Ids that ascend cannot repeat, so this index is built only once an id comes out of order. */
  #latestHolder?: Map<string | undefined, Batch<J>>;

  constructor(unsettled: () => Batch<J>[]) {
    this.#unsettled = unsettled;
  }

  /** The latest unsettled batch with the job's key. */
  holderOf({ id }: J): Batch<J> | undefined {
    if (id === undefined || (!this.#latestHolder && id > this.#highestId)) return undefined;
    this.#latestHolder ??= new Map(
      this.#unsettled().flatMap((batch) => batch.jobs.map((job) => [job.id, batch] as const)),
    );
    return this.#latestHolder.get(id);
  }

  admit(job: J, batch: Batch<J>): void {
    if (job.id === undefined) return;
    const holder = this.holderOf(job);
    if (holder && holder !== batch) batch.after.add(holder);
    if (this.#latestHolder) this.#latestHolder.set(job.id, batch);
    else this.#highestId = job.id;
  }

  release(batch: Batch<J>): void {
    batch.after.clear();
    if (!this.#latestHolder) return;
    for (const { id } of batch.jobs) {
      if (this.#latestHolder.get(id) === batch) this.#latestHolder.delete(id);
    }
  }
}
