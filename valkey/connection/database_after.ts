import type { Sendable, Transaction } from "../commands/sendable.ts";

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
