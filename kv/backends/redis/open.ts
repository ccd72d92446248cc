import type { RedisStore } from "../../../redis/store.ts";
import { EngineKv } from "../../database/engine_kv.ts";
import { checkUrlName, type OpenKvOptions, settingsOf } from "../../database/settings.ts";
import { RedisBackend } from "./redis_backend.ts";

export interface RedisKvOptions extends OpenKvOptions {
  /** Rejects with `Deno.errors.NotFound` in the place of making the database. */
  mustExist?: boolean;
}

async function openBackend(
  store: RedisStore,
  { mustExist = false, ...options }: RedisKvOptions,
): Promise<RedisBackend> {
  const settings = settingsOf(options);
  checkUrlName(store.urlFragment, settings.name);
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
