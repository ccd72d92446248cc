import { monotonicNow, pause } from "../../../core/timers.ts";
import type { CommitOutcome } from "../../database/backend.ts";
import { isLocked } from "../../database/errors.ts";
import type { KvOperation } from "../options.ts";
import { whenUnlocked } from "../when_unlocked.ts";

/** How long after the last sign of another writer a call still makes room for it. */
const THROTTLE_MS = 1000;
const LONGEST_REST_MS = 20;
/** A file's version grows by at most this much with each commit. */
const LARGEST_STEP = 9;

/**
 * Commits back to back would keep a file locked, so that an app's own commits would wait for
 * seconds, and those with checks would fail. So while another writer is active, a call's commits go
 * one at a time, with a pause that leaves the lock free.
 */
export class Throttle {
  readonly #operation: KvOperation;
  readonly #onFile: boolean;
  #throttledUntil = 0;
  #turn: Promise<unknown> = Promise.resolve();
  #sent = 0;
  #latest = { number: -1, version: 0 };

  constructor(operation: KvOperation, onFile: boolean) {
    this.#onFile = onFile;
    this.#operation = operation;
  }

  commit(sendOnce: () => Promise<CommitOutcome>): Promise<CommitOutcome> {
    let sentAt = monotonicNow();
    const send = () =>
      whenUnlocked(this.#operation, () => {
        const outcome = sendOnce();
        sentAt = monotonicNow();
        return this.#watchForOthers(outcome);
      });
    if (sentAt > this.#throttledUntil) return send();
    const outcome = this.#turn.then(send);
    const rest = () =>
      pause(Math.min(monotonicNow() - sentAt, LONGEST_REST_MS), this.#operation.stopped);
    this.#turn = outcome.then(rest, rest);
    return outcome;
  }

  async #watchForOthers(pending: Promise<CommitOutcome>): Promise<CommitOutcome> {
    const number = ++this.#sent;
    try {
      const outcome = await pending;
      if (!this.#onFile || typeof outcome !== "string") return outcome;
      const version = parseInt(outcome.slice(0, 16), 16);
      const isNext = number === this.#latest.number + 1;
      if (isNext && version > this.#latest.version + LARGEST_STEP) this.#makeRoom();
      this.#latest = { number, version };
      return outcome;
    } catch (error) {
      if (isLocked(error)) this.#makeRoom();
      throw error;
    }
  }

  #makeRoom(): void {
    this.#throttledUntil = monotonicNow() + THROTTLE_MS;
  }
}
