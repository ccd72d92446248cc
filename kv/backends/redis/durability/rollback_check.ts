import type { Primary } from "../../../../redis/store.ts";
import { startInterval, stopTimer, type Timer, unrefTimer } from "../../../../core/timers.ts";
import { RECEIPT_LIFETIME_MS, SHORTEST_GAP_MS } from "../lua/receipts.ts";

/** A proxy can change servers, and a database can be replaced, on a connection that stays open. */
const CHECK_BESIDE_READS_MS = 1000;

/**
 * Decides when to ask the server whether it has lost anything. A write asks as part of its script,
 * and this does it for a handle that only reads, or is idle.
 */
export class RollbackCheck {
  readonly #primary: () => Primary | undefined;
  readonly #ask: () => Promise<unknown>;
  readonly #closed: AbortSignal;
  #checking?: Promise<void>;
  #checkedOn?: Primary;
  #checkedAt = -Infinity;
  #wroteAt = 0;
  #timer?: Timer;

  constructor(
    primary: () => Primary | undefined,
    ask: () => Promise<unknown>,
    closed: AbortSignal,
  ) {
    this.#primary = primary;
    this.#ask = ask;
    this.#closed = closed;
    closed.addEventListener("abort", () => stopTimer(this.#timer));
  }

  /** Gives the result of `read`, once the server that answered has been checked. */
  async beside<Result>(read: Promise<Result>): Promise<Result> {
    if (Date.now() - this.#checkedAt > CHECK_BESIDE_READS_MS) this.#check();
    const result = await read;
    if (this.#checking) await this.#checking;
    if (this.#primary() !== this.#checkedOn) await this.#check();
    return result;
  }

  /**
   * Checks periodically for as long as the server keeps the write's receipt. If the write is lost
   * after that, it shows in META's list of long periods without writes.
   */
  afterWrite(): void {
    this.#wroteAt = Date.now();
    if (this.#timer !== undefined || this.#closed.aborted) return;
    this.#timer = startInterval(() => {
      if (Date.now() - this.#wroteAt < RECEIPT_LIFETIME_MS) return this.#check();
      stopTimer(this.#timer);
      this.#timer = undefined;
    }, SHORTEST_GAP_MS / 2);
    unrefTimer(this.#timer);
  }

  /** A failure is left for the calls to report. */
  #check(): Promise<void> {
    this.#checkedAt = Date.now();
    return this.#checking ??= this.#ask().catch(() => {}).then(() => {
      this.#checkedOn = this.#primary();
      this.#checking = undefined;
    });
  }
}
