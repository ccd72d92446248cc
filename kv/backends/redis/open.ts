import { unescape } from "node:querystring";
import type { RedisStore } from "../../../redis/store.ts";
import { EngineKv } from "../../database/engine_kv.ts";
import { type OpenKvOptions, settingsOf } from "../../database/settings.ts";
import { RedisBackend } from "./redis_backend.ts";

export interface RedisKvOptions extends OpenKvOptions {
  /** Rejects with `Deno.errors.NotFound` in the place of making the database. */
  mustExist?: boolean;
}

export async function openBackend(
  store: RedisStore,
  { mustExist = false, ...options }: RedisKvOptions,
): Promise<RedisBackend> {
  const settings = settingsOf(options);
  checkUrlName(store, settings.name);
  await store.identify?.();
  const backend = new RedisBackend(store, settings);
  try {
    await backend.database.open(mustExist);
    return backend;
  } catch (error) {
    await backend.close();
    throw error;
  }
}

/** `closeClient` runs when the handle has closed, and its last request has ended. */
export async function openOnRedis(
  store: RedisStore,
  options: RedisKvOptions,
  closeClient?: () => PromiseLike<void>,
): Promise<Deno.Kv> {
  const backend = await openBackend(store, options);
  const close = backend.close.bind(backend);
  backend.close = () => close().finally(closeClient);
  return new EngineKv(backend, backend.database.settings);
}

/**
 * A #NAME in the client's URL must match the `name` option. Ignoring it would write to the wrong
 * database. Using it would hide what a program stored with kvkit 0.2, which ignored it and opened
 * the default database.
 */
export function checkUrlName({ urlFragment }: RedisStore, name: string): void {
  if (urlFragment === undefined || unescape(urlFragment) === name) return;
  throw new TypeError(
    "The client's URL ends in #NAME, but a client names no database. Pass that name as the name " +
      "option, or give the URL itself to openKv. Without #NAME it is the default one.",
  );
}
