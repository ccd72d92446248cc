/** The command was given wrongly, and nothing was done. The exit code is 2. */
export class UsageError extends Error {}

/** Runs the library's `parse` on what the user typed, so that its refusal is a UsageError. */
export function asUsage<Result>(parse: () => Result): Result {
  try {
    return parse();
  } catch (cause) {
    throw new UsageError((cause as Error).message, { cause });
  }
}

/** The error for a command that has Deno KV at one end, and a server's own keys at the other. */
export function mixedKinds(): UsageError {
  return notForRedisKeys("This goes from Deno KV to Deno KV, or among Valkey and Upstash");
}

/** What only Deno KV can do is most often asked of a server whose address lacks its "kv+". */
export function notForRedisKeys(reason: string): UsageError {
  return new UsageError(
    `${reason}. For a Deno KV database on the server, write kv+valkey://… or kv+upstash://…; ` +
      "a plain address, like --redis-keys, means the server's own keys",
  );
}
