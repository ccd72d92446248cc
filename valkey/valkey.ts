import { Command, type Redis, type RedisOptions } from "iovalkey";
import type { RedisBulk } from "../core/redis/types.ts";
import type { BytesCommands, PipelineMethods } from "./bytes_commands.ts";
import { Cluster } from "./cluster.ts";
import type { CommonMethods } from "./common_methods.ts";
import { GuardedRedis } from "./guarded_redis.ts";
import { withCallback } from "./with_callback.ts";

/** Options of {@linkcode Valkey}: all of iovalkey's. */
export type ValkeyOptions = RedisOptions;

const Guarded: new (
  ...args: unknown[]
) => PipelineMethods & Redis & BytesCommands & CommonMethods & RedisBulk = GuardedRedis as never;

/** @ignore */
class Base extends Guarded {}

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
export class Valkey extends Base {
  /** The client of a cluster. */
  static get Cluster(): typeof Cluster {
    return Cluster;
  }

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
    return new Valkey({ ...this.options, ...overrides });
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
