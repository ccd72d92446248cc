import { Command } from "iovalkey";
import { isRead } from "../commands/command_traits.ts";
import type { Sendable, Transaction } from "../commands/sendable.ts";
import type { LossReporter } from "./loss_reporter.ts";

/**
 * Follows MULTI and WATCH, which the server forgets with the connection. Without this, the rest of
 * a transaction would run on the next connection as plain commands, or commit unguarded.
 */
export class TransactionTracker {
  /** True while keys are watched on the current connection. */
  watching = false;
  /** True if keys were watched on a connection that is gone. */
  watchLost = false;
  /** The transaction whose MULTI is written, and whose EXEC or DISCARD is not. */
  open?: Transaction;
  /** Fails every command up to the EXEC or DISCARD of a transaction whose start is gone. */
  broken?: Error;
  readonly #losses: LossReporter;

  constructor(losses: LossReporter) {
    this.#losses = losses;
  }

  /** Gives what to write for `command`: itself, a DISCARD, or nothing if it was settled here. */
  admit(command: Sendable): Sendable | undefined {
    const { name } = command;
    const startsState = name === "multi" || name === "watch" || name === "unwatch";
    if (!this.open && !this.broken && !startsState) return command;

    if (command.fromStore) {
      const message = "This call cannot run inside multi({ pipeline: false }). " +
        "End the transaction with exec() or discard(), or use another client.";
      return void command.reject(new Error(message));
    }
    if (name === "multi") {
      const { watching } = this;
      this.broken = undefined;
      this.open ??= { commands: [], writes: watching, committed: false, watched: watching };
    }
    const ends = name === "exec" || name === "discard";
    const { watchLost, open: transaction, broken } = this;
    if (ends || (name === "unwatch" && !transaction)) {
      this.watching = this.watchLost = false;
      if (ends) this.open = this.broken = undefined;
    }
    if (broken) {
      if (name === "discard") command.resolve("OK");
      else this.#losses.reject(command, broken);
      return;
    }
    if (!transaction) {
      this.watching ||= name === "watch";
      return command;
    }

    if (name === "exec" && (transaction.spoiled || watchLost)) {
      // Null is EXEC's own word for "the watched keys may have changed".
      if (transaction.spoiled) this.#losses.reject(command, transaction.spoiled);
      else command.resolve(null);
      command = new Command("discard", [], {}, () => {});
    } else if (name === "exec") transaction.committed = true;
    else if (name === "select") transaction.database = Number(command.args[0]);
    else if (name !== "multi" && !ends) transaction.writes ||= !isRead(command);
    command.transaction = transaction;
    transaction.commands.push(command);
    return command;
  }

  /** Notes that a withdrawn command is not written. Gives what to write in its place. */
  leaveOut({ name, fromStore }: Sendable, reason: Error): Sendable | undefined {
    if (fromStore) return;
    if (name === "exec" || name === "discard") {
      if (this.open || this.broken) return this.admit(new Command("discard", [], {}, () => {}));
    } else if (this.open) this.open.spoiled ??= reason;
    else if (name === "multi") this.broken = reason;
    else if (name === "watch") this.watchLost = true;
  }

  /** Notes an error reply. A stray MULTI or WATCH is the one kind that aborts no transaction. */
  refused(command: Sendable): void {
    const { name, transaction } = command;
    if (command === transaction?.commands[0]) transaction.refusal = "multi";
    else if (transaction && name !== "multi" && name !== "watch") transaction.refusal ??= "command";
  }

  /** Notes that the connection is gone. `isResent` tells which transactions start over. */
  lose(reason: Error, isResent: (transaction: Transaction) => boolean): void {
    if (this.open && !isResent(this.open)) this.broken = reason;
    this.open = undefined;
    this.watchLost ||= this.watching;
    this.watching = false;
  }
}

/** The database that a client on `database` means to be on after `commands`. NaN for a bad one. */
export function databaseAfter(commands: Sendable[], database: number, open?: Transaction): number {
  let transaction: { database?: number } | undefined = open && { database: open.database };
  for (const { name, args } of commands) {
    if (name === "multi") transaction ??= {};
    else if (name === "select" && transaction) transaction.database = Number(args[0]);
    else if (name === "select") database = Number(args[0]);
    else if (name === "exec" || name === "discard") {
      if (name === "exec") database = transaction?.database ?? database;
      transaction = undefined;
    }
  }
  return database;
}
