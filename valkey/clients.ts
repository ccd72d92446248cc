// The two clients share a file because each makes the other: `Valkey.Cluster`, and a cluster's nodes.
import {
  type Cluster as IoCluster,
  type ClusterNode as IoClusterNode,
  type ClusterOptions as IoClusterOptions,
  Command,
  type Redis,
  type RedisOptions,
} from "iovalkey";
import { otel } from "../core/telemetry/otel.ts";
import type { RedisBulk } from "../redis/types.ts";
import { checkClusterOptions } from "./check_options.ts";
import type { BytesCommands, PipelineMethods } from "./commands/bytes_commands.ts";
import type { NewerCommands } from "./commands/newer_commands.ts";
import { CommonMethods } from "./common_methods.ts";
import type { CredentialsOptions } from "./connection/credentials.ts";
import { ReplyError } from "./errors.ts";
import { PatchedCluster, startupNodesOf } from "./iovalkey/cluster/patched_cluster.ts";
import { withCallback } from "./iovalkey/commands/command_methods.ts";
import { PatchedRedis } from "./iovalkey/server/patched_redis.ts";
import { instrument, instrumentNode, type TelemetryOptions } from "./telemetry.ts";
import type { FragmentOptions } from "./url_fragment.ts";

/** @ignore */
type IoOptions = RedisOptions;

/** @ignore */
type IoOptionsOfCluster = IoClusterOptions;

/** Options of {@linkcode Valkey}: all of iovalkey's, `credentials` and `telemetry`. */
export type ValkeyOptions = IoOptions & CredentialsOptions & TelemetryOptions;

/** A node to learn the cluster from: a URL, a port, or a host and a port. */
export type ClusterNode = IoClusterNode;

/** Options of {@linkcode Cluster}: all of iovalkey's. `credentials` and `telemetry` may also be in `redisOptions`. */
export type ClusterOptions = IoOptionsOfCluster & CredentialsOptions & TelemetryOptions & {
  redisOptions?: CredentialsOptions & TelemetryOptions;
};

/** A client of one server or of a cluster. */
export type ValkeyClient = Valkey | Cluster;

/** @ignore */
type Extended<Client> = new (
  ...args: unknown[]
) => PipelineMethods & Client & BytesCommands & NewerCommands & CommonMethods & RedisBulk;

const ExtendedRedis: Extended<Redis> = PatchedRedis as never;
const ExtendedCluster: Extended<IoCluster> = PatchedCluster as never;

/** @ignore */
class ValkeyBase extends ExtendedRedis {}

/** @ignore */
class ClusterBase extends ExtendedCluster {}

for (const { prototype } of [ValkeyBase, ClusterBase]) {
  const { constructor: _, ...common } = Object.getOwnPropertyDescriptors(CommonMethods.prototype);
  Object.defineProperties(prototype, common);
}

/**
 * A client of one Valkey or Redis server, or of the master that sentinels name. It has every
 * method and option of iovalkey's client, and those of {@linkcode CommonMethods}.
 *
 * @example
 * ```ts
 * import { startValkey } from "@scope/kvkit/fixtures";
 * import { Valkey } from "@scope/kvkit/valkey";
 * import assert from "node:assert/strict";
 *
 * await using server = await startValkey();
 * await using valkey = new Valkey(server.url);
 * await valkey.set("greeting", "hello", "EX", 10);
 * assert.equal(await valkey.get("greeting"), "hello");
 * ```
 */
export class Valkey extends ValkeyBase {
  /** The client of a cluster. */
  static get Cluster(): typeof Cluster {
    return Cluster;
  }

  /** This class, for code that was written for CommonJS. */
  static readonly default: typeof Valkey = Valkey;

  /** This class, under ioredis's name. */
  static readonly Redis: typeof Valkey = Valkey;

  /** This class. */
  static readonly Valkey: typeof Valkey = Valkey;

  /** The class of the server's refusals. */
  static readonly ReplyError: new (message: string) => Error = ReplyError;

  /** iovalkey's command class, for its argument and reply transformers. */
  static readonly Command: typeof Command = Command;

  /** Connects to `localhost:6379`, or as `options` say. */
  constructor(options?: ValkeyOptions);
  /** Connects to a port, a Unix socket, or a `valkey`, `valkeys`, `redis` or `rediss` URL. */
  constructor(target: number | string, options?: ValkeyOptions);
  /** Connects to a port of a host. */
  constructor(port: number, host: string, options?: ValkeyOptions);
  constructor(...args: unknown[]) {
    super(...args);
    if (otel) instrument(this);
  }

