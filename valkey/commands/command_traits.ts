import { isReadOnlyCommand } from "./command_table.ts";
import type { Sendable } from "./sendable.ts";

/**
 * Commands that change no data and that iovalkey's table does not flag as reads. WAIT is not one
 * of them: on a new connection it would vouch for no write at all.
 */
const ALSO_READS = new RegExp(
  "^(ping|echo|time|info|role|lastsave|command|object|xinfo|pubsub|(un)?watch|select|asking" +
    "|readonly|readwrite|[ps]?(un)?subscribe) " +
    "|^(cluster (info|slots|shards|nodes|keyslot|myid|getslotmigrations)|config get|client (id|info|list|getname)" +
    "|script (exists|load)|memory (usage|stats)|commandlog (get|len))$",
);

/** True if running `command` twice leaves the data as running it once does. */
export function isRead(
  { name, args, isReadOnly, definedScript }: Pick<
    Sendable,
    "name" | "args" | "isReadOnly" | "definedScript"
  >,
): boolean {
  if (definedScript?.onlyReads) return true;
  if (isReadOnly || isReadOnlyCommand(name)) return true;
  return ALSO_READS.test(`${name} ${String(args[0]?.toString().slice(0, 20)).toLowerCase()}`);
}

/** How long `command` asks the server to hold its reply: 0 if it does not block, or Infinity. */
export function blockingMs(command: Sendable): number {
  const timeout = timeoutOf(command);
  return timeout ? Number(command.args[timeout.index]) * timeout.unitMs || Infinity : 0;
}

/** Gives the arguments of a command that waits for data, with another timeout. */
export function withBlockingMs(command: Sendable, ms: number): Sendable["args"] {
  const { index, unitMs } = timeoutOf(command)!;
  return command.args.with(index, String(Math.ceil(ms) / unitMs));
}

/** True if several short waits give `command` what one long wait would. */
export function canBlockInSlices(command: Sendable): boolean {
  const { name, args } = command;
  // "$" is the newest entry at the time of each call. WAIT answers a timeout with a count.
  if (name.startsWith("wait") || (name === "xread" && args.includes("$"))) return false;
  const timeout = timeoutOf(command);
  return timeout !== undefined && Number(args[timeout.index]) >= 0;
}

function timeoutOf({ name, args }: Sendable): { index: number; unitMs: number } | undefined {
  switch (name) {
    case "blpop":
    case "brpop":
    case "brpoplpush":
    case "blmove":
    case "bzpopmin":
    case "bzpopmax":
      return { index: args.length - 1, unitMs: 1000 };
    case "blmpop":
    case "bzmpop":
      return { index: 0, unitMs: 1000 };
    case "wait":
    case "waitaof":
      return { index: args.length - 1, unitMs: 1 };
    case "xread":
    case "xreadgroup":
      // Only the options are searched: a group, a consumer or a key may be named "block".
      for (let index = 0; index < args.length; index++) {
        const word = String(args[index]).toUpperCase();
        if (word === "STREAMS") break;
        if (word === "GROUP") index += 2;
        if (word === "BLOCK") return { index: index + 1, unitMs: 1 };
      }
  }
}
