import { pause } from "../../../core/pause.ts";
import { commitOnce } from "../../backends/file/local_operation.ts";
import { isLocked } from "../../database/errors.ts";
import type { KvOperation } from "../options.ts";
import { whenUnlocked } from "../when_unlocked.ts";

export type Outcome = Deno.KvCommitResult | Deno.KvCommitError;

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
  #throttledUntil = 0;
  #turn: Promise<unknown> = Promise.resolve();
  #sent = 0;
  #latest = { number: -1, version: 0 };

  constructor(operation: KvOperation) {
    this.#operation = operation;
  }

  commit(build: () => Deno.AtomicOperation, onFile: boolean): Promise<Outcome> {
    let sentAt = performance.now();
    const send = () =>
      whenUnlocked(this.#operation, () => {
        const atomic = build();
        sentAt = performance.now();
        return this.#watchForOthers(commitOnce(atomic), onFile);
      });
    if (sentAt > this.#throttledUntil) return send();
    const outcome = this.#turn.then(send);
    const rest = () =>
      pause(Math.min(performance.now() - sentAt, LONGEST_REST_MS), this.#operation.stopped);
    this.#turn = outcome.then(rest, rest);
    return outcome;
  }

  async #watchForOthers(pending: Promise<Outcome>, onFile: boolean): Promise<Outcome> {
    const number = ++this.#sent;
    try {
      const outcome = await pending;
      if (!onFile || !outcome.ok) return outcome;
      const version = parseInt(outcome.versionstamp.slice(0, 16), 16);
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
    this.#throttledUntil = performance.now() + THROTTLE_MS;
  }
}
