import { UsageError } from "../usage_error.ts";
import { parseAddress } from "./address.ts";
import { KvStore } from "./kv/kv_store.ts";
import { notABackup } from "./read_only.ts";
import { RedisKeys } from "./redis/redis_keys.ts";
import type { OpenOptions, Store } from "./store.ts";

/** The store that an operand names. Nothing is opened yet. */
export function storeAt(operand: string, access: OpenOptions): Store {
  const address = parseAddress(operand);
  const isKv = address.kind === "file" || address.kind === "remote" || address.database;
  if (access.at && !access.ifMissing && !isKv) throw notABackup(address);
  if (!isKv) return new RedisKeys(address, access);
  if (!access.redisKeys) return new KvStore(address, access);
  throw new UsageError(`${address.name} is Deno KV, and --redis-keys is for a server's own keys`);
}