  /**
   * Connects to the URL in VALKEY_URL, or else in REDIS_URL.
   *
   * @example
   * ```ts
   * import { Valkey } from "@scope/kvkit/valkey";
   *
   * export async function countVisit(): Promise<number> {
   *   await using valkey = Valkey.fromEnv();
   *   return await valkey.incr("visits");
   * }
   * ```
   */
  static fromEnv(options?: ValkeyOptions): Valkey {
    const url = Deno.env.get("VALKEY_URL")?.trim() || Deno.env.get("REDIS_URL")?.trim();
    if (!url) throw new Error("Set VALKEY_URL or REDIS_URL to the server's URL");
    return new Valkey(url, options);
  }

  /** The same as `new Valkey()`. */
  static createClient(...args: (number | string | ValkeyOptions)[]): Valkey {
    return Reflect.construct(Valkey, args);
  }

  /** Makes another client with the same options, except for `overrides`. */
  override duplicate(overrides?: Partial<ValkeyOptions>): Valkey {
    // `credentials` would win over the password that is asked for.
    const login = overrides?.password ? { credentials: undefined } : {};
    return new Valkey({ ...this.options, ...login, ...overrides });
  }

  /** Opens another client, which emits `monitor` for each command that the server runs. */
  override monitor(callback?: (error?: Error | null, monitor?: Valkey) => void): Promise<Valkey> {
    const monitor = this.duplicate({ monitor: true, lazyConnect: true });
    const started = new Promise<Valkey>((resolve, reject) => {
      monitor.once("monitoring", () => resolve(monitor));
      monitor.connect().then(() => monitor.once("error", reject), reject);
    });
    const closedOnFailure = started.catch(async (error) => {
      await monitor[Symbol.asyncDispose]();
      throw error;
    });
    return withCallback(closedOnFailure, callback);
  }
}

/**
 * A client of a Valkey or Redis cluster, also reached as `Valkey.Cluster`. It has every method and
 * option of iovalkey's, and those of {@linkcode CommonMethods}.
 *
 * @example
 * ```ts
 * import { startValkeyCluster } from "@scope/kvkit/fixtures";
 * import { Valkey } from "@scope/kvkit/valkey";
 * import assert from "node:assert/strict";
 *
 * await using servers = await startValkeyCluster();
 * await using cluster = new Valkey.Cluster(servers.nodes);
 * const replies = await cluster.multi().incr("{cart}:items").incr("{cart}:changes").exec();
 * assert.deepEqual(replies, [[null, 1], [null, 1]]);
 * ```
 */
export class Cluster extends ClusterBase {
  /** Connects through any of `nodes`. The TLS scheme and login of a URL hold for every node. */
  constructor(nodes: ClusterNode[], options: ClusterOptions = {}) {
    // A lazy client may be made only to be duplicated, with nodes. It fails as it connects.
    if (!Array.isArray(nodes) || (nodes.length === 0 && !options.lazyConnect)) {
      throw new TypeError("A cluster needs an array of at least one node");
    }
    const redisOptions: FragmentOptions & CredentialsOptions = { ...options.redisOptions };
    if (options.credentials) redisOptions.credentials ??= options.credentials;
    const addresses = nodes.map((node) => {
      if (typeof node !== "string") return node;
      // iovalkey would ignore the scheme and database, and use the login for this one node.
      const { host, port, tls, username, password, db, urlFragment } = parseUrl(node);
      if (tls) redisOptions.tls ??= {};
      if (username) redisOptions.username ??= username;
      if (password) redisOptions.password ??= password;
      if (db) redisOptions.db ??= db;
      if (urlFragment) redisOptions.urlFragment ??= urlFragment;
      return { host, port, ...(password && { username, password }) };
    });
    checkClusterOptions(options, redisOptions, addresses);
    super(addresses, { ...options, redisOptions }, Valkey);
    if (otel) instrument(this);
  }

  /** Makes another client with the same nodes and options, except for those given. */
  override duplicate(nodes: ClusterNode[] = [], overrides: ClusterOptions = {}): Cluster {
    const options: ClusterOptions = { ...this.options, ...overrides };
    const { credentials, redisOptions } = overrides;
    if (credentials) options.redisOptions = { ...options.redisOptions, credentials };
    else if (redisOptions?.password) options.credentials = undefined;
    return new Cluster(nodes.length ? nodes : startupNodesOf(this), options);
  }

  /** Gives the client of each node that has `role`. The cluster owns them, and closes them. */
  override nodes(role?: "all" | "master" | "slave"): Valkey[] {
    const nodes = super.nodes(role) as Valkey[];
    if (otel) { for (const node of nodes) instrumentNode(node, this); }
    return nodes;
  }
}

function parseUrl(url: string): FragmentOptions {
  return new Valkey(url, { lazyConnect: true, host: "127.0.0.1" }).options;
}
