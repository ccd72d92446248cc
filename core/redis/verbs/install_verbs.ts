import type { BulkOptions } from "../../bulk/types.ts";
import { count, countAll } from "./count.ts";
import { multiDelete } from "./multi_delete.ts";
import { multiGet } from "./multi_get.ts";
import { multiSet } from "./multi_set.ts";
import { REDIS_STORE, type RedisStore, type RedisStoreOptions } from "../store.ts";
import type { RedisBulk } from "../types.ts";

type Verb = (store: RedisStore, ...parameters: never[]) => unknown;

const VERBS: Record<keyof RedisBulk, Verb> = {
  multiSet,
  multiGet,
  multiDelete,
  count,
  countAll,
  wipe: (store, options?: BulkOptions) => multiDelete(store, { match: "*" }, options),
};

/** Gives a client class the methods of {@linkcode RedisBulk}, and makes it an end for `copy`. */
export function installVerbs<Client extends object>(
  prototype: Client,
  storeOf: (client: Client, options: RedisStoreOptions) => RedisStore,
): void {
  const define = (name: PropertyKey, verb: Verb) =>
    Object.defineProperty(prototype, name, {
      value(this: Client, ...parameters: never[]) {
        return verb(storeOf(this, {}), ...parameters);
      },
      writable: true,
      configurable: true,
    });
  for (const [name, verb] of Object.entries(VERBS)) define(name, verb);
  Object.defineProperty(prototype, REDIS_STORE, {
    value(this: Client, options: RedisStoreOptions) {
      return storeOf(this, options);
    },
  });
}
