import type { Socket } from "node:net";
import type { RedisOptions } from "iovalkey";
import { startInterval, stopTimer, type Timer, unrefTimer } from "../../core/timers.ts";

/** Short enough that the process exits without a noticeable delay. */
const POLL_MS = 10;

/** An option of our own, which `duplicate()` and a cluster pass on to every further connection. */
export interface ProcessOptions extends RedisOptions {
  /** When the client keeps the process alive. Without it, always, as iovalkey's does. */
  keepsProcess?: "while-busy" | "never";
}

/**
 * Lets the process exit while a client is idle. Its sockets and timers are unref'd for good, and
 * one timer of this class stands in for them while it has work. Polling keeps that off the path of
 * every reply.
 */
export class KeepAlive {
  readonly #options: () => ProcessOptions | undefined;
  readonly #isBusy: () => boolean;
  #timer?: Timer;

  constructor(options: () => ProcessOptions | undefined, isBusy: () => boolean) {
    this.#options = options;
    this.#isBusy = isBusy;
  }

  get mode(): ProcessOptions["keepsProcess"] {
    return this.#options()?.keepsProcess;
  }

  /** Call it whenever the client is given work. */
  hold(): void {
    if (this.#timer !== undefined || this.mode !== "while-busy") return;
    this.#timer = startInterval(() => this.#isBusy() || this.release(), POLL_MS);
  }

  release(): void {
    stopTimer(this.#timer);
    this.#timer = undefined;
  }

  unrefSocket(socket: Socket): void {
    if (this.mode) socket.unref();
  }

  unrefTimer(timer: Timer | null | undefined): void {
    if (this.mode) unrefTimer(timer);
  }
}
