// Every member of iovalkey that this folder uses and that iovalkey does not document.
// tests/valkey/iovalkey/internals_test.ts fails when an upgrade moves one.
import type { EventEmitter } from "node:events";
import type { Socket } from "node:net";
import type { Buffer } from "node:buffer";
import type { Callback, Cluster, ClusterOptions, Redis, RedisOptions } from "iovalkey";
import type { Sendable } from "../commands/sendable.ts";

/** What `setArgumentTransformer` and `setReplyTransformer` keep in `Command._transformer`. */
export interface Transformers {
  argument: Record<
    string,
    { includeCommand?: boolean; transformerFunction(args: unknown[]): string[] } | undefined
  >;
  reply: Record<string, ((reply: unknown) => unknown) | undefined>;
}

/** Hands each reply to its command or its event. */
export interface DataHandler {
  returnReply(reply: unknown): void;
  returnError(error: Error): void;
  returnFatalError(error: Error): void;
}

export interface RoutedCommand {
  /** What `getSlot` gives, once it is set. */
  slot?: number;
  /** Gives the same array each time. A store's command has none. */
  getKeys?(): (string | Buffer | undefined)[];
}

/** What a pipeline hands to `sendCommand` to collect the bytes of its commands. */
export interface PipelineStream {
  isPipeline: true;
  destination: { redis: unknown };
  write(data: string | Buffer): void;
}

export interface Connector {
  stream?: Socket;
  firstError?: Error;
  connect(emit: unknown): Promise<Socket>;
  disconnect(): void;
}

export interface Endpoint {
  host: string;
  port: number;
}

/** The connector of a client that has `sentinels`. */
export interface SentinelConnector extends Connector {
  sentinelIterator: { sentinels: Endpoint[]; reset(currentGoesFirst: boolean): void };
  /** Ours: what the sentinels said when the client last connected. */
  named?: Endpoint | null;
  connectToSentinel(sentinel: Endpoint, options?: RedisOptions): Redis;
  resolve(sentinel: Endpoint): Promise<Endpoint | null>;
  resolveMaster(sentinel: Redis): Promise<Endpoint | null>;
  sentinelNatResolve(announced: Endpoint): Endpoint;
  /** Runs each time that a socket to the server opens. */
  initFailoverDetector(): Promise<void>;
}

/** The channels of a connection. iovalkey makes a new set whenever it enters subscriber mode. */
export interface SubscriptionSet {
  channels(kind: string): string[];
  del(kind: string, channel: string): void;
}

/** What `defineCommand` keeps in `scriptsSet`. */
export interface DefinedScript {
  Command: { prototype: Sendable };
  execute(sender: unknown, args: unknown[], options: object, callback?: Callback): unknown;
}

export interface RedisInternals extends EventEmitter {
  options: RedisOptions;
  status: Redis["status"] | "monitoring";
  stream: Socket;
  connector: Connector;
  condition: { select: number; auth?: string | string[]; subscriber: SubscriptionSet | false };
  prevCondition?: { select: number } | null;
  commandQueue: {
    length: number;
    peekFront(): { command: Sendable } | undefined;
    toArray(): { command: Sendable }[];
    push(item: { command: Sendable }): void;
    shift(): unknown;
    unshift(item: { command: Sendable }): void;
    clear(): void;
  };
  connectionEpoch: number;
  retryAttempts: number;
  manuallyClosing: boolean;
  reconnectTimeout?: ReturnType<typeof setTimeout> | null;
  parseOptions(...args: unknown[]): void;
  connect(): Promise<void>;
  disconnect(reconnect?: boolean): void;
  sendCommand(command: Sendable, stream?: PipelineStream): unknown;
  setStatus(status: RedisInternals["status"], detail?: unknown): void;
  silentEmit(event: string, detail?: unknown): boolean;
  flushQueue(error?: Error): void;
  recoverFromFatalError(commandError: Error, error: Error): void;
  handleReconnection(error: Error, item: { command: Sendable }): void;
  _readyCheck(done: Callback<Record<string, string>>): void;
}

/** How a command or a pipeline is sent again, or given up, after an error. */
export interface RetryHandlers {
  connectionClosed(): void;
  defaults(): void;
}

export interface ClusterInternals extends EventEmitter {
  options: ClusterOptions;
  status: Cluster["status"];
  slots: string[][];
  startupNodes: ConstructorParameters<typeof Cluster>[0];
  retryAttempts: number;
  connectionEpoch: number;
  isRefreshing: boolean;
  manuallyClosing: boolean;
  reconnectTimeout?: ReturnType<typeof setTimeout> | null;
  offlineQueue: { length: number };
  _readyDelayedCallbacks: unknown[];
  connectionPool: EventEmitter & {
    getNodes(): Redis[];
    getInstanceByKey(address: string): Redis | undefined;
    findOrCreate(node: unknown): { redis: Redis };
  };
  subscriber: {
    subscriber: Redis | null;
    lastActiveSubscriber?: Redis | null;
    /** Makes the next subscriber. */
    onSubscriberEnd(): void;
  };
  delayQueue: {
    queues: Record<string, { length: number } | null>;
    timeouts: Record<string, ReturnType<typeof setTimeout> | null>;
    push(
      bucket: string,
      retry: () => void,
      options: { timeout: number; callback(done: () => void): void },
    ): void;
    execute(bucket: string): void;
  };
  connect(): Promise<void>;
  disconnect(reconnect?: boolean): void;
  nodes(role?: string): Redis[];
  sendCommand(command: Sendable, stream?: PipelineStream, node?: unknown): unknown;
  refreshSlotsCache(done?: Callback<void>): void;
  delayUntilReady(done: Callback): void;
  invokeReadyDelayedCallbacks(error?: Error): void;
  getInfoFromNode(node: Pick<Redis, "duplicate">, done: Callback<void>): void;
  readyCheck(done: Callback<string>): void;
  handleError(error: Error, budget: { value?: number }, handlers: RetryHandlers): void;
  handleCloseEvent(reason?: Error): void;
  flushQueue(error: Error): void;
  clearNodesRefreshInterval(): void;
  natMapper(address: string): unknown;
}

export interface PipelineInternals {
  redis: { sendCommand(command: Sendable): unknown };
  isCluster: boolean;
  length: number;
  promise: Promise<unknown>;
  reject(error: Error): void;
  sendCommand(command: Sendable): unknown;
  addBatch(commands: unknown[][]): this;
}
