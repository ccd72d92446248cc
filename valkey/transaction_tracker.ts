import { Command } from "iovalkey";
import { isRead } from "./command_traits.ts";
import type { Sendable } from "./internals.ts";

/** One MULTI block, as far as it has been written. */
export interface Transaction {
  multi: Sendable;
  /** False while running it twice would be harmless. */
  writes: boolean;
  /** True once its EXEC is written. */
  committed: boolean;
  /** Why it must not commit: one of its commands was left out. */
  spoiled?: Error;
  /** The database that it selects. */
  database?: number;
}

const STARTS_STATE = new Set(["multi", "watch", "unwatch"]);

/**
 * Follows MULTI and WATCH, which the server forgets with the connection. Without this, the rest of
 * a transaction would run on the next connection as plain commands, or commit unguarded.
 */
export class TransactionTracker {
  /** True while keys are watched on the current connection. */
  watching = false;
  /** True if keys were watched on a connection that is gone. */
  watchLost = false;
  #open?: Transaction;
  /** Fails every command up to the EXEC or DISCARD of a transaction whose start is gone. */
  #broken?: Error;

  /** Gives what to write for `command`: itself, a DISCARD, or nothing if it was settled here. */
  admit(command: Sendable): Sendable | undefined {
    const { name } = command;
    if (!this.#open && !this.#broken && !STARTS_STATE.has(name)) return command;

    if (name === "multi") {
      this.#broken = undefined;
      this.#open ??= { multi: command, writes: this.watching, committed: false };
    }
    const ends = name === "exec" || name === "discard";
    const { watchLost } = this;
    const [transaction, broken] = [this.#open, this.#broken];
    if (ends || (name === "unwatch" && !transaction)) {
      this.watching = this.watchLost = false;
      if (ends) this.#open = this.#broken = undefined;
    }
    if (broken) {
      if (name === "discard") command.resolve("OK");
      else command.reject(broken);
      return;
    }
    if (!transaction) {
      this.watching ||= name === "watch";
      return command;
    }

    if (name === "exec" && (transaction.spoiled || watchLost)) {
      // Null is EXEC's own word for "the watched keys may have changed".
      if (transaction.spoiled) command.reject(transaction.spoiled);
      else command.resolve(null);
      command = new Command("discard", [], {}, () => {});
    } else if (name === "exec") transaction.committed = true;
    else if (name === "select") transaction.database = Number(command.args[0]);
    else if (name !== "multi" && !ends) transaction.writes ||= !isRead(command);
    command.transaction = transaction;
    return command;
  }

  /** Notes that a withdrawn command is not written. Gives what to write in its place. */
  leaveOut({ name }: Sendable, reason: Error): Sendable | undefined {
    if (name === "exec" || name === "discard") {
      if (this.#open || this.#broken) return this.admit(new Command("discard", [], {}, () => {}));
    } else if (this.#open) this.#open.spoiled ??= reason;
    else if (name === "multi") this.#broken = reason;
    else if (name === "watch") this.watchLost = true;
  }

  /** Notes that the connection is gone. `isResent` tells which transactions start over. */
  lose(reason: Error, isResent: (transaction: Transaction) => boolean): void {
    if (this.#open && !isResent(this.#open)) this.#broken = reason;
    this.#open = undefined;
    this.watchLost ||= this.watching;
    this.watching = false;
  }
}
