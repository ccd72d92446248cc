import { redisStoreOf } from "../redis/store.ts";
import type { RedisBulk } from "../redis/types.ts";
import { openRemote } from "./backends/remote/open_remote.ts";
import { openOnRedis } from "./backends/redis/open.ts";
import {
  DEFAULT_NAME,
  type OpenKvOptions,
  type Settings,
  settingsOf,
} from "./database/settings.ts";
import { namedPath } from "./backends/file/named_path.ts";
import { openFile } from "./backends/file/open_file.ts";
import { connectUrl } from "./address/connect.ts";
import { openRegistered } from "./database/default_store.ts";
import { isUrl } from "./address/is_url.ts";
import { requireKv } from "./bulk/options.ts";

/**
 * Opens a `Deno.Kv`. Given a `Valkey`, a `Valkey.Cluster` or an `UpstashRedis`, it lives on that
 * server, and closing it leaves the client open. Given an http(s) URL, it speaks KV Connect with
 * `token` or DENO_KV_ACCESS_TOKEN, and never repeats a commit that may have run. Given a path or
 * nothing, it is Deno's own store, whose commits then wait up to 30 s for a file that another handle
 * has locked. The `openKv` of the package's root also takes the address of a server.
 *
 * kvkit's functions see the expiry of entries on a server, in a file and in ":memory:", which
 * `Deno.openKv` hides. A remote reveals none. Nor does the default store, unless
 * DENO_KV_DEFAULT_PATH names its file. That variable and DENO_KV_PATH_PREFIX reveal a file only
 * to a program with env permission.
 *
 * The queue functions, such as `countMessages`, and the options `queueConcurrency` and `onError`
 * work on a server and in a file whose path is known. ":memory:" keeps Deno's own listener.
 *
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
 * using kv = await openKv(valkey.client);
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
  if (store) return await openOnRedis(store, settings);
  if (source === undefined) {
    const registered = openRegistered(options);
    if (registered) return await registered;
    refuseName(settings, "Deno's default store", "Give a path, and the name gets a file beside it");
  } else if (typeof source !== "string" && !(source instanceof URL)) {
    throw new TypeError("openKv takes a path, a URL, or a Valkey, Valkey.Cluster or UpstashRedis");
  } else if (/^https?:\/\//i.test(`${source}`)) {
    refuseName(settings, "A KV Connect URL", "Its server chooses which");
    return await openRemote(connectUrl(source), settings);
  } else if (source instanceof URL || isUrl(source)) {
    throw new TypeError(
      "The openKv of /kv loads no client, and takes only http(s) URLs. For a server, import it " +
        "from the package's root, or pass new Valkey(url).",
    );
  }
  requireKv();
  // Each ":memory:" is a database of its own already.
  const isNamed = source && source !== ":memory:" && settings.name !== DEFAULT_NAME;
  return await openFile(isNamed ? namedPath(source, settings.name) : source, { settings });
}

/** Two names would otherwise share one database's data. */
function refuseName({ name }: Settings, store: string, advice: string): void {
  if (name === DEFAULT_NAME) return;
  throw new TypeError(`${store} holds one database, and takes no name. ${advice}.`);
}
