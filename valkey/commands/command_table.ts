// What Valkey's own command definitions say, where iovalkey's table is silent.
import { exists, getKeyIndexes, hasFlag } from "@iovalkey/commands";

const words = (text: string) => text.split(/\s+/);

const NEWER_READS = words("httl hpttl hexpiretime hpexpiretime clusterscan");
const NEWER_WRITES = words(
  "hexpire hpexpire hexpireat hpexpireat hpersist hgetex hsetex hgetdel delifeq msetex",
);

/** The commands that Valkey has gained since iovalkey's table was made, up to Valkey 9.1. */
export const NEWER_COMMANDS: ReadonlySet<string> = new Set(
  [...NEWER_READS, ...NEWER_WRITES, "commandlog"],
);

export function isKnownCommand(name: string): boolean {
  return exists(name) || NEWER_COMMANDS.has(name);
}

export function isNewerRead(name: string): boolean {
  return NEWER_READS.includes(name);
}

/** True if the server flags the command as one that only reads. */
export function isReadOnlyCommand(name: string): boolean {
  return isNewerRead(name) || (exists(name) && hasFlag(name, "readonly"));
}

/** Which of `args` are keys. There are none for a command that is not known. */
export function keyIndexes(name: string, args: unknown[]): number[] {
  return keyPositions(name, args).filter((index) => index < args.length);
}

function keyPositions(name: string, args: unknown[]): number[] {
  switch (name) {
    case "msetex":
      return Array.from({ length: Math.min(Number(args[0]), args.length) }, (_, n) => 1 + 2 * n);
    case "memory":
      return String(args[0]).toLowerCase() === "usage" ? [1] : [];
    case "object":
    case "xgroup":
    case "xinfo":
      return [1];
    case "clusterscan":
    case "commandlog":
      return [];
  }
  return NEWER_COMMANDS.has(name) ? [0] : exists(name) ? getKeyIndexes(name, args as string[]) : [];
}

/**
 * How many arguments a command needs, by that number. Only options may follow them. The commands
 * that end in a list of keys or values, or that have subcommands, are not here.
 */
export const REQUIRED_ARGUMENTS: ReadonlyMap<string, number> = new Map(
  [
    `asking bgrewriteaof bgsave dbsize discard exec failover flushall flushdb info lastsave lolwut
    multi ping quit randomkey readonly readwrite reset role save shutdown time unwatch`,
    `bitcount clusterscan decr dump echo expiretime get getdel getex hgetall hkeys hlen hrandfield
    hvals incr keys llen lpop persist pexpiretime pttl rpop scan scard select smembers sort sort_ro
    spop srandmember strlen ttl type xlen zcard zpopmax zpopmin zrandmember`,
    `append bitpos copy decrby delifeq expire expireat getbit getset hexists hget hscan hstrlen
    incrby incrbyfloat lcs lindex lpos move pexpire pexpireat publish rename renamenx replicaof
    rpoplpush set setnx sismember slaveof spublish sscan swapdb wait xpending xsetid zrank zrevrank
    zscan zscore`,
    `brpoplpush geodist getrange hincrby hincrbyfloat hsetnx lrange lrem lset ltrim psetex restore
    setbit setex setrange smove substr waitaof xrange xrevrange xtrim zcount zincrby zlexcount
    zrange zrangebylex zrangebyscore zremrangebylex zremrangebyrank zremrangebyscore zrevrange
    zrevrangebylex zrevrangebyscore`,
    "georadiusbymember georadiusbymember_ro linsert lmove zrangestore",
    "blmove georadius georadius_ro xautoclaim",
  ].flatMap((names, count) => words(names).map((name) => [name, count] as const)),
);
