import { openClient } from "./kv/address/open_client.ts";
import { type Address, parseAddress } from "./kv/address/parse_address.ts";
import { redisStoreOf } from "./redis/store.ts";
import type { RedisBulk } from "./redis/types.ts";
import { openOnRedis } from "./kv/backends/redis/open.ts";
import { type OpenKvOptions, settingsOf } from "./kv/database/settings.ts";
import { openKv as openWithoutClient } from "./kv/open_kv.ts";
import { isUrl } from "./kv/address/is_url.ts";

/**
 * Opens a `Deno.Kv` on any store, so that `openKv(Deno.env.get("KV_URL"))` serves development, tests
 * and production. It takes all that the `openKv` of `/kv` takes, and a server's address:
 *
 * | Address | Store |
 * | --- | --- |
 * | `valkey://:PASSWORD@HOST:PORT/DB` | A server, or the cluster that it is a node of |
 * | `valkeys://`, `redis://`, `rediss://` | The same; with the `s`, over TLS |
 * | `valkey://HOST?master=NAME&sentinel=HOST2:PORT` | The master that these sentinels name |
 * | `upstash://HOST`, `upstash://:TOKEN@HOST` | Upstash. Without a token here or in the options, UPSTASH_REDIS_REST_TOKEN |
 *
 * Each may start with `kv+`, take `?durability=none`, and end in `#NAME` to name the database.
 *
 * Such a handle owns its connections, and closing it closes them. As with Deno's own, an idle
 * handle does not keep the process alive; a call, a watch or a queue listener does.
 *
 * @throws {TypeError} For an address that names no store, or that an option contradicts.
 * @throws {KvStoreError} If the database is damaged or of a newer format, if the server cannot run
 * its scripts, or if it would have to be made on a server that may evict or lose it.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { openKv } from "@scope/kvkit";
 * import { startValkey } from "@scope/kvkit/fixtures";
 *
 * await using valkey = await startValkey();
 * await using kv = await openKv(`${valkey.url}#shop`);
 * await kv.set(["user", 1], { name: "Ada" });
 * assert.deepEqual((await kv.get(["user", 1])).value, { name: "Ada" });
 * ```
 */
export async function openKv(
  source?: string | URL | RedisBulk,
  options: OpenKvOptions = {},
): Promise<Deno.Kv> {
  const text = source instanceof URL ? source.href : source;
  if (typeof text !== "string" || !isUrl(text)) return await openWithoutClient(source, options);
  const address = parseAddress(text);
  if (address.kind === "remote") return await openWithoutClient(address.location, options);

  const settings = settingsOf(withAddress(options, address));
  // A token is meant for another kind of store, and Valkey must not be sent it as a password.
  const secret = address.kind === "upstash" ? settings.token : undefined;
  const server = await openClient(address, { secret });
  const closeClient = server[Symbol.asyncDispose];
  try {
    return await openOnRedis(redisStoreOf(server.client)!, settings, closeClient);
  } catch (error) {
    await closeClient();
    throw error;
  }
}

/** `options` with what the address says. Neither may overrule the other in silence. */
function withAddress(options: OpenKvOptions, address: Address): OpenKvOptions {
  settingsOf(options);
  const merged = { ...options };
  const { database: name, durability, token } = address;
  for (const [option, value] of Object.entries({ name, durability, token })) {
    if (value === undefined) continue;
    if ((Reflect.get(options, option) ?? value) !== value) {
      throw new TypeError(`The address and the options each give a different ${option}`);
    }
    Reflect.set(merged, option, value);
  }
  return merged;
}
