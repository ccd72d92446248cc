import { startInterval, stopTimer, type Timer } from "../timers.ts";

// Silence is counted in ticks, not by the clock, so that time during which the caller blocked the
// event loop is not held against the store.
const TICKS = 10;

/** Tracks a call's unanswered requests, and gives them up when the store has gone silent. */
export class PendingRequests {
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
