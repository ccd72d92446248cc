// Pub/sub only cuts a wait short. Whoever waits also polls, so a lost notice costs time alone.
import { pause } from "../../../core/pause.ts";
import type { Database } from "./database.ts";

/** Upstash bills every poll. */
const POLL_MS = { valkey: 1000, upstash: 15_000 };
const FIRST_RESUBSCRIBE_MS = 100;
const EVERY_KEY = "*";
const MOST_NAMED = 100;

/** What a commit publishes: the hashes of the keys that it changes, if they are known and few. */
export function noticeOf(hashes: number[] | undefined): string {
  return hashes && hashes.length <= MOST_NAMED ? hashes.join() : EVERY_KEY;
}

/** Whether a notice named one of the waiter's keys, or only gave cause to look. */
type Ring = "named" | "maybe";

/** One waiter's view of a channel. A notice that comes while it is not waiting is kept. */
export class Alarm {
  readonly hashes?: string[];
  readonly #pollMs: number;
  #rang?: Ring;
  #wake?: () => void;

  constructor(pollMs: number, hashes?: number[]) {
    this.#pollMs = pollMs;
    this.hashes = hashes?.map(String);
  }

  ring(reason: Ring = "maybe"): void {
    if (this.#rang !== "named") this.#rang = reason;
    this.#wake?.();
  }

  /** Waits `ms` at most, and no longer than until the next poll. Tells why it was rung, if it was. */
  async wait(ms = Infinity): Promise<Ring | undefined> {
    if (!this.#rang) {
      let timer;
      await new Promise<void>((resolve) => {
        timer = setTimeout(this.#wake = resolve, Math.max(0, Math.min(ms, this.#pollMs)));
      });
      clearTimeout(timer);
    }
    const rang = this.#rang;
    this.#rang = undefined;
    return rang;
  }
}

/** One channel, subscribed to while anyone waits on it. */
export class Notices {
  readonly #database: Database;
  readonly #channel: string;
  readonly #pollMs: number;
  readonly #alarms = new Set<Alarm>();
  #subscription?: { stop: AbortController; ended: Promise<void> };

  constructor(database: Database, channel: string) {
    this.#database = database;
    this.#channel = channel;
    this.#pollMs = database.store.isUpstash ? POLL_MS.upstash : POLL_MS.valkey;
    database.closed.addEventListener("abort", () => {
      this.#subscription?.stop.abort();
      this.ring();
    });
  }

  /** An alarm for notices that name one of `hashes`, or for all. */
  add(hashes?: number[]): Alarm {
    const alarm = new Alarm(this.#pollMs, hashes);
    this.#alarms.add(alarm);
    if (!this.#subscription && !this.#database.closed.aborted) {
      const stop = new AbortController();
      this.#subscription = { stop, ended: this.#database.track(this.#follow(stop.signal)) };
    }
    return alarm;
  }

  async remove(alarm: Alarm): Promise<void> {
    this.#alarms.delete(alarm);
    const subscription = this.#subscription;
    if (this.#alarms.size > 0 || !subscription) return;
    this.#subscription = undefined;
    subscription.stop.abort();
    await subscription.ended;
  }

  ring(notice: string = EVERY_KEY): void {
    const named = notice === EVERY_KEY ? undefined : new Set(notice.split(","));
    for (const alarm of this.#alarms) {
      if (!named || !alarm.hashes) alarm.ring();
      else if (alarm.hashes.some((hash) => named.has(hash))) alarm.ring("named");
    }
  }

  async #follow(signal: AbortSignal): Promise<void> {
    const longestWaitMs = 4 * this.#pollMs;
    for (
      let waitMs = FIRST_RESUBSCRIBE_MS;
      !signal.aborted;
      waitMs = Math.min(4 * waitMs, longestWaitMs)
    ) {
      const startedAt = performance.now();
      try {
        await using feed = this.#database.store.subscribe(this.#channel, signal);
        await feed.ready;
        // Whatever was published until now was missed.
        this.ring();
        for await (const { message } of feed) this.ring(message);
      } catch {
        // Polling carries on, and reports a fault that lasts.
      }
      if (performance.now() - startedAt > longestWaitMs) waitMs = FIRST_RESUBSCRIBE_MS;
      await pause(waitMs, signal);
    }
  }
}
