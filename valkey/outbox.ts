import { Command, Redis } from "iovalkey";
import { blockingMs, isRead } from "./command_traits.ts";
import { ConnectionError, OutcomeUnknownError } from "./errors.ts";
import type { RedisInternals, Sendable } from "./internals.ts";
import { type Transaction, TransactionTracker } from "./transaction_tracker.ts";
import { WriteJoiner } from "./write_joiner.ts";

/** Commands stay unserialised while the socket holds this much, which bounds a burst. */
const SOCKET_BACKLOG = 1024 * 1024;
/** A read that itself breaks the connection must not be sent for ever. */
const MOST_RESENDS = 10;

const writeCommand = Redis.prototype.sendCommand as unknown as RedisInternals["sendCommand"];
const RESOLVED = Promise.resolve();

/** Why a connection ended. */
export interface Loss {
  /** A sentence with the address and the cause. */
  message: string;
  cause?: Error;
  silent: boolean;
}

/**
 * The commands of one client that are not written yet, in order. It takes the place of iovalkey's
 * offline queue and of its resending, and writes what one microtask asked for together.
 */
export class Outbox {
  readonly transactions = new TransactionTracker();
  /** The database that the server last accepted, which the next connection selects. */
  database: number;
  readonly #client: RedisInternals;
  readonly #joiner: WriteJoiner;
  readonly #onWriting: () => void;
  #waiting: Sendable[] = [];
  #next = 0;
  #scheduled = false;
  /** A SELECT or QUIT in flight. Nothing follows it until its outcome is known. */
  #barrier?: Sendable;

  constructor(client: RedisInternals, onWriting: () => void) {
    this.#client = client;
    this.#joiner = new WriteJoiner(client);
    this.#onWriting = onWriting;
    this.database = client.options.db ?? 0;
  }

  get length(): number {
    return this.#waiting.length - this.#next;
  }

  add(command: Sendable): void {
    this.#waiting.push(command);
    this.#schedule();
  }

  /** Removes and returns everything that waits. */
  takeAll(): Sendable[] {
    const taken = this.#waiting.slice(this.#next);
    this.#waiting = [];
    this.#next = 0;
    return taken;
  }

  /** Puts `commands` ahead of everything that waits. */
  putFirst(commands: Sendable[]): void {
    this.#waiting = commands.concat(this.takeAll());
    this.#schedule();
  }

  /** Writes as much as the connection takes now. */
  readonly flush = (): void => {
    this.#scheduled = false;
    const { status, stream } = this.#client;
    if (status !== "ready" || !stream.writable || this.length === 0) return;
    this.#onWriting();
    while (this.length > 0 && !this.#barrier && stream.writableLength < SOCKET_BACKLOG) {
      // A write can fail at once, and iovalkey would put what follows in a queue of its own.
      if (!stream.writable) break;
      this.#write(this.#waiting[this.#next++]);
    }
    this.#joiner.flush();
    this.#waiting = this.length === 0 ? [] : this.#waiting.slice(this.#next);
    this.#next = 0;
  };

  /** Notes an error reply. What waited behind a refused SELECT was meant for that database. */
  refused(command: Sendable, error: Error): void {
    if (command !== this.#barrier) return;
    this.#barrier = undefined;
    this.#client.condition.select = this.database;
    if (command.name === "select") this.#failBehindSelect(error);
    this.#schedule();
  }

  /** Decides the fate of the commands that were in flight when the connection ended. */
  recover(inFlight: Sendable[], { message, cause, silent }: Loss): void {
    this.#barrier = undefined;
    const notRun = new ConnectionError(message, { cause });
    const resendsReads = this.#client.options.autoResendUnfulfilledCommands;
    const mayResend = (command: Sendable) => {
      // Waiting is what a blocking read is for, so it may outlast any number of connections.
      if (silent || !blockingMs(command)) command.resends = (command.resends ?? 0) + 1;
      return resendsReads && (command.resends ?? 0) <= (silent ? 1 : MOST_RESENDS);
    };

    const again: Sendable[] = [];
    const restarted = new Set<Transaction>();
    for (const command of inFlight) {
      const { name, transaction } = command;
      const mayHaveWritten = transaction
        ? transaction.committed && transaction.writes
        : !isRead(command);
      const startsOver = command === transaction?.multi && !transaction.spoiled;
      if (startsOver && !mayHaveWritten && mayResend(command)) restarted.add(transaction);

      if (name === "quit") command.resolve("OK");
      else if (mayHaveWritten) {
        const text = `${message} The ${name} command was sent and may have run.`;
        command.reject(new OutcomeUnknownError(text, { cause }));
      } else if (
        transaction ? restarted.has(transaction) : name === "select" || mayResend(command)
      ) {
        again.push(name.endsWith("subscribe") ? afresh(command) : command);
      } else command.reject(notRun);
    }
    const broken = `${message} The open transaction was discarded; end it with discard().`;
    this.transactions.lose(new ConnectionError(broken, { cause }), (open) => restarted.has(open));
    this.putFirst(again);
  }

  #schedule(): void {
    if (this.#scheduled) return;
    this.#scheduled = true;
    RESOLVED.then(this.flush);
  }

  #write(next: Sendable): void {
    const { withdrawn } = next;
    if (withdrawn && next.name === "select") this.#failBehindSelect(withdrawn);
    const command = withdrawn
      ? this.transactions.leaveOut(next, withdrawn)
      : this.transactions.admit(next);
    if (!command) return;

    const { commandQueue } = this.#client;
    const inFlight = commandQueue.length;
    try {
      writeCommand.call(this.#client, command, this.#joiner);
    } catch (error) {
      // Too large for one string or Buffer.
      command.reject(error as Error);
      this.transactions.leaveOut(command, error as Error);
    }
    if (commandQueue.length === inFlight) return;

    if (command.written === false) command.written = true;
    const { name, transaction } = command;
    if (name === "quit") this.#barrier = command;
    else if (name === "select" && !transaction) this.#awaitSelect(command, Number(command.args[0]));
    else if (name === "exec" && transaction?.database !== undefined) {
      this.#awaitSelect(command, transaction.database);
    }
  }

  /** Holds later commands until `command`, a SELECT or an EXEC with one inside, is answered. */
  #awaitSelect(command: Sendable, database: number): void {
    this.#barrier = command;
    const { resolve } = command;
    command.resolve = (reply) => {
      const refusal = [reply].flat().find((part) =>
        part instanceof Error && /DB index|SELECT/.test(part.message)
      );
      if (refusal) this.#failBehindSelect(refusal);
      else if (reply !== null) this.database = database;
      this.#client.condition.select = this.database;
      this.#barrier = undefined;
      this.#schedule();
      return resolve(reply);
    };
  }

  #failBehindSelect(cause: Error): void {
    const error = new Error(`Not sent, since the select before it failed: ${cause.message}`, {
      cause,
    });
    for (const command of this.takeAll()) command.reject(error);
  }
}

/** iovalkey counts the replies to a subscription on the command, so one sent again needs a twin. */
function afresh(command: Sendable): Sendable {
  return new Command(command.name, command.args as string[], {}, (error, count) => {
    if (error) command.reject(error);
    else command.resolve(count);
  });
}
