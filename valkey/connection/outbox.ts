import { Command } from "iovalkey";
import { monotonicNow } from "../../core/timers.ts";
import { blockingMs, canBlockInSlices, withBlockingMs } from "../commands/command_traits.ts";
import type { Sendable } from "../commands/sendable.ts";
import type { Connection } from "./connection.ts";
import { databaseAfter, TransactionTracker } from "./transaction_tracker.ts";
import type { LossReporter } from "./loss_reporter.ts";
import { maxRetriesOf } from "./max_retries.ts";
import { type Loss, Resender } from "./resender.ts";

const RESOLVED = Promise.resolve();
/** By default, a server looks for blocked commands that have timed out this often. */
const SHORTEST_SLICE_MS = 100;

/**
 * The commands of one client that are not written yet, in order. It takes the place of iovalkey's
 * offline queue, writes what one microtask asked for together, and sees that each command meets
 * the database that it was meant for.
 */
export class Outbox {
  readonly transactions: TransactionTracker;
  /** The client's database: the last that the server accepted. The next connection selects it. */
  database: number;
  /** When the connection is to log in again, by `monotonicNow`. */
  nextLoginAt = Infinity;
  readonly #connection: Connection;
  readonly #resender: Resender;
  readonly #onWriting: () => void;
  #waiting: Sendable[] = [];
  #next = 0;
  #scheduled = false;
  #everSelected = false;
  #isDraining = false;
  /** The connection's database. It is not the client's while commands of another one go out. */
  #selected: number;
  /** A SELECT, a QUIT or a slice of a wait in flight. Nothing follows it until its outcome is known. */
  #barrier?: { command: Sendable; database: number; isDetour?: boolean };
  /** It goes ahead of all that waits, but never into a transaction. */
  #login?: { auth: string[]; settle(refusal?: Error): void };

  constructor(connection: Connection, losses: LossReporter, onWriting: () => void) {
    this.transactions = new TransactionTracker(losses);
    this.database = this.#selected = connection.options.db ?? 0;
    this.#connection = connection;
    this.#resender = new Resender(this.transactions, losses);
    this.#onWriting = onWriting;
  }

  get length(): number {
    return this.#waiting.length - this.#next;
  }

