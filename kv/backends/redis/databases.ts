// Lists and drops the databases of a server, without opening them.
import { checkOptions } from "../../../core/arguments.ts";
import { Operation } from "../../../core/bulk/operation.ts";
import type { BulkOptions } from "../../../core/bulk/types.ts";
import { chunk } from "../../../core/chunk.ts";
import { text, textIfExact } from "../../../redis/bytes.ts";
import { Endpoint } from "../../../redis/endpoint.ts";
import {
  type RawArgument,
  type RawReply,
  redisStoreOf,
  storeOptionsOf,
} from "../../../redis/store.ts";
import { escapeGlob } from "../../../redis/verbs/arguments.ts";
import { scanPages } from "../../../redis/pages.ts";
import { databaseOfKey, FORMAT, Layout } from "./layout.ts";
import { DESCRIBE } from "./lua/databases.ts";

const KEYS_PER_COMMAND = 1000;
/** The most keys to describe. A database has about 40, but anybody can add keys with its prefix. */
const MOST_KEYS = 1000;

/** One Deno KV database on a server. */
export interface DatabaseInfo {
  /** The `name` that `openKv` opens it by. */
  name: string;
  /** Its entries, without those that have expired. */
  entries: number;
  /** The messages in its queue, in any state. */
  messages: number;
  /** The server's estimate of the memory that it takes. Absent if the server does not tell. */
  bytes?: number;
  /**
   * "damaged" if some of its keys are gone, and "newer-format" if a newer kvkit made it. Such a
   * database cannot be opened, and its counts may be wrong.
   */
  status: "ok" | "damaged" | "newer-format";
}

/** Runs `work` as one bulk call on the server of a client. */
export async function withServer<Result>(
  client: unknown,
  options: BulkOptions,
  work: (server: Endpoint) => Promise<Result>,
): Promise<Result> {
  checkOptions(options);
  const store = redisStoreOf(client, storeOptionsOf(options));
  if (!store) throw new TypeError("Expected a Valkey, Valkey.Cluster or UpstashRedis");
  return await new Operation<string>(options)
    .run(async (operation) => await work(await Endpoint.identified(store, operation)));
}

export async function describeAll(server: Endpoint): Promise<DatabaseInfo[]> {
  const keysByName = await findKeys(server);
  const names = [...keysByName.keys()].sort();
  const found: (DatabaseInfo | undefined)[] = [];
  for (const some of chunk(names, server.operation.concurrency)) {
    found.push(
      ...await Promise.all(some.map((name) => describe(server, name, keysByName.get(name)!))),
    );
  }
  return found.filter((database) => database !== undefined);
}

async function findKeys({ store, operation }: Endpoint): Promise<Map<string, Set<string>>> {
  const keysByName = new Map<string, Set<string>>();
  for await (const page of scanPages(store, operation, "kvkit:{*}:*")) {
    for (const key of page.map(text)) {
      const name = databaseOfKey(key.slice(store.keyPrefix.length));
      if (name !== undefined) keysByName.set(name, (keysByName.get(name) ?? new Set()).add(key));
    }
  }
  return keysByName;
}

/** Gives nothing for a database that has been dropped since the scan. */
async function describe(
  server: Endpoint,
  name: string,
  seen: Set<string>,
): Promise<DatabaseInfo | undefined> {
  const { store, operation } = server;
  const { allKeys, fixedKeys } = new Layout(store.keyPrefix, name);
  // Upstash tells no sizes, and loads each key that a script declares from disk.
  const keys = store.isUpstash
    ? fixedKeys
    : [...new Set([...fixedKeys, ...seen])].slice(0, MOST_KEYS);
  const reply = await server.retryWhileMoving(() =>
    operation.request(() => DESCRIBE.run(store, keys, []))
  );
  const [format, entries, messages, bytes] = (reply as RawReply[]).map(text).map(Number);
  // A scan can miss keys of a database that is made, or dropped, while it runs.
  const exist = async (keys: string[]) => Number(text(await server.ask("EXISTS", ...keys)));
  const isWhole = format === FORMAT &&
    (allKeys.every((key) => seen.has(key)) || await exist(allKeys) === allKeys.length);
  if (!isWhole && await exist([...seen].slice(0, MOST_KEYS)) === 0) return undefined;
  const status = format > FORMAT ? "newer-format" : isWhole ? "ok" : "damaged";
  return { name, entries, messages, ...bytes >= 0 && !store.isUpstash && { bytes }, status };
}

/** Gives whether the database had any key. */
export async function drop(server: Endpoint, name: string): Promise<boolean> {
  const { stem, allKeys } = new Layout(server.store.keyPrefix, name);
  // The required keys go in the first command, so that nobody finds a part of them.
  const removed = await unlink(server, [...allKeys, ...await keysUnder(server, stem)]);
  // An optional key may have been made after the scan passed it. If the required keys are back,
  // though, an app has made the database again, and they all belong to the new one.
  const left = await keysUnder(server, stem);
  const isNew = left.length > 0 && text(await server.ask("EXISTS", ...allKeys)) !== "0";
  if (!isNew) await unlink(server, left.filter((key) => !allKeys.includes(text(key))));
  return removed > 0;
}

async function keysUnder({ store, operation }: Endpoint, stem: string): Promise<RawArgument[]> {
  const glob = `${escapeGlob(stem.slice(store.keyPrefix.length))}*`;
  return (await Array.fromAsync(scanPages(store, operation, glob))).flat().map(textIfExact);
}

async function unlink(server: Endpoint, keys: RawArgument[]): Promise<number> {
  let removed = 0;
  for (const part of chunk([...new Set(keys)], KEYS_PER_COMMAND)) {
    removed += Number(text(await server.write("UNLINK", ...part)));
  }
  return removed;
}
