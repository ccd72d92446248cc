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
export function isRead({ name, args, isReadOnly, definedScript }: Sendable): boolean {
  if (definedScript?.onlyReads) return true;
  if (isReadOnly || isReadOnlyCommand(name)) return true;
  return ALSO_READS.test(`${name} ${String(args[0]?.toString().slice(0, 20)).toLowerCase()}`);
}

/** How long `command` asks the server to hold its reply: 0 if it does not block, or Infinity. */
export function blockingMs({ name, args }: Sendable): number {
  switch (name) {
    case "blpop":
    case "brpop":
    case "brpoplpush":
    case "blmove":
    case "bzpopmin":
    case "bzpopmax":
      return Number(args.at(-1)) * 1000 || Infinity;
    case "blmpop":
    case "bzmpop":
      return Number(args[0]) * 1000 || Infinity;
    case "wait":
    case "waitaof":
      return Number(args.at(-1)) || Infinity;
    case "xread":
    case "xreadgroup":
      // Only the options are searched: a group, a consumer or a key may be named "block".
      for (let index = 0; index < args.length; index++) {
        const word = String(args[index]).toUpperCase();
        if (word === "STREAMS") break;
        if (word === "GROUP") index += 2;
        if (word === "BLOCK") return Number(args[index + 1]) || Infinity;
      }
  }
  return 0;
}
