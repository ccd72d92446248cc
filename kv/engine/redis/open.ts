import type { RedisStore } from "../../../core/redis/store.ts";
import { INSIGHT } from "../../store/insight.ts";
import { EngineKv } from "../engine_kv.ts";
import { RedisInsight } from "./insight.ts";
import { RedisBackend } from "./redis_backend.ts";

export interface RedisKvOptions {
  name?: string;
  /** Rejects with `Deno.errors.NotFound` in the place of making the database. */
  mustExist?: boolean;
}

export async function openBackend(
  store: RedisStore,
  { name, mustExist = false }: RedisKvOptions,
): Promise<RedisBackend> {
  const backend = new RedisBackend(store, name);
  try {
    await backend.database.open(mustExist);
    return backend;
  } catch (error) {
    await backend.close();
    throw error;
  }
}

export async function openOnRedis(store: RedisStore, options: RedisKvOptions): Promise<Deno.Kv> {
  const backend = await openBackend(store, options);
  return Object.defineProperty(new EngineKv(backend), INSIGHT, {
    value: new RedisInsight(backend),
  });
}
