import { isRead } from "../../commands/command_traits.ts";
import type { Sendable } from "../../commands/sendable.ts";
import { ConnectionError, OutcomeUnknownError } from "../../errors.ts";
import type { TimedCommand } from "../internals.ts";

interface Owner {
  readonly address: string;
  /** Why there is no connection, if there is none. */
  readonly outage?: ConnectionError;
  readonly losses: { reject(command: Sendable, error: Error): void };
}

/** Serves `commandTimeout`. iovalkey's own timer would send the command later all the same. */
export function withdrawAfter(ms: number, command: Sendable, owner: Owner): void {
  command.written = false;
  const timer = (command as TimedCommand)._commandTimeoutTimer ??= setTimeout(() => {
    const { address, outage, losses } = owner;
    const message = `Command timed out after ${ms} ms on ${address}.`;
    command.withdrawn = command.written && !isRead(command)
      ? new OutcomeUnknownError(`${message} The ${command.name} command was sent and may run.`)
      : new ConnectionError(message, { cause: outage });
    // A host that dies closes no socket, so this may be the first sign of a lost connection.
    losses.reject(command, command.withdrawn);
  }, ms);
  if (command.fromStore) command.promise.catch(() => {}).then(() => clearTimeout(timer));
}
