import { UpstashRedisError } from "../upstash_redis_error.ts";
import { MOST_COMMANDS } from "./limits.ts";
import { startInterval, stopTimer } from "../../core/timers.ts";

const MOST_IN_FLIGHT = 10_000;
// Over HTTP/1.1 each request has a connection, and a process may have only a thousand files open.
const MOST_REQUESTS = 500;

/** A request that waits for room, in a list from the oldest. One that gave up has no `start`. */
interface Waiter {
  commands: number;
  start?: () => void;
  next?: Waiter;
}

/**
 * Limits the commands in flight to what a server that runs 10,000 a second does in a tenth of the
 * timeout. The rest of a burst waits here, so that it does not time out in the server's queue.
 */
export class InFlightLimit {
  readonly #room: number;
  #commands = 0;
  #requests = 0;
  #answers = 0;
  #first?: Waiter;
  #last?: Waiter;

  constructor(timeoutMs: number) {
    this.#room = Math.min(MOST_IN_FLIGHT, Math.max(MOST_COMMANDS, timeoutMs));
  }

  /** Calls `send` when there is room, unless nothing at all is answered for `timeoutMs`. */
  run<Result>(commands: number, timeoutMs: number, send: () => Promise<Result>): Promise<Result> {
    if (!this.#first && this.#fits(commands)) return this.#start(commands, send);
    return new Promise((resolve, reject) => {
      let answers = this.#answers;
      const watch = startInterval(() => {
        if (answers !== this.#answers) return void (answers = this.#answers);
        stopTimer(watch);
        waiter.start = undefined;
        const message = `Not sent, because earlier requests had no reply in ${timeoutMs / 1000} s`;
        reject(new UpstashRedisError("TIMEOUT", message));
      }, timeoutMs);
      const waiter: Waiter = {
        commands,
        start: () => {
          stopTimer(watch);
          resolve(this.#start(commands, send));
        },
      };
      if (this.#first) this.#last!.next = waiter;
      else this.#first = waiter;
      this.#last = waiter;
    });
  }

  #fits(commands: number): boolean {
    return this.#requests === 0 ||
      (this.#requests < MOST_REQUESTS && this.#commands + commands <= this.#room);
  }

  #start<Result>(commands: number, send: () => Promise<Result>): Promise<Result> {
    this.#requests++;
    this.#commands += commands;
    const sent = send();
    sent.then(
      () => this.#end(commands, true),
      (error: UpstashRedisError) => this.#end(commands, error.code === "COMMAND_FAILED"),
    );
    return sent;
  }

  #end(commands: number, answered: boolean): void {
    this.#requests--;
    this.#commands -= commands;
    if (answered) this.#answers++;
    while (this.#first && (!this.#first.start || this.#fits(this.#first.commands))) {
      const { start, next } = this.#first;
      this.#first = next;
      start?.();
    }
    if (!this.#first) this.#last = undefined;
  }
}
