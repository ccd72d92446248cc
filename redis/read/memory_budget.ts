/** Lets work start, in the order it came, while the bytes that it holds stay under a limit. */
export class MemoryBudget {
  readonly #limit: number;
  #held = 0;
  #waiting = 0;
  #lastInLine: Promise<void> = Promise.resolve();
  #onRelease?: () => void;

  constructor(limit: number) {
    this.#limit = limit;
  }

  /** Whether work of this size would start at once. */
  hasRoom(bytes: number): boolean {
    return this.#waiting === 0 && this.#fits(bytes);
  }

  /** Work that fits starts in this tick. Work that needs more than the limit runs alone. */
  async holding<Result>(bytes: number, work: () => Promise<Result>): Promise<Result> {
    if (this.hasRoom(bytes)) this.#held += bytes;
    else {
      this.#waiting++;
      await (this.#lastInLine = this.#lastInLine.then(async () => {
        while (!this.#fits(bytes)) await new Promise<void>((resolve) => this.#onRelease = resolve);
        this.#held += bytes;
      }));
      this.#waiting--;
    }
    try {
      return await work();
    } finally {
      this.#held -= bytes;
      this.#onRelease?.();
    }
  }

  #fits(bytes: number): boolean {
    return this.#held === 0 || this.#held + bytes <= this.#limit;
  }
}
