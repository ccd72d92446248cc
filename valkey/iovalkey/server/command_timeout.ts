import { startTimer, stopTimer } from "../../../core/timers.ts";
import { isRead } from "../../commands/command_traits.ts";
import type { Sendable } from "../../commands/sendable.ts";
import { ConnectionError, OutcomeUnknownError } from "../../errors.ts";

interface Owner {
  readonly address: string;
  /** Why there is no connection, if there is none. */
  readonly outage?: ConnectionError;
  readonly losses: { reject(command: Sendable, error: Error): void };
}

/** Serves `commandTimeout`. iovalkey's own timer would send the command later all the same. */
export function withdrawAfter(ms: number, command: Sendable, owner: Owner): void {
  command.written = false;
  if (command.timer !== undefined) return;
  command.timer = startTimer(() => {
    const { address, outage, losses } = owner;
    const message = `Command timed out after ${ms} ms on ${address}.`;
    command.withdrawn = command.written && !isRead(command)
      ? new OutcomeUnknownError(`${message} The ${command.name} command was sent and may run.`)
      : new ConnectionError(message, { cause: outage });
    // A host that dies closes no socket, so this may be the first sign of a lost connection.
    losses.reject(command, command.withdrawn);
  }, ms);
  // A cluster takes a rejection as a reason to try again, and has its own hook for the last one.
  stopTimeoutAt(command, "resolve");
  if (!command.routed) stopTimeoutAt(command, "reject");
}

/** A handler on the promise would keep a rejection from being reported as unhandled. */
export function stopTimeoutAt(command: Sendable, outcome: "resolve" | "reject"): void {
  const settle = command[outcome] as (result: unknown) => unknown;
  command[outcome] = (result: unknown) => {
    stopTimer(command.timer);
    command.timer = undefined;
    return settle.call(command, result);
  };
}
