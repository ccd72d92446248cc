import { isPlainObject } from "../../core/arguments.ts";
import { otel } from "../../core/telemetry/otel.ts";
import { REDIS_STORE, type RedisStore, type RedisStoreOptions, storeOptionsOf } from "../store.ts";
import type { RedisBulk } from "../types.ts";
import { checkExport, checkListing } from "./arguments.ts";
import type { withSpan } from "./verbs.ts";

/** The exports of verbs.ts. */
export type Verbs =
  & Record<keyof RedisBulk, (store: RedisStore, ...parameters: never[]) => unknown>
  & { withSpan: typeof withSpan };

/** Which parameter holds the options, for each method that gives a promise. */
const OPTIONS_AT: Record<Exclude<keyof RedisBulk, "exportEntries" | "listEntries">, number> = {
  multiSet: 1,
  multiGet: 1,
  multiDelete: 1,
  importEntries: 1,
  count: 1,
  countPrefixes: 1,
  getEntry: 1,
  setEntry: 2,
  deleteEntry: 1,
  countAll: 0,
  wipe: 0,
};

/** How the bulk methods reach a client, and their own code. */
export interface VerbHost<Client> {
  storeOf(client: Client, options: RedisStoreOptions): RedisStore;
  /** The verbs, once they are loaded. */
  verbs?: Verbs;
  /** Loads the verbs and makes `call`, before the client's later calls of this tick. */
  load?(client: Client, call: (verbs: Verbs) => unknown): Promise<unknown>;
}

/** Gives a client class the methods of {@linkcode RedisBulk}, and makes it an end for `copy`. */
export function installVerbs<Client extends object>(
  prototype: Client,
  host: VerbHost<Client>,
): void {
  const define = (name: PropertyKey, value: (this: Client, ...parameters: never[]) => unknown) =>
    Object.defineProperty(prototype, name, { value, writable: true, configurable: true });

  function run(client: Client, name: keyof RedisBulk, parameters: never[], optionsAt = 1): unknown {
    // The store is made before anything is awaited, so a call stays on the database where it began.
    const store = host.storeOf(client, storeOptionsOf(parameters[optionsAt]));
    const context = otel?.context?.active();
    const call = (verbs: Verbs, given: never[]) =>
      verbs[name](store, ...otel ? verbs.withSpan(name, given, optionsAt, store, context) : given);
    if (host.verbs) return call(host.verbs, parameters);
    // The caller may refill an array or a buffer as soon as the method returns.
    const copies = parameters.map((parameter) => copyOf(parameter)) as never[];
    return host.load!(client, (verbs) => call(verbs, copies));
  }

  async function* whenRead(client: Client, name: keyof RedisBulk, parameters: never[]) {
    yield* await run(client, name, parameters) as AsyncIterable<unknown>;
  }

  for (const [name, optionsAt] of Object.entries(OPTIONS_AT)) {
    define(name, async function (...parameters) {
      return await run(this, name as keyof RedisBulk, parameters, optionsAt);
    });
  }
  define("exportEntries", function (...parameters) {
    if (host.verbs) return run(this, "exportEntries", parameters);
    checkExport(parameters[0], parameters[1]);
    return ReadableStream.from(whenRead(this, "exportEntries", parameters));
  });
  define("listEntries", function (...parameters) {
    if (host.verbs) return run(this, "listEntries", parameters);
    checkListing(parameters[0], parameters[1]);
    return whenRead(this, "listEntries", parameters);
  });
  define(REDIS_STORE, function (options: RedisStoreOptions) {
    return host.storeOf(this, options);
  });
}

/** Copies the containers and bytes of a parameter, down to the value of an entry in a list. */
function copyOf(value: unknown, depth = 3): unknown {
  if (depth === 0) return value;
  const copy = (item: unknown) => copyOf(item, depth - 1);
  if (value instanceof Uint8Array) return new Uint8Array(value);
  if (Array.isArray(value)) return value.map(copy);
  if (value instanceof Set) return new Set([...value].map(copy));
  if (value instanceof Map) return new Map([...value].map(copy) as [unknown, unknown][]);
  if (!isPlainObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, copy(item)]));
}
