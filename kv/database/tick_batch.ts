export interface Waiting<Request, Answer> {
  request: Request;
  resolve(answer: Answer): void;
  reject(error: unknown): void;
}

const RESOLVED = Promise.resolve();

/** Gathers the requests of one tick, so that they can share a round trip. */
export class TickBatch<Request, Answer> {
  readonly #send: (batch: Waiting<Request, Answer>[]) => void;
  #waiting: Waiting<Request, Answer>[] = [];

  /** `send` must settle every one. */
  constructor(send: (batch: Waiting<Request, Answer>[]) => void) {
    this.#send = send;
  }

  add(request: Request): Promise<Answer> {
    return new Promise((resolve, reject) => {
      if (this.#waiting.push({ request, resolve, reject }) === 1) RESOLVED.then(this.flush);
    });
  }

  readonly flush = (): void => {
    const batch = this.#waiting;
    if (batch.length === 0) return;
    this.#waiting = [];
    this.#send(batch);
  };
}

/** Cuts `items`, in order, into runs whose weights add up to 1 at most. A heavier one goes alone. */
export function cutByWeight<Item>(items: Item[], weigh: (item: Item) => number): Item[][] {
  const runs: Item[][] = [];
  let weight = Infinity;
  for (const item of items) {
    const own = weigh(item);
    // Sums of fractions are not exact.
    if ((weight += own) > 1.000001) {
      runs.push([]);
      weight = own;
    }
    runs[runs.length - 1].push(item);
  }
  return runs;
}
