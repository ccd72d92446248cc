/** The method by which a client hands its {@linkcode RedisStore} to the verbs and to `copy`. */
export const REDIS_STORE: unique symbol = Symbol("kvkit.redisStore");

export type Argument = string | Uint8Array;
export type Command = [name: string, ...Argument[]];
/** Strings come as their bytes. An integer may come as its digits. */
export type Reply = Uint8Array | string | number | bigint | null | Reply[];

/** What a Redis client provides so that the bulk verbs and `copy` can be written once. */
export interface RedisStore {
  /** What the client puts before every key. `send` does not: its keys go as they are. */
  readonly keyPrefix: string;
  /** A cluster has this: a hash tag that puts another key in the same slot as `key`. */
  readonly slotTag?: (key: Argument) => string;
  /**
   * Commands sent in one tick travel together, in order. A write whose reply was lost rejects with
   * `outcomeUnknown: true`.
   */
  send(command: Command): Promise<Reply>;
  /** Whether the protocol has a way to carry the command's bytes, and at what price. */
  route(command: Command): "shared" | "own-request" | "none";
  /** The pages of a SCAN, for each node. */
  scan(glob: string): Promise<AsyncIterator<Uint8Array[], void>[]>;
  /** The sum of every node's DBSIZE. */
  size(): Promise<number>;
}

export function redisStoreOf(client: unknown): RedisStore | undefined {
  return (client as { [REDIS_STORE]?(): RedisStore } | undefined)?.[REDIS_STORE]?.();
}
