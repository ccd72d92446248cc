import type { KeyRange } from "../../database/codec/stored.ts";
import {
  type Capabilities,
  type ChangeFeed,
  freeBuffers,
  type Reader,
  type Snapshot,
  type StoreReader,
} from "../../database/reader.ts";
import { ChangedKeys } from "./changed_keys.ts";
import { Connection } from "./connection.ts";
import { nextTurn } from "./next_turn.ts";

const CAPABILITIES: Capabilities = {
  rawValues: true,
  showsExpiry: true,
  commitsOnce: true,
  // SQLite answers on this thread, so there is no waiting to hide.
  parallelReads: false,
  keysPerRead: 100,
};

/** Reads a KV file beside the `kv` that has it open. It connects at the first read. */
export function fileReader(path: string, kv: Deno.Kv): StoreReader & Disposable {
  const file = { path, id: fileId(Deno.statSync(path)) };
  const open = new Set<Connection>();
  let shared: Connection | undefined;
  let closed = false;

  function checkOpen(): void {
    if (closed) throw new Deno.errors.BadResource();
  }

  function checkInPlace(): void {
    if (fileId(Deno.statSync(path)) === file.id) return;
    throw new Error(`${path} has been replaced by another file since it was opened`);
  }

  function connect(): Connection {
    checkOpen();
    checkInPlace();
    const connection = new Connection(path);
    open.add(connection);
    return connection;
  }

  function disconnect(connection: Connection): void {
    if (open.delete(connection)) connection.close();
  }

  async function takeTurn(): Promise<void> {
    await nextTurn();
    checkOpen();
  }

  function through(connection: () => Connection, now: () => number): Reader {
    async function ask<Reply>(question: (connection: Connection) => Reply): Promise<Reply> {
      await takeTurn();
      return question(connection());
    }
    return {
      capabilities: CAPABILITIES,
      file,
      getNative: (key) => kv.get(key),
      read: (ranges) => ask((connection) => connection.read(ranges, now())),
      release: freeBuffers,
      unswept: (ranges) => ask((connection) => connection.read(ranges, now(), true)),
      keys: (range) => ask((connection) => connection.keys(range, now())),
      count: (range) => ask((connection) => connection.count(range, now())),
    };
  }

  function freeze(connection: Connection): Snapshot {
    try {
      connection.freeze();
    } catch (error) {
      disconnect(connection);
      throw error;
    }
    const takenAt = Date.now();
    return {
      ...through(() => connection, () => takenAt),
      verify: () => Promise.resolve(),
      [Symbol.asyncDispose]: () => Promise.try(disconnect, connection),
    };
  }

  /** It holds no transaction between two states, or the file's log could never start over. */
  function changeFeed(ranges: KeyRange[]): ChangeFeed {
    let connection: Connection | undefined;
    let changedKeys: ChangedKeys | undefined;
    return {
      async next(operation) {
        await takeTurn();
        checkInPlace();
        const frozen = connection ??= connect();
        const keys = changedKeys ??= new ChangedKeys(frozen, ranges);
        const source = freeze(frozen);
        async function* changed() {
          for (const page of keys.sinceLastCall()) {
            if (page.length > 0) yield page;
            await takeTurn();
            operation.stopped.throwIfAborted();
          }
        }
        const isFirst = !keys.hasBaseline;
        if (isFirst) await Array.fromAsync(changed());
        return {
          source,
          changed: isFirst ? undefined : changed(),
          tracksChanges: true,
          [Symbol.asyncDispose]: () =>
            Promise.try(() => void (open.has(frozen) && frozen.exec("COMMIT"))),
        };
      },
      [Symbol.asyncDispose]: () => Promise.try(() => connection && disconnect(connection)),
    };
  }

  return {
    ...through(() => shared ??= connect(), () => Date.now()),
    snapshot: () => Promise.try(() => freeze(connect())),
    changeFeed,
    [Symbol.dispose]() {
      closed = true;
      for (const connection of open) connection.close();
      open.clear();
    },
  };
}

/** The same for every name of one file. */
function fileId({ dev, ino }: Deno.FileInfo): string | undefined {
  return ino ? `${dev}:${ino}` : undefined;
}
