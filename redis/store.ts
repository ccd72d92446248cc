import type { KnownServers, Survey } from "./replication.ts";

/** The method by which a client hands out its {@linkcode RedisStore}. */
export const REDIS_STORE: unique symbol = Symbol("kvkit.redisStore");

export type RawArgument = string | Uint8Array;
export type RawCommand = [name: string, ...RawArgument[]];
/** Strings come as their bytes. An integer may come as its digits. */
export type RawReply = Uint8Array | string | number | bigint | null | RawReply[];

export interface RedisStoreOptions {
  /** Seconds that a request may stay unanswered, in the place of the client's own limit. */
  timeout?: number;
}

/** What a {@linkcode Subscriber} tells. */
export interface SubscriberEvents {
  /** The channel's messages come from now on. */
  onSubscribed(channel: string): void;
  onMessage(channel: string, message: string): void;
  /** The connection is of no more use. It may be said again, also after disposal. */
  onLost(): void;
}

/** One connection that hears any number of channels. Messages may be missed. */
export interface Subscriber extends AsyncDisposable {
  add(channel: string): void;
  delete(channel: string): void;
}

/** The primary that holds one key, for as long as the client keeps one connection to it. */
export interface Primary {
  /** Whether there are voters to ask: sentinels, or the primaries of a cluster. */
  readonly hasVoters: boolean;
  /** Whether a command would go at once, and not wait for a connection. */
  readonly isReady: boolean;
  /** Sends on the client's own connection, and follows no redirection. */
  send(command: RawCommand): Promise<RawReply>;
  /** Sends a write on a second connection, and waits a moment for this many replicas to have it. */
  wait(write: RawCommand, replicas: number): Promise<Waited>;
  /** Closes the second connection, which may lead to another server than the client's does. */
  closeSecondConnection(): void;
  /** Asks the voters now. Gives undefined, and clears `hasVoters`, if this user may not. */
  survey(known: KnownServers): Promise<Survey | undefined>;
  /** The INFO of the server with this name, or "" if it does not answer at once. */
  infoOf(name: string): Promise<string>;
  /**
   * Reconnects, and gives true, if the client's address now leads to another primary. `info` is a
   * command whose reply holds the text of INFO.
   */
  leaveIfMoved(info: RawCommand): Promise<boolean>;
}

export interface Waited {
  reply: RawReply;
  /** How many replicas of any kind have the write. Undefined if the server has no WAIT. */
  acknowledged?: number;
  /** INFO after the wait, or "" if the server hides it. */
  info: string;
}

/**
 * What a Redis client provides so that shared code is written once. It stays on the database that
 * the client had when it was made. Every error that it rejects with is classified (core/failure.ts).
 */
export interface RedisStore {
  /** The same object for all stores of one client, by which to find what they share. */
  readonly client: object;
  /** The number of its database, where a server has several. */
  readonly database?: number;
  /** The server's address as the command line takes it, for messages. It holds no login. */
  readonly url: string;
  /** What followed "#" in the client's URL, still percent-encoded. */
  readonly urlFragment?: string;
  /** What the client puts before every key. `send` does not: its keys go as they are. */
  readonly keyPrefix: string;
  readonly isCluster: boolean;
  /**
   * Upstash bills each command, caps a request and a reply at 10 MB, and has its own Lua. Over TCP
   * this is known only once `identify` has resolved.
   */
  readonly isUpstash: boolean;
  /** Upstash's REST API carries commands as JSON, in which only text has a place. */
  readonly isRest: boolean;
  /** Finds out what kind of server this is. */
  identify?(): Promise<void>;
  /** Commands sent in one tick travel together, in order. */
  send(command: RawCommand): Promise<RawReply>;
  /** Whether the protocol has a way to carry the command's bytes, and at what price. */
  route(command: RawCommand): "shared" | "own-request" | "none";
  /**
   * Pages with every matching key that exists from the first page to the last, or else an error. Keys
   * may repeat, and pages may be empty. It stops waiting for a cluster to settle on `signal`.
   */
  scan(glob: string, signal: AbortSignal): AsyncIterator<Uint8Array[], void>;
  /** Pages of numbers that add up to the count of all keys, on the same terms. */
  size(signal: AbortSignal): AsyncIterator<number[], void>;
  /** Gives a function that finds the primary of `key`: the same one until the connection changes. */
  primaryFinder?(key: string): () => Primary | undefined;
  /** For a cluster: whether it is known to have no replica in any shard. */
  lacksReplicas?(): boolean | Promise<boolean>;
  /** Reconnects if `error` is a replica's refusal, and says whether to send the command again. */
  leaveReplica?(error: Error): boolean;
  /** The connections lost so far. While it stays the same, no server has restarted. */
  disconnects?(): number;
  /** Whether the client has given up its connection for good. */
  isClosed?(): boolean;
  openSubscriber(events: SubscriberEvents): Subscriber;
}

interface RedisClient {
  [REDIS_STORE]?(options: RedisStoreOptions): RedisStore;
}

/** What the store of a bulk call is made with. The call itself refuses a timeout that is none. */
export function storeOptionsOf(callOptions: unknown): RedisStoreOptions {
  const timeout = (callOptions as RedisStoreOptions | null | undefined)?.timeout;
  return { timeout: typeof timeout === "number" && timeout > 0 ? timeout : 30 };
}

export function redisStoreOf(
  client: unknown,
  options: RedisStoreOptions = {},
): RedisStore | undefined {
  return (client as RedisClient | undefined)?.[REDIS_STORE]?.(options);
}
