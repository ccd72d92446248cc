import type { RedisStore } from "../../../redis/store.ts";
import { EngineKv } from "../../database/engine_kv.ts";
import { checkUrlName, type OpenKvOptions, settingsOf } from "../../database/settings.ts";
import { RedisBackend } from "./redis_backend.ts";

export interface RedisKvOptions extends OpenKvOptions {
  /** Rejects with `Deno.errors.NotFound` in the place of making the database. */
  mustExist?: boolean;
}

/** `closeClient` runs when the handle has closed, and its last request has ended. */
export async function openOnRedis(
  store: RedisStore,
  { mustExist = false, ...options }: RedisKvOptions,
  closeClient?: () => PromiseLike<void>,
): Promise<Deno.Kv> {
  const settings = settingsOf(options);
  checkUrlName(store.urlFragment, settings.name);
  await store.identify?.();
  const backend = new RedisBackend(store, settings);
  const close = backend.close.bind(backend);
  try {
    await backend.database.open(mustExist);
  } catch (error) {
    await close();
    throw error;
  }
  backend.close = () => close().finally(closeClient);
  return new EngineKv(backend, settings);
}
