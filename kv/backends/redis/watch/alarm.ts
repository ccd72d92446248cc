import { pause } from "../../../../core/timers.ts";

/** Whether a notice named one of the waiter's keys, another cause came up, or a poll saw a change. */
export type Ring = "named" | "maybe" | "polled";

/** One waiter's view of a channel. A notice that comes while it is not waiting is kept. */
export class Alarm implements AsyncDisposable {
  readonly hashes?: string[];
  readonly #dispose: () => Promise<void>;
  readonly #wakers = new Set<() => void>();
  #rang?: Ring;

  constructor(dispose: () => Promise<void>, hashes?: number[]) {
    this.#dispose = dispose;
    this.hashes = hashes?.map(String);
  }

  ring(reason: Ring = "maybe"): void {
    if (!this.#rang || this.#rang === "polled" || reason === "named") this.#rang = reason;
    for (const wake of this.#wakers) wake();
  }

  /** Waits `ms` at most, and keeps the process alive meanwhile. Tells why it was rung, if it was. */
  async wait(ms: number, signal: AbortSignal): Promise<Ring | undefined> {
    if (!this.#rang) await pause(ms, signal, this.#wakers);
    const rang = this.#rang;
    this.#rang = undefined;
    return rang;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.#dispose();
  }
}
