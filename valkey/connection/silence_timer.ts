import { Command } from "iovalkey";
import { startInterval, stopTimer, type Timer, unrefTimer } from "../../core/timers.ts";
import { blockingMs } from "../commands/command_traits.ts";
import type { Sendable } from "../commands/sendable.ts";
import type { Connection } from "./connection.ts";

const DEFAULT_TIMEOUT_MS = 10_000;
const TICKS_PER_TIMEOUT = 4;
/** A large command gets time to upload at this rate before its reply is due. */
const SLOWEST_BYTES_PER_MS = 100;

interface Owner {
  send(command: Sendable): void;
  /** The longest `timeoutMs` of the commands that wait to be written. */
  waitingTimeoutMs(): number;
  onSilence(error: Error): void;
}

/**
 * Notices a server that owes a reply and sends nothing. One interval serves all commands. It counts
 * ticks and not the clock, so a stall of this process is not blamed on the server.
 */
export class SilenceTimer {
  /** Set it whenever bytes arrive. */
  heard = false;
  readonly #connection: Connection;
  readonly #owner: Owner;
  #interval?: Timer;
  #silentMs = 0;

  constructor(connection: Connection, owner: Owner) {
    this.#connection = connection;
    this.#owner = owner;
  }

  /** Call it before writing. */
  start(): void {
    if (!this.#connection.oldestInFlight) this.heard = true;
    if (this.#interval !== undefined) return;
    const { socketTimeout, commandTimeout } = this.#connection.options;
    const timeout = Number(socketTimeout ?? Math.max(DEFAULT_TIMEOUT_MS, commandTimeout ?? 0));
    if (timeout > 0 && timeout < Infinity) {
      this.#interval = startInterval(() => this.#tick(timeout), timeout / TICKS_PER_TIMEOUT);
      // The socket decides whether the process stays alive.
      unrefTimer(this.#interval);
    }
  }

  stop(): void {
    stopTimer(this.#interval);
    this.#interval = undefined;
  }

  #tick(timeout: number): void {
    this.#silentMs = this.heard ? 0 : this.#silentMs + timeout / TICKS_PER_TIMEOUT;
    this.heard = false;
    const { oldestInFlight, isSubscriber, isWritable, socket } = this.#connection;
    if (oldestInFlight) {
      // A handshake gets as long as the commands that wait for it.
      const asked = isWritable ? oldestInFlight.timeoutMs ?? 0 : this.#owner.waitingTimeoutMs();
      const uploadMs = socket.writableLength / SLOWEST_BYTES_PER_MS;
      if (this.#silentMs < Math.max(timeout, asked) + blockingMs(oldestInFlight) + uploadMs) return;
      const error = new Error(`Socket timeout: the server sent nothing for ${this.#silentMs} ms`);
      this.#owner.onSilence(Object.assign(error, { code: "ETIMEDOUT" }));
    } else if (!isSubscriber || !isWritable) this.stop();
    // A subscriber waits for no reply, so it has to ping to notice a dead connection.
    else if (this.#silentMs >= timeout) this.#owner.send(new Command("ping", [], {}, () => {}));
  }
}
