// The commands that change nothing, and so may be sent twice. Any other counts as a write.

/** The data that a read depends on. */
type Scope = "first-key" | "any-argument" | "database";

const READS: Record<Scope, string> = {
  "first-key":
    `BITCOUNT BITFIELD_RO BITPOS DUMP EXPIRETIME GEODIST GEOHASH GEOPOS GEOSEARCH GET GETBIT GETRANGE
    HEXISTS HEXPIRETIME HGET HGETALL HKEYS HLEN HMGET HPEXPIRETIME HPTTL HRANDFIELD HSCAN HSTRLEN HTTL
    HVALS JSON.GET LINDEX LLEN LPOS LRANGE PEXPIRETIME PTTL SCARD SISMEMBER SMEMBERS SMISMEMBER
    SRANDMEMBER SSCAN STRLEN TTL TYPE XLEN XPENDING XRANGE XREVRANGE ZCARD ZCOUNT ZLEXCOUNT ZMSCORE
    ZRANDMEMBER ZRANGE ZRANGEBYLEX ZRANGEBYSCORE ZRANK ZREVRANGE ZREVRANGEBYLEX ZREVRANGEBYSCORE
    ZREVRANK ZSCAN ZSCORE`,
  "any-argument":
    `ECHO EXISTS JSON.MGET MEMORY|USAGE MGET PFCOUNT PING PUBSUB|CHANNELS PUBSUB|NUMSUB SDIFF SINTER
    SINTERCARD SUNION TIME TOUCH XINFO|CONSUMERS XINFO|GROUPS XINFO|STREAM XREAD ZDIFF ZINTER
    ZINTERCARD ZUNION`,
  "database":
    "CONFIG|GET DBSIZE EVALSHA_RO EVAL_RO FCALL_RO INFO KEYS RANDOMKEY SCAN SCRIPT|EXISTS",
};
/** Made at the first command, which keeps it out of the import. */
let scopes: Map<string, Scope> | undefined;

/** Whether a command, given as its name and arguments, changes nothing. */
export function isReadOnly(command: readonly unknown[]): boolean {
  return scopeOf(command) !== undefined;
}

/** The words among which are the keys of a read, or undefined if it may depend on any key. */
function keysRead(command: string[]): string[] | undefined {
  const scope = scopeOf(command);
  if (scope !== "database") return command.slice(1, scope === "first-key" ? 2 : undefined);
}

function scopeOf([name, first]: readonly unknown[]): Scope | undefined {
  const upper = String(name).toUpperCase();
  // The first argument of any other command may be megabytes of script.
  const hasSubcommand = /^(CONFIG|MEMORY|PUBSUB|SCRIPT|XINFO)$/.test(upper);
  scopes ??= new Map(
    Object.entries(READS).flatMap(([scope, names]) =>
      names.split(/\s+/).map((name) => [name, scope as Scope])
    ),
  );
  return scopes.get(hasSubcommand ? `${upper}|${String(first).toUpperCase()}` : upper);
}

/** Writes that may change a key that is not among their arguments. */
const REACHES_ANY_KEY = /^(EVAL|FCALL|FLUSH|SWAPDB|SEARCH\.)/i;
/** Common writes that change their first key alone, though a value may be the name of another. */
const REACHES_FIRST_KEY = new RegExp(
  "^(SET(NX|EX)?|PSETEX|GETSET|APPEND|(INCR|DECR)(BY)?|P?EXPIRE(AT)?|H(M?SET|SETNX|DEL|INCRBY)" +
    "|[LR]PUSHX?|LSET|LINSERT|[LSZ]REM|[SZX]ADD|PFADD|GEOADD|ZINCRBY|PUBLISH)$",
  "i",
);

/**
 * The reads of a request that can be sent again after its writes have run. A read that a later
 * write may have changed cannot: it would see the result of that later write.
 */
export function repeatableReads<Item extends { json: string; readOnly: boolean }>(
  commands: Item[],
): Item[] {
  const written = new Set<string>();
  const reads: Item[] = [];
  let writeFollows = false;
  for (const command of commands.toReversed()) {
    const words = (JSON.parse(command.json) as unknown[]).map(String);
    if (command.readOnly) {
      const keys = keysRead(words);
      if (!writeFollows || keys?.every((key) => !written.has(key))) reads.push(command);
    } else {
      if (REACHES_ANY_KEY.test(words[0])) break;
      writeFollows = true;
      const end = REACHES_FIRST_KEY.test(words[0]) ? 2 : undefined;
      for (const word of words.slice(1, end)) written.add(word);
    }
  }
  return reads.reverse();
}
