// The commands that change nothing, and so may be sent twice. Any other counts as a write.

/** The data that a read depends on. */
type Reach = "first-key" | "any-argument" | "database";

const READS = new Map<string, Reach>([
  ...reaching(
    "first-key",
    `BITCOUNT BITFIELD_RO BITPOS DUMP EXPIRETIME GEODIST GEOHASH GEOPOS GEOSEARCH GET GETBIT GETRANGE
    HEXISTS HEXPIRETIME HGET HGETALL HKEYS HLEN HMGET HPEXPIRETIME HPTTL HRANDFIELD HSCAN HSTRLEN HTTL
    HVALS JSON.GET LINDEX LLEN LPOS LRANGE PEXPIRETIME PTTL SCARD SISMEMBER SMEMBERS SMISMEMBER
    SRANDMEMBER SSCAN STRLEN TTL TYPE XLEN XPENDING XRANGE XREVRANGE ZCARD ZCOUNT ZLEXCOUNT ZMSCORE
    ZRANDMEMBER ZRANGE ZRANGEBYLEX ZRANGEBYSCORE ZRANK ZREVRANGE ZREVRANGEBYLEX ZREVRANGEBYSCORE
    ZREVRANK ZSCAN ZSCORE`,
  ),
  ...reaching(
    "any-argument",
    `ECHO EXISTS JSON.MGET MEMORY|USAGE MGET PFCOUNT PING PUBSUB|CHANNELS PUBSUB|NUMSUB SDIFF SINTER
    SINTERCARD SUNION TIME TOUCH XINFO|CONSUMERS XINFO|GROUPS XINFO|STREAM XREAD ZDIFF ZINTER
    ZINTERCARD ZUNION`,
  ),
  ...reaching(
    "database",
    "CONFIG|GET DBSIZE EVALSHA_RO EVAL_RO FCALL_RO INFO KEYS RANDOMKEY SCAN SCRIPT|EXISTS",
  ),
]);

/** Whether a command, given as its name and arguments, changes nothing. */
export function isReadOnly(command: readonly unknown[]): boolean {
  return reachOf(command) !== undefined;
}

/** The words among which are the keys of a read, or undefined if it may depend on any key. */
export function keysRead(command: string[]): string[] | undefined {
  const reach = reachOf(command);
  if (reach !== "database") return command.slice(1, reach === "first-key" ? 2 : undefined);
}

function reachOf([name, first]: readonly unknown[]): Reach | undefined {
  const upper = String(name).toUpperCase();
  // The first argument of any other command may be megabytes of script.
  const hasSubcommand = /^(CONFIG|MEMORY|PUBSUB|SCRIPT|XINFO)$/.test(upper);
  return READS.get(hasSubcommand ? `${upper}|${String(first).toUpperCase()}` : upper);
}

function reaching(reach: Reach, names: string): [string, Reach][] {
  return names.split(/\s+/).map((name) => [name, reach]);
}
