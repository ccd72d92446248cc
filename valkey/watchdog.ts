import { Command } from "iovalkey";
import { blockingMs } from "./command_traits.ts";
import type { RedisInternals } from "./internals.ts";

const DEFAULT_TIMEOUT_MS = 10_000;
const TICKS_PER_TIMEOUT = 4;
/** A large command gets time to upload at this rate before its reply is due. */
const SLOWEST_BYTES_PER_MS = 100;

/**
 * Notices a server that owes a reply and sends nothing. One interval serves all commands. It counts
 * ticks and not the clock, so a stall of this process is not blamed on the server.
 */
export class Watchdog {
  /** Set it whenever bytes arrive. */
  heard = false;
  readonly #client: RedisInternals;
  readonly #onSilence: (error: Error) => void;
  #interval?: ReturnType<typeof setInterval>;
  #silentMs = 0;

  constructor(client: RedisInternals, onSilence: (error: Error) => void) {
    this.#client = client;
    this.#onSilence = onSilence;
  }

  /** Call it before writing. */
  start(): void {
    if (this.#client.commandQueue.length === 0) this.heard = true;
    if (this.#interval !== undefined) return;
    const { socketTimeout, commandTimeout } = this.#client.options;
    const timeout = Number(socketTimeout ?? Math.max(DEFAULT_TIMEOUT_MS, commandTimeout ?? 0));
    if (timeout > 0 && timeout < Infinity) {
      this.#interval = setInterval(() => this.#tick(timeout), timeout / TICKS_PER_TIMEOUT);
    }
  }

  stop(): void {
    clearInterval(this.#interval);
    this.#interval = undefined;
  }

  #tick(timeout: number): void {
    // Deno 2.5 can run a timer once more after it was cleared.
    if (this.#interval === undefined) return;
    this.#silentMs = this.heard ? 0 : this.#silentMs + timeout / TICKS_PER_TIMEOUT;
    this.heard = false;
    const { commandQueue, condition, stream } = this.#client;
    const oldest = commandQueue.peekFront()?.command;
    if (oldest) {
      const due = timeout + blockingMs(oldest) + stream.writableLength / SLOWEST_BYTES_PER_MS;
      if (this.#silentMs < due) return;
      const error = new Error(`the server sent nothing for ${this.#silentMs} ms`);
      this.#onSilence(Object.assign(error, { code: "ETIMEDOUT" }));
    } else if (!condition.subscriber) this.stop();
    // A subscriber is owed nothing, so it has to ask for a sign of life.
    else if (this.#silentMs >= timeout) {
      this.#client.sendCommand(new Command("ping", [], {}, () => {}));
    }
  }
}