  get #unwritten(): Sendable[] {
    return this.#waiting.slice(this.#next);
  }

  /** The longest `timeoutMs` of the commands that wait. */
  get longestTimeoutMs(): number {
    return this.#unwritten.reduce((longest, { timeoutMs = 0 }) => Math.max(longest, timeoutMs), 0);
  }

  /** How often a command that waits for the next connection has been refused, at most. */
  get refusals(): number {
    return this.#resender.mostRefusals;
  }

  /** The database that a command added now is meant for. */
  get nextDatabase(): number {
    if (!this.#everSelected) return this.database;
    const database = this.#barrier?.database ?? this.database;
    return databaseAfter(this.#unwritten, database, this.transactions.open);
  }

  add(command: Sendable): void {
    if (command.name === "select") this.#everSelected = true;
    this.#waiting.push(command);
    this.#schedule();
  }

  /** Logs the open connection in again. It never settles if the connection ends first. */
  logIn(auth: string[]): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#login = { auth, settle: (refusal) => refusal ? reject(refusal) : resolve() };
      this.#schedule();
    });
  }

  /** Call it when replies have arrived, since a login may have waited for them. */
  onReplies(): void {
    if (!this.#isDraining) return;
    this.#isDraining = false;
    this.#schedule();
  }

  /** Removes and returns everything that waits. */
  takeAll(): Sendable[] {
    const waiting = this.#unwritten;
    this.#waiting = [];
    this.#next = 0;
    return waiting;
  }

  /** Puts `commands` ahead of everything that waits. */
  putFirst(commands: Sendable[]): void {
    this.#waiting = commands.concat(this.takeAll());
    this.#schedule();
  }

  /** Writes as much as the connection takes now. */
  readonly flush = (): void => {
    this.#scheduled = false;
    const connection = this.#connection;
    if (!connection.isWritable || (this.length === 0 && !this.#login)) return;
    connection.checkRoom();
    this.#onWriting();
    while (!this.#barrier && connection.hasRoom) {
      if (this.#login && !this.transactions.open) {
        if (this.#mustDrain()) break;
        connection.writeLogin(this.#login.auth, this.#login.settle);
        this.#login = undefined;
      }
      if (this.#next === this.#waiting.length) break;
      const command = this.#waiting[this.#next];
      const logsIn = command.name === "auth" || command.name === "hello";
      if (logsIn && !this.transactions.open && this.#mustDrain()) break;
      const database = command.database ?? this.database;
      if (database !== this.#selected && !command.withdrawn && !this.transactions.open) {
        this.#makeDetour(database, command);
      } else {
        this.#next++;
        this.#write(command);
      }
    }
    connection.flush();
    this.#waiting = this.length === 0 ? [] : this.#unwritten;
    this.#next = 0;
  };

  /**
   * Settles a command that got an error reply, or keeps it for the next connection, as
   * `reconnectOnError` says. Gives true if that asks for a reconnect.
   */
  refused(command: Sendable, error: Error): boolean {
    if (command.transaction?.superseded) return false;
    this.transactions.refused(command);
    const { length } = this;
    const verdict = this.#connection.options.reconnectOnError?.(error);
    // Commands that the handler issues must go first, since they prepare for the retry.
    const first = () => this.length > length ? this.takeAll() : [];
    const barrier = this.#barrier?.command === command ? this.#barrier : undefined;
    if (verdict === 2 && !barrier?.isDetour) {
      const maxRetries = maxRetriesOf(this.#connection.options);
      if (this.#resender.keepRefused(command, this.#selected, first, maxRetries)) return true;
    }
    command.reject(error);
    if (barrier && !barrier.isDetour) {
      if (command.name === "select") this.#failBehindSelect(error);
      this.#liftBarrier();
    }
    return verdict === true || verdict === 1 || verdict === 2;
  }

  /** Decides the fate of the commands that were in flight when the connection ended. */
  recover(inFlight: Sendable[], loss: Loss): void {
    // A detour is the last command written, and is made anew if it is still needed.
    const detour = this.#barrier?.isDetour && this.#barrier.command;
    if (this.#barrier) this.#barrier.command.intercept = undefined;
    // What still intercepts is a login, and the next handshake makes its own.
    const commands = inFlight.filter((command) => command !== detour && !command.intercept);
    this.#login = undefined;
    // A select of `reconnectOnError` may come before them.
    if (this.#resender.hasRefused) {
      for (const command of commands) command.database = this.#selected;
    }
    this.#barrier = undefined;
    this.#selected = this.database;
    this.putFirst(this.#resender.afterLoss(commands, loss));
  }

  #schedule(): void {
    if (this.#scheduled) return;
    this.#scheduled = true;
    RESOLVED.then(this.flush);
  }

  /** Behind another reply, some servers give a refused AUTH none, and all later ones would shift. */
  #mustDrain(): boolean {
    return this.#isDraining = this.#connection.oldestInFlight !== undefined;
  }

  #write(next: Sendable): void {
    const { withdrawn } = next;
    if (withdrawn && next.name === "select") this.#failBehindSelect(withdrawn);
    const command = withdrawn
      ? this.transactions.leaveOut(next, withdrawn)
      : this.transactions.admit(next);
    if (!command) return;
    try {
      const mayBeSliced = this.nextLoginAt !== Infinity || command.blocksUntil !== undefined;
      if (!(mayBeSliced ? this.#writeInSlices(command) : this.#connection.write(command))) return;
    } catch (error) {
      // Too large for one Buffer.
      command.reject(error as Error);
      this.transactions.leaveOut(command, error as Error);
      return;
    }

    if (command.written === false) command.written = true;
    const { name, transaction } = command;
    if (name === "quit") this.#barrier = { command, database: this.database };
    else if (name === "select" && !transaction) this.#awaitSelect(command, Number(command.args[0]));
    else if (name === "exec" && transaction?.database !== undefined) {
      this.#awaitSelect(command, transaction.database);
    }
  }

  /**
   * A blocked connection cannot log in. So a command that would wait past the next login waits only
   * until then, and is sent again if it got nothing. What follows it is held, as the server would.
   */
  #writeInSlices(command: Sendable): boolean {
    const connection = this.#connection;
    if (command.transaction || !canBlockInSlices(command)) return connection.write(command);
    const now = monotonicNow();
    const until = command.blocksUntil ??= now + blockingMs(command);
    const sliceEnd = Math.max(this.nextLoginAt, now + SHORTEST_SLICE_MS);
    if (until <= sliceEnd) {
      const leftMs = until === Infinity ? 0 : Math.max(1, until - now);
      return connection.write(command, withBlockingMs(command, leftMs));
    }
    if (!connection.write(command, withBlockingMs(command, sliceEnd - now))) return false;
    this.#barrier = { command, database: this.database };
    command.intercept = (reply) => {
      command.intercept = undefined;
      this.#liftBarrier();
      // Nothing, and early: that is CLIENT UNBLOCK. The clocks may drift a little.
      if (reply !== null || monotonicNow() - now < 0.95 * (sliceEnd - now)) return;
      this.putFirst([command]);
      return "last";
    };
    return true;
  }

  /** Selects `database` for the sake of `command`, and leaves the client's own as it is. */
  #makeDetour(database: number, command: Sendable): void {
    const select: Sendable & Command = new Command("select", [database], {}, (cause) => {
      if (this.#barrier?.command !== select) return;
      if (cause) {
        command.withdrawn ??= new Error(`Cannot select database ${database}: ${cause.message}`, {
          cause,
        });
        command.reject(command.withdrawn);
      } else this.#selected = database;
      this.#liftBarrier();
    });
    select.timeoutMs = command.timeoutMs;
    this.#barrier = { command: select, database: this.database, isDetour: true };
    this.#connection.noteDatabase(database);
    this.#connection.write(select);
  }

  /** Holds later commands until `command`, a SELECT or an EXEC with one inside, is answered. */
  #awaitSelect(command: Sendable, database: number): void {
    this.#barrier = { command, database };
    const { resolve } = command;
    command.resolve = (reply) => {
      const refusal = [reply].flat().find((part): part is Error =>
        part instanceof Error && /DB index|SELECT/.test(part.message)
      );
      if (refusal) this.#failBehindSelect(refusal);
      else if (reply !== null) this.database = this.#selected = database;
      this.#liftBarrier();
      return resolve(reply);
    };
  }

  #liftBarrier(): void {
    this.#barrier = undefined;
    this.#connection.noteDatabase(this.database);
    this.#schedule();
  }

  /** What waits behind a refused SELECT was meant for that database, unless it names its own. */
  #failBehindSelect(cause: Error): void {
    const error = new Error(`Not sent, since the select before it failed: ${cause.message}`, {
      cause,
    });
    for (const command of this.takeAll()) {
      if (command.database === undefined) command.reject(error);
      else this.#waiting.push(command);
    }
  }
}
