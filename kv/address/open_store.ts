// Opens stores for a one-off job: within a timeout, and without creating one by accident.
import { existsSync } from "node:fs";
import { BulkError } from "../../core/bulk/bulk_error.ts";
import { Operation } from "../../core/bulk/operation.ts";
import { text } from "../../redis/bytes.ts";
import { Endpoint } from "../../redis/endpoint.ts";
import { redisStoreOf } from "../../redis/store.ts";
import { FileAccess } from "../backends/file/file_access.ts";
import { Layout } from "../backends/redis/layout.ts";
import { DROP_IF_EMPTY } from "../backends/redis/lua/databases.ts";
import { openOnRedis } from "../backends/redis/open.ts";
import { settingsOf } from "../database/settings.ts";
import { FileQueue } from "../backends/file/file_queue.ts";
import { kindOfFile, staysLocked, undoCreation } from "../backends/file/file_state.ts";
import { openFile } from "../backends/file/open_file.ts";
import { connect } from "./connect.ts";
import { isLocked } from "../database/errors.ts";
import { requireKv } from "../bulk/options.ts";
import { whenUnlocked } from "../bulk/when_unlocked.ts";
import { type ClientOptions, type OpenClient, openClient } from "./open_client.ts";
import type { Address } from "./parse_address.ts";

/** Seconds for cleaning up after a failure, which may be that the server has stopped answering. */
const CLEAN_UP_TIMEOUT = 2;

export interface OpenStoreOptions extends ClientOptions {
  /** A file or database that does not exist is an error, unless it is created or taken as empty. */
  ifMissing?: "create" | "empty";
}

export interface OpenStore extends Disposable {
  kv: Deno.Kv;
  /** After a failure: closes and removes the store, if opening created it and it is still empty. */
  undoCreation?(): Promise<void>;
}

export interface OpenServer extends OpenClient {
  /** How many keys each of the server's other numbered databases has, if it has any. */
  otherDatabases(): Promise<{ db: number; keys: number }[]>;
}

export async function openServer(address: Address, options: ClientOptions): Promise<OpenServer> {
  const server = await within(
    address,
    options,
    (call) => call.request(() => openClient(address, { ...options, signal: call.stopped })),
  );
  async function otherDatabases() {
    if (server.db === undefined) return [];
    const store = redisStoreOf(server.client, options)!;
    const info = await within(
      address,
      options,
      (operation: Operation<string>) =>
        new Endpoint(store, operation).askIfSupported("INFO", "keyspace"),
    );
    return [...text(info ?? "").matchAll(/^db(\d+):keys=([1-9]\d*)/gm)]
      .map(([, db, keys]) => ({ db: Number(db), keys: Number(keys) }))
      .filter(({ db }) => db !== server.db);
  }
  return { ...server, otherDatabases };
}

/** Opens a Deno KV file, a remote, or a database on a server. */
export async function openStore(address: Address, options: OpenStoreOptions): Promise<OpenStore> {
  if (address.kind === "file") return await openLocal(address, options) ?? await openStandIn();
  if (address.kind !== "remote") return await openOnServer(address, options) ?? await openStandIn();
  const { location } = address;
  return owning(await within(address, options, (call) => connect(location, call, options.secret)));
}

/** Like `openStore`, but a file's handle is good only for the queue functions. */
export async function openQueue(address: Address, options: ClientOptions): Promise<OpenStore> {
  if (address.kind !== "file") return await openStore(address, options);
  if (!existsSync(address.location)) throw new Error(`${address.name} does not exist`);
  // As Deno opens a file, it fails each message that its own listener has been running for 5 s.
  requireKv();
  using own = new DisposableStack();
  const kv = own.use(await Deno.openKv(":memory:"));
  const file = own.use(new FileAccess(address.location));
  await new FileQueue(file, kv, settingsOf()).count().catch((cause) => {
    throw new Error(`${address.name} cannot be opened as a Deno KV file: ${cause.message}`);
  });
  return owning(kv, own.move());
}

function owning(kv: Deno.Kv, resources: Disposable = kv): OpenStore {
  return { kv, [Symbol.dispose]: () => resources[Symbol.dispose]() };
}

/** For a store that is missing and taken as empty. It has a queue, as that store would. */
async function openStandIn(): Promise<OpenStore> {
  requireKv();
  return owning(await openFile(":memory:"));
}

/** Nothing for a database that is missing and taken as empty. */
async function openOnServer(
  address: Address,
  options: OpenStoreOptions,
): Promise<OpenStore | undefined> {
  using own = new DisposableStack();
  const store = redisStoreOf(own.use(await openServer(address, options)).client, options)!;
  const { name, durability } = settingsOf({
    name: address.database,
    durability: address.durability,
  });
  let wasMissing = false;
  const kv = await within(address, options, async (operation) => {
    const open = (mustExist: boolean) =>
      operation.request(() => openOnRedis(store, { name, durability, mustExist }));
    try {
      return await open(true);
    } catch (error) {
      if (!(error instanceof Deno.errors.NotFound && options.ifMissing)) throw error;
      wasMissing = true;
      return options.ifMissing === "create" ? await open(false) : undefined;
    }
  });
  if (!kv) return undefined;
  const handle = own.use(new DisposableStack());
  const opened = owning(handle.use(kv), own.move());
  if (!wasMissing) return opened;
  const { allKeys } = new Layout(store.keyPrefix, name);
  return {
    ...opened,
    async undoCreation() {
      handle.dispose();
      await new Operation({ timeout: CLEAN_UP_TIMEOUT })
        .run((operation) => operation.request(() => DROP_IF_EMPTY.run(store, allKeys, [])));
    },
  };
}

/** Nothing for a file that is missing and taken as empty. */
async function openLocal(
  address: Address,
  options: OpenStoreOptions,
): Promise<OpenStore | undefined> {
  const { location, name } = address;
  const { ifMissing } = options;
  requireKv();
  if (!ifMissing && !existsSync(location)) throw new Error(`${name} does not exist`);
  async function open(): Promise<OpenStore | undefined> {
    // `Deno.openKv` would add its tables to an empty file, or to another program's database.
    const before = kindOfFile(location);
    if (before === "other") throw new Error("it is another kind of SQLite database");
    if (before !== "kv" && !ifMissing) throw new Error("it is empty");
    if (before !== "kv" && ifMissing === "empty") return undefined;
    const kv = await openFile(location);
    const handle = new DisposableStack();
    // Closing would block this thread until the lock is free.
    handle.defer(() => void (staysLocked(location) || kv.close()));
    if (before === "kv") return owning(kv, handle);
    return {
      ...owning(kv, handle),
      undoCreation: () =>
        Promise.resolve(handle.dispose()).then(() => undoCreation(location, before)),
    };
  }
  return await within(
    address,
    options,
    (operation) =>
      whenUnlocked(operation, () =>
        open().catch((cause) => {
          if (isLocked(cause)) throw cause;
          throw new Error(`cannot be opened as a Deno KV file: ${cause.message}`);
        })),
  );
}

/** Runs `work` under the timeout and signal. Its error names the store. */
function within<Result, Key = Deno.KvKey>(
  { name }: Address,
  { signal, timeout }: ClientOptions,
  work: (operation: Operation<Key>) => Promise<Result>,
): Promise<Result> {
  return new Operation<Key>({ signal, timeout }).run(work).catch((error) => {
    const cause = error instanceof BulkError ? error.cause : error;
    throw new Error(`${name}: ${cause instanceof Error ? cause.message : cause}`, { cause });
  });
}
