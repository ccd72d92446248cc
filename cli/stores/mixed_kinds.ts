import type { Backup } from "../../kv/mod.ts";
import { UsageError } from "../usage_error.ts";
import type { Store } from "./store.ts";

export function isStore(side: Store | Backup): side is Store {
  return typeof side === "object" && "copyTo" in side;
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
