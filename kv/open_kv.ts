import { otel } from "../core/telemetry/otel.ts";
import { type RedisStore, redisStoreOf } from "../redis/store.ts";
import type { RedisBulk } from "../redis/types.ts";
import { openClient } from "./address/open_client.ts";
import { type Address, parseAddress } from "./address/parse_address.ts";
import { requireKv } from "./bulk/options.ts";
import { openRegistered } from "./database/default_store.ts";
import {
  DEFAULT_NAME,
  type OpenKvOptions,
  type Settings,
  settingsOf,
} from "./database/settings.ts";

/**
 * Opens a `Deno.Kv` on any store, so that `openKv(Deno.env.get("KV_URL"))` serves development, tests
 * and production. It loads only the code that the store needs.
 *
 * | Source | Store |
 * | --- | --- |
 * | A path, ":memory:" or nothing | Deno's own. Commits wait up to 30 s for a file that is locked |
 * | `https://…` | KV Connect, with `token` or DENO_KV_ACCESS_TOKEN. No commit is ever repeated |
 * | `valkey://:PASSWORD@HOST:PORT/DB` | A server, or the cluster that it is a node of |
 * | `valkeys://`, `redis://`, `rediss://` | The same; with the `s`, over TLS |
 * | `valkey://HOST?master=NAME&sentinel=HOST2:PORT` | The master that these sentinels name |
 * | `upstash://HOST`, `upstash://:TOKEN@HOST` | Upstash. Without a token here or in the options, UPSTASH_REDIS_REST_TOKEN |
 * | A `Valkey`, `Valkey.Cluster` or `UpstashRedis` | Its server. Closing the handle leaves the client open |
 *
 * A server's address may start with `kv+`, take `?durability=none`, and end in `#NAME` to name the
 * database. Such a handle owns its connections, and closing it closes them. As with Deno's own, an
 * idle handle does not keep the process alive; a call, a watch or a queue listener does.
 *
 * kvkit's functions see the expiry of entries on a server, in a file and in ":memory:", which
 * `Deno.openKv` hides. A remote reveals none. Nor does the default store, unless
 * DENO_KV_DEFAULT_PATH names its file. That variable and DENO_KV_PATH_PREFIX reveal a file only
 * to a program with env permission.
 *
 * The queue functions, such as `countMessages`, and the options `queueConcurrency` and `onError`
 * work on a server, in ":memory:" and in a file whose path is known.
 *
 * While Deno's OpenTelemetry is on, each call on the handle is a span and is timed in a metric.
 *
 * @throws {TypeError} For an address that names no store, or that an option contradicts.
 * @throws {KvStoreError} If the database is damaged or of a newer format, if the server cannot run
 * its scripts, or if it would have to be made on a server that may evict or lose it.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { startValkey } from "@scope/kvkit/fixtures";
 * import { openKv } from "@scope/kvkit/kv";
 *
 * await using valkey = await startValkey();
 * await using kv = await openKv(`${valkey.url}#shop`);
 * await kv.atomic().set(["user", 1], { name: "Ada" }).sum(["users"], 1n).commit();
 * assert.deepEqual((await kv.get(["user", 1])).value, { name: "Ada" });
 * ```
 */
export async function openKv(
  source?: string | URL | RedisBulk,
  options: OpenKvOptions = {},
): Promise<Deno.Kv> {
  const settings = settingsOf(options);
  const store = redisStoreOf(source);
  if (store) return await openOnStore(store, settings);
  if (source === undefined) {
    const registered = openRegistered(options);
    if (registered) return await registered;
    refuseName(settings, "Deno's default store", "Give a path, and the name gets a file beside it");
    return await openLocal(undefined, settings);
  }
  if (typeof source !== "string" && !(source instanceof URL)) {
    throw new TypeError("openKv takes a path, a URL, or a Valkey, Valkey.Cluster or UpstashRedis");
  }
  const address = parseAddress(`${source}`);
  if (address.kind === "file") return await openLocal(address.location, settings);
  if (address.kind === "remote") {
    refuseName(settings, "A KV Connect URL", "Its server chooses which");
    const { openRemote } = await import("./backends/remote/open_remote.ts");
    return await withTelemetry(
      () => openRemote(address.location, settings),
      settings,
      address.location,
    );
  }
  return await openOnServer(address, settingsOf(withAddress(options, address)));
}

async function openLocal(path: string | undefined, settings: Settings): Promise<Deno.Kv> {
  requireKv();
  // Each ":memory:" is a database of its own already.
  if (path && path !== ":memory:" && settings.name !== DEFAULT_NAME) {
    path = (await import("./backends/file/named_path.ts")).namedPath(path, settings.name);
  }
  const { openFile } = await import("./backends/file/open_file.ts");
  return await withTelemetry(() => openFile(path, { settings }), settings);
}

async function openOnStore(
  store: RedisStore,
  settings: Settings,
  closeClient?: () => PromiseLike<void>,
): Promise<Deno.Kv> {
  const { openOnRedis } = await import("./backends/redis/open.ts");
  return await withTelemetry(() => openOnRedis(store, settings, closeClient), settings, store.url);
}

async function withTelemetry(
  open: () => Promise<Deno.Kv>,
  settings: Settings,
  url?: string,
): Promise<Deno.Kv> {
  const telemetry = otel && await import("./telemetry/instrument.ts");
  const kv = await open();
  telemetry?.instrument(kv, settings, url);
  return kv;
}

async function openOnServer(address: Address, settings: Settings): Promise<Deno.Kv> {
  // A token is meant for another kind of store, and Valkey must not be sent it as a password.
  const secret = address.kind === "upstash" ? settings.token : undefined;
  const server = await openClient(address, { secret, telemetry: settings.telemetry });
  const closeClient = server[Symbol.asyncDispose];
  try {
    return await openOnStore(redisStoreOf(server.client)!, settings, closeClient);
  } catch (error) {
    await closeClient();
    throw error;
  }
}

/** `options` with what the address says. Neither may overrule the other in silence. */
function withAddress(options: OpenKvOptions, address: Address): OpenKvOptions {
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

/** Two names would otherwise share one database's data. */
function refuseName({ name }: Settings, store: string, advice: string): void {
  if (name === DEFAULT_NAME) return;
  throw new TypeError(`${store} holds one database, and takes no name. ${advice}.`);
}
