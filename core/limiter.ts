/** Work that waits for room, in a list from the oldest. Work that gave up has no `start`. */
interface Waiter {
  weight: number;
  start?: () => void;
  next?: Waiter;
}

/** Starts work in the order it came, while the weight of all that runs stays within a limit. */
export class Limiter {
  readonly #mostWeight: number;
  readonly #mostRunning: number;
  #weight = 0;
  #running = 0;
  #first?: Waiter;
  #last?: Waiter;

  constructor(mostWeight: number, mostRunning = Infinity) {
    this.#mostWeight = mostWeight;
    this.#mostRunning = mostRunning;
  }

  /** Whether work of this weight would start at once. */
  hasRoom(weight: number): boolean {
    return !this.#first && this.#fits(weight);
  }

  /**
   * Work that fits starts in this call, and work that is heavier than the limit runs alone. If
   * `signal` aborts during the wait, the work never starts, and the call rejects with its reason.
   */
  holding<Result>(
    weight: number,
    work: () => Promise<Result>,
    signal?: AbortSignal,
  ): Promise<Result> {
    if (this.hasRoom(weight)) return this.#start(weight, work);
    return new Promise((resolve, reject) => {
      const waiter: Waiter = { weight, start: () => resolve(this.#start(weight, work)) };
      signal?.addEventListener("abort", () => {
        if (!waiter.start) return;
        waiter.start = undefined;
        reject(signal.reason);
      });
      if (this.#first) this.#last!.next = waiter;
      else this.#first = waiter;
      this.#last = waiter;
    });
  }

  #fits(weight: number): boolean {
    return this.#running === 0 ||
      (this.#running < this.#mostRunning && this.#weight + weight <= this.#mostWeight);
  }

  #start<Result>(weight: number, work: () => Promise<Result>): Promise<Result> {
    this.#running++;
    this.#weight += weight;
    let result: Promise<Result>;
    try {
      result = work();
    } catch (error) {
      result = Promise.reject(error);
    }
    const end = () => this.#end(weight);
    result.then(end, end);
    return result;
  }

  #end(weight: number): void {
    this.#running--;
    this.#weight -= weight;
    while (this.#first && (!this.#first.start || this.#fits(this.#first.weight))) {
      const waiter = this.#first;
      const { start } = waiter;
      this.#first = waiter.next;
      waiter.start = undefined;
      start?.();
    }
    if (!this.#first) this.#last = undefined;
  }
}
