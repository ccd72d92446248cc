import { checkFields } from "../../core/arguments.ts";
import { kindOf } from "../../core/failure.ts";
import { redisStoreOf } from "../../redis/store.ts";
import type { RedisBulk } from "../../redis/types.ts";
import { connectHandler } from "./handler.ts";
import { KvStoreError } from "../database/kv_store_error.ts";
import { checkUrlName, openBackend } from "../backends/redis/open.ts";
import type { RedisBackend } from "../backends/redis/redis_backend.ts";
import { type OpenKvOptions, settingsOf } from "../database/settings.ts";

/** Options of {@linkcode kvHandler}. */
export interface KvHandlerOptions extends Omit<OpenKvOptions, "queueConcurrency"> {
  /** What clients must have in DENO_KV_ACCESS_TOKEN. */
  token: string;
}

/** Answers KV Connect. Disposing of it ends its watches, and leaves the client open. */
export type KvHandler = ((request: Request) => Promise<Response>) & AsyncDisposable;

/**
 * Serves the database of `openKv(client)` over KV Connect, so that an unchanged `Deno.openKv(url)`
 * reaches it, at any path and behind any proxy. The database is opened at the first request that
 * needs it. A GET of a path that ends in `/health` needs no token, and gives 200 until the handler is
 * disposed of. In an outage of the store, reads and watches get a 503, and commits never a 5xx.
 *
 * @throws {TypeError} Without a token, or for anything but a client.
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
export function kvHandler(client: RedisBulk, options: KvHandlerOptions): KvHandler {
  const store = redisStoreOf(client);
  if (!store) throw new TypeError("kvHandler takes a Valkey, a Valkey.Cluster or an UpstashRedis");
  const { token } = options ?? {};
  if (typeof token !== "string" || !/^[\x21-\x7e]+$/.test(token)) {
    throw new TypeError("kvHandler needs a token: ASCII text without spaces, and hard to guess");
  }
  checkFields(options, ["token", "name", "durability", "onError"], "option");
  const settings = settingsOf({ ...options });
  checkUrlName(store, settings.name);

  let opening: Promise<RedisBackend> | undefined;
  let closed = false;
  const handler = connectHandler({
    token,
    open() {
      if (closed) throw new Error("The server has closed");
      return opening ??= openBackend(store, settings).catch((error) => {
        opening = undefined;
        throw error;
      });
    },
    isOutage: (error) => closed || (!store.isClosed?.() && mayPass(error)),
    isClosed: () => closed,
  });
  return Object.assign(handler, {
    async [Symbol.asyncDispose]() {
      closed = true;
      await opening?.then((backend) => backend.close(), () => {});
    },
  });
}

/** Whether the store could not be reached, where it might have refused or been misused. */
function mayPass(error: unknown): boolean {
  if (error instanceof TypeError || error instanceof KvStoreError) return false;
  return ["fault", "moving", "outcome-unknown", "writes-stopped"].includes(kindOf(error));
}
