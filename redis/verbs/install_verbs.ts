import type { BulkOptions } from "../../core/bulk/types.ts";
import { exportEntries } from "../export/export_entries.ts";
import { importEntries } from "../export/import_entries.ts";
import { countPrefixes } from "../entries/count_prefixes.ts";
import { listEntries } from "../entries/list_entries.ts";
import { deleteEntry, getEntry, setEntry } from "../entries/one_entry.ts";
import { count, countAll } from "./count.ts";
import { multiDelete } from "./multi_delete.ts";
import { multiGet } from "./multi_get.ts";
import { multiSet } from "./multi_set.ts";
import { REDIS_STORE, type RedisStore, type RedisStoreOptions, storeOptionsOf } from "../store.ts";
import type { RedisBulk } from "../types.ts";

type Verb = (store: RedisStore, ...parameters: never[]) => unknown;

/** These give a stream or an iterator. Their options come second. */
const STREAMING_VERBS = { exportEntries, listEntries };

/** Each verb that gives a promise, and which of the method's parameters holds its options. */
const VERBS: Record<
  Exclude<keyof RedisBulk, keyof typeof STREAMING_VERBS>,
  [Verb, optionsAt: number]
> = {
  multiSet: [multiSet, 1],
  multiGet: [multiGet, 1],
  multiDelete: [multiDelete, 1],
  importEntries: [importEntries, 1],
  count: [count, 1],
  countPrefixes: [countPrefixes, 1],
  getEntry: [getEntry, 1],
  setEntry: [setEntry, 2],
  deleteEntry: [deleteEntry, 1],
  countAll: [countAll, 0],
  wipe: [(store, options?: BulkOptions) => multiDelete(store, { match: "*" }, options), 0],
};

/** Gives a client class the methods of {@linkcode RedisBulk}, and makes it an end for `copy`. */
export function installVerbs<Client extends object>(
  prototype: Client,
  storeOf: (client: Client, options: RedisStoreOptions) => RedisStore,
): void {
  const define = (name: PropertyKey, value: (this: Client, ...parameters: never[]) => unknown) =>
    Object.defineProperty(prototype, name, { value, writable: true, configurable: true });
  for (const [name, [verb, optionsAt]] of Object.entries(VERBS)) {
    // The store is made before anything is awaited, so a call stays on the database where it began.
    define(name, async function (...parameters) {
      return await verb(storeOf(this, storeOptionsOf(parameters[optionsAt])), ...parameters);
    });
  }
  for (const [name, verb] of Object.entries<Verb>(STREAMING_VERBS)) {
    define(name, function (selectors, options) {
      return verb(storeOf(this, storeOptionsOf(options)), selectors, options);
    });
  }
  define(REDIS_STORE, function (options: RedisStoreOptions) {
    return storeOf(this, options);
  });
}
