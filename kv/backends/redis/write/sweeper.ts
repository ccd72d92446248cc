import {
  monotonicNow,
  startTimer,
  stopTimer,
  type Timer,
  unrefTimer,
} from "../../../../core/timers.ts";
import { text } from "../../../../redis/bytes.ts";
import type { Database } from "../database.ts";
import { SWEEP } from "../lua/sweep.ts";

/** The rest after a sweep that left nothing due. Upstash bills every one. */
const REST_MS = { valkey: 1000, upstash: 60_000 };

/**
 * Reclaims the space of expired entries, which no read sees anyway. It works beside commits, so that
 * a short-lived program does its share, and on a timer that keeps no process alive.
 */
export class Sweeper {
  readonly #database: Database;
  #dueAt = Infinity;
  #restsUntil = 0;
  #hasCommitted = false;
  #timer?: Timer;
  #sweeping?: Promise<void>;

  constructor(database: Database) {
    this.#database = database;
    database.onNextExpiry = (ms) => this.#schedule(ms);
    database.closed.addEventListener("abort", () => stopTimer(this.#timer));
  }

  /** Call it with each commit. Starts a sweep in this tick, if one is due. It never rejects. */
  sweepIfDue(): Promise<void> | undefined {
    this.#hasCommitted = true;
    return this.#dueAt <= monotonicNow() ? this.#sweep() : undefined;
  }

  #schedule(ms: number): void {
    const dueAt = Math.max(monotonicNow() + ms, this.#restsUntil);
    if (dueAt >= this.#dueAt || this.#database.closed.aborted) return;
    this.#dueAt = dueAt;
    stopTimer(this.#timer);
    const delay = dueAt - monotonicNow();
    // A sweep loads every key from Upstash's disk, which the reads of a cold start should not wait for.
    const isColdStart = this.#database.store.isUpstash && !this.#hasCommitted;
    this.#timer = startTimer(
      () => this.#database.closed.aborted || this.#sweep(),
      Math.max(isColdStart ? REST_MS.upstash : 1, delay),
    );
    unrefTimer(this.#timer);
  }

  #sweep(): Promise<void> {
    const { store, layout } = this.#database;
    const restMs = store.isUpstash ? REST_MS.upstash : REST_MS.valkey;
    stopTimer(this.#timer);
    this.#dueAt = Infinity;
    this.#restsUntil = monotonicNow() + restMs;
    return this.#sweeping ??= this.#database.run(() => SWEEP.run(store, layout.allKeys, []))
      // After a failure, such as on a source that may not be written, the next commit tries again.
      .then(text, () => "").then((nextExpiry) => {
        this.#sweeping = undefined;
        if (Number(nextExpiry) < 0) this.#restsUntil = 0;
        this.#database.noteNextExpiry(nextExpiry);
      });
  }
}
