import type { BulkOptions } from "../../core/bulk/types.ts";
import { chunk } from "../../core/chunk.ts";
import { traced } from "../../core/telemetry/bulk.ts";
import { text, textIfExact } from "../../redis/bytes.ts";
import type { Endpoint } from "../../redis/endpoint.ts";
import type { RawArgument } from "../../redis/store.ts";
import { redisStoreOf } from "../../redis/store.ts";
import type { RedisBulk } from "../../redis/types.ts";
import { escapeGlob } from "../../redis/verbs/arguments.ts";
import { scanPages } from "../../redis/verbs/scan_pages.ts";
import { Layout } from "../backends/redis/layout.ts";
import { withServer } from "../backends/redis/with_server.ts";
import { checkName } from "../database/settings.ts";

const KEYS_PER_COMMAND = 1000;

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
  return await withServer(
    client,
    traced("dropDatabase", options, redisStoreOf(client)?.client),
    async (server) => {
      const { stem, allKeys } = new Layout(server.store.keyPrefix, name);
      // The required keys go in the first command, so that nobody finds a part of them.
      const removed = await unlink(server, [...allKeys, ...await keysUnder(server, stem)]);
      // An optional key may have been made after the scan passed it. If the required keys are back,
      // though, an app has made the database again, and they all belong to the new one.
      const left = await keysUnder(server, stem);
      const isNew = left.length > 0 && text(await server.ask("EXISTS", ...allKeys)) !== "0";
      if (!isNew) await unlink(server, left.filter((key) => !allKeys.includes(text(key))));
      return removed > 0;
    },
  );
}

async function keysUnder({ store, operation }: Endpoint, stem: string): Promise<RawArgument[]> {
  const glob = `${escapeGlob(stem.slice(store.keyPrefix.length))}*`;
  return (await Array.fromAsync(scanPages(store, operation, glob))).flat().map(textIfExact);
}

async function unlink(server: Endpoint, keys: RawArgument[]): Promise<number> {
  let removed = 0;
  for (const part of chunk([...new Set(keys)], KEYS_PER_COMMAND)) {
    removed += Number(text(await server.write("UNLINK", ...part)));
  }
  return removed;
}
