import type { BulkOptions } from "../../core/bulk/types.ts";
import { traced } from "../../core/telemetry/bulk.ts";
import { text } from "../../redis/bytes.ts";
import type { Endpoint } from "../../redis/endpoint.ts";
import type { RawReply } from "../../redis/store.ts";
import { redisStoreOf } from "../../redis/store.ts";
import type { RedisBulk } from "../../redis/types.ts";
import { scanPages } from "../../redis/verbs/scan_pages.ts";
import { databaseOfKey, FORMAT, Layout } from "../backends/redis/layout.ts";
import { DESCRIBE } from "../backends/redis/lua/describe.ts";
import { withServer } from "../backends/redis/with_server.ts";

/**
 * The most keys in one command. A database has about 40, but anybody can add keys with its prefix.
 */
const MOST_KEYS = 1000;

/** One Deno KV database on a server. */
export interface DatabaseInfo {
  /** The `name` that `openKv` opens it by. */
  name: string;
  /** Its entries, without those that have expired. */
  entries: number;
  /** The messages in its queue, in any state. */
  messages: number;
  /** The server's estimate of the memory that it takes. Absent if the server does not tell. */
  bytes?: number;
  /**
   * "damaged" if some of its keys are gone, and "newer-format" if a newer kvkit made it. Such a
   * database cannot be opened, and its counts may be wrong.
   */
  status: "ok" | "damaged" | "newer-format";
}

/**
 * Lists the Deno KV databases on Valkey, a cluster or Upstash, in order of their names. A client
 * with a `keyPrefix` sees the databases under that prefix. It scans the server's keys and writes
 * nothing, so it works for a user who may only read, and on a full server. Upstash's read-only token
 * is not enough, since it may not scan.
 *
 * @throws {TypeError} If `client` is not a client of one of those servers.
 * @throws {BulkError} If the server fails.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { startValkey } from "@scope/kvkit/fixtures";
 * import { listDatabases, openKv } from "@scope/kvkit/kv";
 *
 * await using valkey = await startValkey();
 * using kv = await openKv(valkey.client, { name: "shop" });
 * await kv.set(["user", 1], "Ada");
 * const [{ name, entries }] = await listDatabases(valkey.client);
 * assert.deepEqual([name, entries], ["shop", 1]);
 * ```
 */
export function listDatabases(
  client: RedisBulk,
  options: BulkOptions = {},
): Promise<DatabaseInfo[]> {
  return withServer(
    client,
    traced("listDatabases", options, redisStoreOf(client)?.client),
    async (server) => {
      const keysByName = await findKeys(server);
      const names = [...keysByName.keys()].sort();
      const found: (DatabaseInfo | undefined)[] = [];
      while (names.length > 0) {
        const some = names.splice(0, server.operation.concurrency);
        found.push(
          ...await Promise.all(some.map((name) => describe(server, name, keysByName.get(name)!))),
        );
      }
      return found.filter((database) => database !== undefined);
    },
  );
}

async function findKeys({ store, operation }: Endpoint): Promise<Map<string, Set<string>>> {
  const keysByName = new Map<string, Set<string>>();
  for await (const page of scanPages(store, operation, "kvkit:{*}:*")) {
    for (const key of page.map(text)) {
      const name = databaseOfKey(key.slice(store.keyPrefix.length));
      if (name !== undefined) keysByName.set(name, (keysByName.get(name) ?? new Set()).add(key));
    }
  }
  return keysByName;
}

/** Gives nothing for a database that has been dropped since the scan. */
async function describe(
  server: Endpoint,
  name: string,
  seen: Set<string>,
): Promise<DatabaseInfo | undefined> {
  const { store, operation } = server;
  const { allKeys, fixedKeys } = new Layout(store.keyPrefix, name);
  // Upstash tells no sizes, and loads each key that a script declares from disk.
  const keys = store.isUpstash
    ? fixedKeys
    : [...new Set([...fixedKeys, ...seen])].slice(0, MOST_KEYS);
  const reply = await server.retryWhileMoving(() =>
    operation.request(() => DESCRIBE.run(store, keys, []))
  );
  const [format, entries, messages, bytes] = (reply as RawReply[]).map(text).map(Number);
  // A scan can miss keys of a database that is made, or dropped, while it runs.
  const exist = async (keys: string[]) => Number(text(await server.ask("EXISTS", ...keys)));
  const isWhole = format === FORMAT &&
    (allKeys.every((key) => seen.has(key)) || await exist(allKeys) === allKeys.length);
  if (!isWhole && await exist([...seen].slice(0, MOST_KEYS)) === 0) return undefined;
  const status = format > FORMAT ? "newer-format" : isWhole ? "ok" : "damaged";
  return { name, entries, messages, ...bytes >= 0 && !store.isUpstash && { bytes }, status };
}
