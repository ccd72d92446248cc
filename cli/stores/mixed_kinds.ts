import { UsageError } from "../usage_error.ts";

/** For a command that has Deno KV at one end, and a server's own keys at the other. */
export function mixedKinds(): UsageError {
  return new UsageError(
    "This goes from Deno KV to Deno KV, or among Valkey and Upstash. For a Deno KV database on " +
      "the server, write kv+valkey://… or kv+upstash://…",
  );
}
