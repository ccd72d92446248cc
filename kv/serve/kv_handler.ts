import { checkFields } from "../../core/arguments.ts";
import { redisStoreOf } from "../../redis/store.ts";
import type { RedisBulk } from "../../redis/types.ts";
import { isStore } from "../bulk/options.ts";
import { checkUrlName, type OpenKvOptions, settingsOf } from "../database/settings.ts";

/** Options of {@linkcode kvHandler}. */
export interface KvHandlerOptions extends Pick<OpenKvOptions, "name" | "durability" | "onError"> {
  /** What clients must have in DENO_KV_ACCESS_TOKEN. */
  token: string;
}

/** Answers KV Connect. Disposing of it ends its watches, and closes only what it has opened itself. */
export type KvHandler = ((request: Request) => Promise<Response>) & AsyncDisposable;

/**
 * Serves a store over KV Connect, so that an unchanged `Deno.openKv(url)` reaches it, at any path and
 * behind any proxy. The store is any `Deno.Kv`, or a client or an address for `openKv`, which is
 * opened at the first request that needs it. A GET of a path that ends in `/health` needs no token,
 * and gives 200 until the handler is disposed of. In an outage of the store, reads and watches get a
 * 503, and commits never a 5xx.
 *
 * @throws {TypeError} Without a token, for what is no store, and for options that an open store has no use for.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { startValkey } from "@scope/kvkit/fixtures";
 * import { kvHandler } from "@scope/kvkit/kv";
 *
 * await using valkey = await startValkey();
 * const token = Deno.env.get("DENO_KV_ACCESS_TOKEN") ?? `kvkit-fixture-${Deno.pid}`;
 * Deno.env.set("DENO_KV_ACCESS_TOKEN", token);
 * await using handler = kvHandler(valkey.client, { token });
 * await using server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, handler);
 *
 * using kv = await Deno.openKv(`http://127.0.0.1:${server.addr.port}`);
 * assert((await kv.set(["greeting"], "hello")).ok);
 * ```
 */
export function kvHandler(
  store: Deno.Kv | RedisBulk | string | URL,
  options: KvHandlerOptions,
): KvHandler {
  const client = redisStoreOf(store);
  const isOpen = !client && isStore(store);
  if (!client && !isOpen && !(typeof store === "string" ? store : store instanceof URL)) {
    throw new TypeError(
      "kvHandler takes a Deno.Kv, an address, or a Valkey, Valkey.Cluster or UpstashRedis",
    );
  }
  const { token, ...forOpening } = options ?? {};
  if (typeof token !== "string" || !/^[\x21-\x7e]+$/.test(token)) {
    throw new TypeError("kvHandler needs a token: ASCII text without spaces, and hard to guess");
  }
  checkFields(options, ["token", "name", "durability", "onError"], "option");
  const { name } = settingsOf(forOpening);
  if (client) checkUrlName(client.urlFragment, name);
  if (isOpen && (options.name ?? options.durability) !== undefined) {
    throw new TypeError("This store is already open, so give its name and durability to openKv");
  }

  // Few programs serve, so /kv does not load this code at start-up.
  let loading: ReturnType<typeof load> | undefined;
  const load = async () => (await import("./serve_store.ts")).serveStore(store, token, forOpening);
  return Object.assign(
    async (request: Request) => await (await (loading ??= load())).answer(request),
    {
      [Symbol.asyncDispose]: async () => await (await (loading ??= load())).close(),
    },
  );
}
