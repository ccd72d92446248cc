import type { BulkOptions } from "../../core/bulk/types.ts";
import { traced } from "../../core/telemetry/bulk.ts";
import { redisStoreOf } from "../../redis/store.ts";
import type { RedisBulk } from "../../redis/types.ts";
import type { DatabaseInfo } from "../backends/redis/databases.ts";
import { checkName } from "../database/settings.ts";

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
export async function listDatabases(
  client: RedisBulk,
  options: BulkOptions = {},
): Promise<DatabaseInfo[]> {
  const { describeAll, withServer } = await import("../backends/redis/databases.ts");
  const settings = traced("listDatabases", options, redisStoreOf(client)?.client);
  return await withServer(client, settings, describeAll);
}

/**
 * Removes a Deno KV database from Valkey, a cluster or Upstash, with its entries and its queue, even
 * if it is damaged. It goes at one instant, and the server frees its memory in the background.
 * Resolves to whether there was anything to remove.
 *
 * Stop the apps that use the database first: their calls fail with `DATABASE_GONE`.
 *
 * @throws {TypeError} If `client` is not a client of one of those servers, or `name` is not valid.
 * @throws {BulkError} If the server fails. It is safe to call again.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { startValkey } from "@scope/kvkit/fixtures";
 * import { dropDatabase, listDatabases, openKv } from "@scope/kvkit/kv";
 *
 * await using valkey = await startValkey();
 * (await openKv(valkey.client, { name: "preview-42" })).close();
 * assert.equal(await dropDatabase(valkey.client, "preview-42"), true);
 * assert.deepEqual(await listDatabases(valkey.client), []);
 * ```
 */
export async function dropDatabase(
  client: RedisBulk,
  name: string,
  options: BulkOptions = {},
): Promise<boolean> {
  checkName(name);
  const { drop, withServer } = await import("../backends/redis/databases.ts");
  const settings = traced("dropDatabase", options, redisStoreOf(client)?.client);
  return await withServer(client, settings, (server) => drop(server, name));
}
