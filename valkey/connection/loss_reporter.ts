import type { EventEmitter } from "node:events";
import type { Sendable } from "../commands/sendable.ts";
import { ConnectionError } from "../errors.ts";
import { monotonicNow } from "../../core/timers.ts";

/** Failures this soon after a report are taken to have the same cause. */
const QUIET_MS = 1000;

/**
 * Tells a client's `error` listeners of a lost connection. A command that nobody awaits, such as
 * a library's PUBLISH, then does not end the process with an unhandled rejection.
 */
export class LossReporter {
  #toldAt = -Infinity;
  readonly #client: EventEmitter;
  readonly #isListening: () => boolean;

  /** `isListening` is false for a client that has no listener, or that its user has closed. */
  constructor(client: EventEmitter, isListening: () => boolean) {
    this.#client = client;
    this.#isListening = isListening;
  }

  /** True if the listeners have just heard of the current trouble. */
  get told(): boolean {
    return monotonicNow() - this.#toldAt < QUIET_MS;
  }

  set told(told: boolean) {
    this.#toldAt = told ? monotonicNow() : -Infinity;
  }

  /** Call it as `promise` rejects with `error`. Whoever awaits it gets the rejection regardless. */
  report(promise: Promise<unknown>, error: unknown): void {
    if (!(error instanceof ConnectionError) || !this.#isListening()) return;
    promise.catch(() => {});
    if (this.told) return;
    this.told = true;
    // Later, so that a listener finds the client in a settled state.
    queueMicrotask(() => this.#client.emit("error", error));
  }

  reject(command: Sendable, error: Error): void {
    this.report(command.promise, error);
    command.reject(error);
  }

  /** The same for a command or a pipeline that iovalkey will reject. */
  watch(pending: Pick<Sendable, "promise" | "reject">): void {
    const { reject } = pending;
    pending.reject = (error) => {
      this.report(pending.promise, error);
      reject.call(pending, error);
    };
  }

  /** The same for a promise that is derived from a command's. */
  follow<Result>(promise: Promise<Result>): Promise<Result> {
    const followed: Promise<Result> = promise.catch((error) => {
      this.report(followed, error);
      throw error;
    });
    return followed;
  }
}
