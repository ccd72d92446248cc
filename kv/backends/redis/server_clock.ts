import { monotonicNow } from "../../../core/timers.ts";
import type { StoredEntry } from "../../database/codec/stored.ts";

const COMPARE_EVERY_MS = 60_000;

/**
 * How many milliseconds the server's clock is ahead of ours, or behind if negative. A difference
 * that the round trip could explain counts as none. Call it as soon as the reply with `serverTime`
 * arrives.
 */
export function clockAhead(serverTime: number, askedAt: number): number {
  return Math.max(serverTime - Date.now(), Math.min(0, serverTime - askedAt));
}

/** A server's clock, which is compared with ours when needed, and at most once a minute. */
export class ServerClock {
  readonly #askTime: () => Promise<number>;
  #ahead?: Promise<number>;
  #staleAt = 0;

  constructor(askTime: () => Promise<number>) {
    this.#askTime = askTime;
  }

  ahead(): Promise<number> {
    if (this.#ahead && monotonicNow() < this.#staleAt) return this.#ahead;
    const askedAt = Date.now();
    this.#staleAt = monotonicNow() + COMPARE_EVERY_MS;
    this.#ahead = this.#askTime().then((time) => clockAhead(time, askedAt));
    this.#ahead.catch(() => this.#ahead = undefined);
    return this.#ahead;
  }

  /** Moves each `expiresAt` to this process's clock, from which callers work out the time left. */
  async toOwn(pages: StoredEntry[][]): Promise<StoredEntry[][]> {
    let ahead: number | undefined;
    for (const entries of pages) {
      for (const entry of entries) {
        if (entry.expiresAt !== undefined) entry.expiresAt -= ahead ??= await this.ahead();
      }
    }
    return pages;
  }
}
