// The command line's work on a server's own keys, which leaves its Deno KV databases alone.
import type { BulkOptions, MultiResult } from "../core/bulk/types.ts";
import { kindOf } from "../core/failure.ts";
import { NameSet } from "../core/name_set.ts";
import { Endpoint } from "./endpoint.ts";
import { readItem } from "./export/line.ts";
import { DATABASE_KEYS, KvDatabaseGuard, stemOf } from "./kv_database_guard.ts";
import { RedisSelection } from "./selection.ts";
import { redisStoreOf } from "./store.ts";
import type { KeySelectors, RedisBulk, RedisExcludeOptions, RedisText } from "./types.ts";
import { deleteFound } from "./verbs/multi_key.ts";

/** Whether the server has any key of the database that `openKv` opens without a name. */
export function hasDefaultDatabase(client: RedisBulk, options: BulkOptions): Promise<boolean> {
  return Endpoint.run(redisStoreOf(client, options)!, options, async (end) => {
    const keys = DATABASE_KEYS.map((key) => end.keyOf(`kvkit:{default}:${key}`));
    try {
      return Number(await end.ask("EXISTS", ...keys)) > 0;
    } catch (error) {
      // A user who may not look at those keys cannot mean them.
      if (kindOf(error) === "unsupported" || kindOf(error) === "refused") return false;
      throw error;
    }
  });
}

/** Throws if `key` belongs to a database. */
export async function checkIsOwnKey(client: RedisBulk, key: RedisText): Promise<void> {
  const [error] = await Endpoint.run(redisStoreOf(client)!, {}, (end) => {
    new KvDatabaseGuard(end).mayChange(readItem(key));
    return Promise.resolve(end.operation.errors);
  });
  if (error) throw error;
}

/** Like `multiDelete` with selectors. The result's `skipped` counts the keys of databases. */
export function deleteOwnKeys(
  client: RedisBulk,
  selectors: KeySelectors,
  { exclude, dryRun, ...options }: BulkOptions & RedisExcludeOptions & { dryRun?: boolean },
): Promise<MultiResult<string>> {
  const selection = new RedisSelection(selectors, exclude);
  return Endpoint.run(redisStoreOf(client, options)!, options, async (end) => {
    const { operation } = end;
    // A scan can meet a key twice. Of those that it deletes, the server counts each once.
    const seen = new NameSet();
    let skipped = 0;
    async function* pages(): AsyncGenerator<Uint8Array[], void> {
      for await (const page of selection.pages(end)) {
        yield page.filter((name) => {
          if (!stemOf(name)) return !dryRun || seen.add(name);
          if (seen.add(name)) skipped++;
        });
      }
    }
    if (dryRun) operation.applied = await operation.countPages(pages());
    else await deleteFound(end, pages());
    return { ...operation.result(), ...skipped > 0 && { skipped } };
  });
}
