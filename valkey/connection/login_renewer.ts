import { backoff } from "../../core/retry.ts";
import { monotonicNow, startTimer, stopTimer, type Timer, unrefTimer } from "../../core/timers.ts";
import { ConnectionError } from "../errors.ts";
import type { Connection } from "./connection.ts";
import { askCredentials } from "./credentials.ts";
import type { Outbox } from "./outbox.ts";

/** After a failure, the next try comes at least this soon, however long the login still holds. */
const LONGEST_RETRY_MS = 30_000;

/**
 * Logs a connection in again when half of its login's time has passed. A provider that caches its
 * token gives the same one at first, and is then asked at ever shorter intervals.
 */
export class LoginRenewer {
  readonly #connection: Connection;
  readonly #outbox: Outbox;
  readonly #onError: (error: ConnectionError) => void;
  readonly #address: () => string;
  #stopped?: AbortController;
  #timer?: Timer;

  /** After `onError`, the connection goes on with its old login. */
  constructor(
    connection: Connection,
    outbox: Outbox,
    onError: (error: ConnectionError) => void,
    address: () => string,
  ) {
    this.#connection = connection;
    this.#outbox = outbox;
    this.#onError = onError;
    this.#address = address;
  }

  /** Call it when a connection has logged in. `expiresAt` is by `monotonicNow`. */
  start(expiresAt: number): void {
    if (expiresAt === Infinity) return;
    this.#stopped = new AbortController();
    this.#schedule(expiresAt, 0, Infinity, this.#stopped.signal);
  }

  stop(): void {
    this.#stopped?.abort();
    stopTimer(this.#timer);
    this.#outbox.nextLoginAt = Infinity;
  }

  /** `tries` have brought no later expiry. Their backoff keeps an expired token from spinning. */
  #schedule(expiresAt: number, tries: number, longestMs: number, signal: AbortSignal): void {
    const leftMs = expiresAt - monotonicNow();
    const leastMs = backoff(leftMs > 0 ? 1 : tries + 1);
    const waitMs = Math.min(Math.max(leftMs / 2, leastMs), longestMs);
    this.#outbox.nextLoginAt = monotonicNow() + waitMs;
    if (waitMs === Infinity) return;
    this.#timer = startTimer(() => this.#renew(expiresAt, tries + 1, signal), waitMs);
    unrefTimer(this.#timer);
  }

  async #renew(expiresAt: number, tries: number, signal: AbortSignal): Promise<void> {
    try {
      const login = await askCredentials(this.#connection.options, signal);
      signal.throwIfAborted();
      await this.#outbox.logIn(login.auth);
      signal.throwIfAborted();
      this.#schedule(
        login.expiresAt,
        login.expiresAt > monotonicNow() ? 0 : tries,
        Infinity,
        signal,
      );
    } catch (cause) {
      if (signal.aborted) return;
      this.#schedule(expiresAt, tries, LONGEST_RETRY_MS, signal);
      const message = `Cannot log in again to ${this.#address()}: ${(cause as Error).message}`;
      this.#onError(new ConnectionError(message, { cause }));
    }
  }
}
