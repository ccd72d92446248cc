import type { EventEmitter } from "node:events";
import type { Sendable } from "../commands/sendable.ts";
import { ConnectionError } from "../errors.ts";

/**
 * Tells a client's `error` listeners of a lost connection. A command that nobody awaits, such as
 * a library's PUBLISH, then does not end the process with an unhandled rejection.
 */
export class LossReporter {
  /** True once the listeners have heard of the current outage. */
  told = false;
  readonly #client: EventEmitter;
  readonly #isListening: () => boolean;

  /** `isListening` is false for a client that has no listener, or that its user has closed. */
  constructor(client: EventEmitter, isListening: () => boolean) {
    this.#client = client;
    this.#isListening = isListening;
  }

  /** Call it as `promise` rejects with `error`. Whoever awaits it gets the rejection regardless. */
  report(promise: Promise<unknown>, error: unknown): void {
    if (!(error instanceof ConnectionError) || !this.#isListening()) return;
    promise.catch(() => {});
    // Later, so that a listener finds the client in a settled state.
    if (!this.told) queueMicrotask(() => this.#client.emit("error", error));
    this.told = true;
  }

  reject(command: Sendable, error: Error): void {
    this.report(command.promise, error);
    command.reject(error);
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
