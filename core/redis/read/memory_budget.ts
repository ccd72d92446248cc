/** Lets work start, in the order it came, while the bytes that it holds stay under a limit. */
export class MemoryBudget {
  readonly #limit: number;
  #held = 0;
  #lastInLine: Promise<void> = Promise.resolve();
  #onRelease?: () => void;

  constructor(limit: number) {
    this.#limit = limit;
  }

  /** Work that needs more than the limit runs alone. */
  async holding<Result>(bytes: number, work: () => Promise<Result>): Promise<Result> {
    await (this.#lastInLine = this.#lastInLine.then(async () => {
      while (this.#held > 0 && this.#held + bytes > this.#limit) {
        await new Promise<void>((resolve) => this.#onRelease = resolve);
      }
      this.#held += bytes;
    }));
    try {
      return await work();
    } finally {
      this.#held -= bytes;
      this.#onRelease?.();
    }
  }
}
