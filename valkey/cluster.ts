import type {
  Cluster as IoCluster,
  ClusterNode as IoClusterNode,
  ClusterOptions as IoClusterOptions,
} from "iovalkey";
import type { RedisBulk } from "../core/redis/types.ts";
import type { BytesCommands, PipelineMethods } from "./bytes_commands.ts";
import type { CommonMethods } from "./common_methods.ts";
import { GuardedCluster } from "./guarded_cluster.ts";
import type { ClusterInternals } from "./internals.ts";
import { Valkey, type ValkeyOptions } from "./valkey.ts";

/** A node to learn the cluster from: a URL, a port, or a host and a port. */
export type ClusterNode = IoClusterNode;

/** Options of {@linkcode Cluster}: all of iovalkey's. */
export type ClusterOptions = IoClusterOptions;

const Guarded: new (
  ...args: unknown[]
) => PipelineMethods & IoCluster & BytesCommands & CommonMethods & RedisBulk =
  GuardedCluster as never;

/** @ignore */
class Base extends Guarded {}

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
export class Cluster extends Base {
  /** Connects through any of `nodes`. The TLS scheme and login of a URL hold for every node. */
  constructor(nodes: ClusterNode[], options: ClusterOptions = {}) {
    if (!Array.isArray(nodes) || nodes.length === 0) {
      throw new TypeError("A cluster needs an array of at least one node");
    }
    const redisOptions: ValkeyOptions = { ...options.redisOptions };
    const addresses = nodes.map((node) => {
      if (typeof node !== "string") return node;
      // iovalkey would ignore the scheme and database, and use the login for this one node.
      const { host, port, tls, username, password, db } = parseUrl(node);
      if (tls) redisOptions.tls ??= {};
      if (username) redisOptions.username ??= username;
      if (password) redisOptions.password ??= password;
      if (db) redisOptions.db ??= db;
      return { host, port, ...(password && { username, password }) };
    });
    super(addresses, { ...options, redisOptions }, Valkey);
  }

  /** Makes another client with the same nodes and options, except for those given. */
  override duplicate(nodes: ClusterNode[] = [], overrides: ClusterOptions = {}): Cluster {
    const { startupNodes } = this as unknown as ClusterInternals;
    return new Cluster(nodes.length ? nodes : startupNodes, { ...this.options, ...overrides });
  }

  /** Gives the client of each node that has `role`. The cluster owns them, and closes them. */
  override nodes(role?: "all" | "master" | "slave"): Valkey[] {
    return super.nodes(role) as Valkey[];
  }
}

function parseUrl(url: string): ValkeyOptions {
  return new Valkey(url, { lazyConnect: true, host: "127.0.0.1" }).options;
}
