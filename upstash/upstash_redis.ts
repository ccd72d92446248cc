import { fromJsonText, InexactNumberError, toJsonText } from "../core/exact_json.ts";
import { otel, restClients } from "../core/telemetry/otel.ts";
import type { RedisBulk, Requester } from "../redis/types.ts";
import { installVerbs, type VerbHost } from "../redis/verbs/install_verbs.ts";
import { type SetOptions, setWords } from "../core/option_words.ts";
import { BitmapCommands } from "./commands/bitmaps.ts";
import { ChannelCommands } from "./commands/channels.ts";
import { sendCommand } from "./commands/declare.ts";
import { ok, orNull, raw, unexpected } from "./commands/decoders.ts";
import { GeoCommands } from "./commands/geo.ts";
import { HashCommands } from "./commands/hashes.ts";
import { HyperLogLogCommands } from "./commands/hyperloglogs.ts";
import {
  followCursor,
  KeyCommands,
  type KeyScanOptions,
  type ScanOptions,
} from "./commands/keys.ts";
import { ListCommands } from "./commands/lists.ts";
import { ScriptCommands } from "./commands/scripts.ts";
import { SetCommands } from "./commands/sets.ts";
import { type ScoredMember, SortedSetCommands } from "./commands/sorted_sets.ts";
import { StreamCommands } from "./commands/streams.ts";
import { StringCommands } from "./commands/strings.ts";
import { Batcher } from "./http/batcher.ts";
import { sendPipeline, sendTransaction } from "./http/pipeline.ts";
import { Transport } from "./http/transport.ts";
import { redisStore } from "./redis_store.ts";
import { createRequester } from "./requester.ts";
import { setBytes } from "./set_bytes.ts";
import { checkedSyncToken, toSettings } from "./settings.ts";
import { subscribe, type SubscribeOptions, type Subscription } from "./pubsub/subscription.ts";
import type { Command, CommandResult, OneOrMany, Reply, UpstashRedisOptions } from "./types.ts";
import { invalidRequest, UpstashRedisError } from "./upstash_redis_error.ts";

const FAMILIES = [
  BitmapCommands,
  ChannelCommands,
  GeoCommands,
  HashCommands,
  HyperLogLogCommands,
  KeyCommands,
  ListCommands,
  ScriptCommands,
  SetCommands,
  SortedSetCommands,
  StreamCommands,
  StringCommands,
];

const bytesOrNull = orNull((reply) =>
  reply instanceof Uint8Array ? reply as Uint8Array<ArrayBuffer> : unexpected("a string")
);

/** The client has a method for each command of these families. */
export interface UpstashRedis
  extends
    BitmapCommands,
    ChannelCommands,
    GeoCommands,
    HashCommands,
    HyperLogLogCommands,
    KeyCommands,
    ListCommands,
    ScriptCommands,
    SetCommands,
    SortedSetCommands,
    StreamCommands,
    StringCommands,
    RedisBulk {}

/**
 * A client of Upstash's REST API. It holds no connection, so there is nothing to close.
 *
 * @example
 * ```ts
 * import assert from "node:assert/strict";
 * import { startUpstash } from "@scope/kvkit/fixtures";
 * import { UpstashRedis } from "@scope/kvkit/upstash";
 *
 * await using upstash = await startUpstash();
 * const redis = new UpstashRedis({
 *   baseURL: upstash.url,
 *   auth: { type: "BEARER", token: upstash.token },
 * });
 * // These share one request.
 * const [, value] = await Promise.all([redis.set("zip", "123", { ex: 60 }), redis.get("zip")]);
 * assert.equal(value, "123");
 * ```
 */
export class UpstashRedis {
  readonly #transport: Transport;
  readonly #batcher: Batcher;

  static {
    // Deleting a property turns the prototype into a hash table. Without that, V8 takes quadratic
    // time to add the methods, which is a seventh of this module's import.
    const unused = Object.assign(this.prototype, { a: 0, b: 0 }) as { a?: 0; b?: 0 };
    delete unused.a;
    delete unused.b;
    const host: VerbHost<UpstashRedis> = {
      storeOf: (client, options) => redisStore(client.#transport, options),
      // The bulk methods have more code than the rest of the client, and most programs call none.
      load: (client, call) =>
        client.#batcher.onceLoaded(
          import("../redis/verbs/verbs.ts").then((verbs) => host.verbs = verbs),
          call,
        ),
    };
    installVerbs(this.prototype, host);
    for (const Family of FAMILIES) {
      for (const [name, method] of Object.entries(new Family())) {
        Object.defineProperty(this.prototype, name, {
          value(this: UpstashRedis, ...parameters: unknown[]) {
            return method.apply(this.#batcher, parameters);
          },
          writable: true,
          configurable: true,
        });
      }
    }
  }

  /** Checks the options, and sends nothing. */
  constructor(options: UpstashRedisOptions) {
    const settings = toSettings(options);
    this.#transport = new Transport(settings);
    if (otel) restClients.set(this.#transport.session, settings.telemetry ? settings.host : null);
    this.#batcher = new Batcher(this.#transport, settings);
  }

  /**
   * A client for the database in UPSTASH_REDIS_REST_URL and UPSTASH_REDIS_REST_TOKEN.
   *
   * @example
   * ```ts
   * import { UpstashRedis } from "@scope/kvkit/upstash";
   *
   * export function connect(): UpstashRedis {
   *   return UpstashRedis.fromEnv({ timeout: 2 });
   * }
   * ```
   */
  static fromEnv(options?: Omit<UpstashRedisOptions, "auth" | "baseURL">): UpstashRedis {
    const baseURL = variable("UPSTASH_REDIS_REST_URL", "CONFIG_INVALID_URL");
    const token = variable("UPSTASH_REDIS_REST_TOKEN", "CONFIG_INVALID_TOKEN");
    return new this({ ...options, baseURL, auth: { type: "BEARER", token } });
  }

  /**
   * The mark of this client's latest write. Assign it to another client, and that one's reads see
   * the write too, even on a replica.
   */
  get readYourWritesSyncToken(): string | undefined {
    return this.#transport.session.syncToken;
  }

  set readYourWritesSyncToken(token: string | undefined) {
    this.#transport.session.syncToken = checkedSyncToken(token);
  }

  /**
   * Puts the official SDK on this client's transport, for libraries that are built on the SDK. Its
   * calls get this client's timeout, batching and errors, and no write is sent twice.
   *
   * @example
   * ```ts
   * import assert from "node:assert/strict";
   * import { Redis } from "@upstash/redis";
   * import { startUpstash } from "@scope/kvkit/fixtures";
   *
   * await using upstash = await startUpstash();
   * const sdk = new Redis(upstash.client.requester);
   * await sdk.set("user", { name: "Ada" });
   * assert.deepEqual(await sdk.get("user"), { name: "Ada" });
   * ```
   */
  get requester(): Requester {
    // A new one each time, because the SDK's `use` rewrites the requester that it was given.
    return createRequester(this.#batcher, this.#transport);
  }

  /** Runs any command, and gives its reply as Redis gave it. A type argument names its type. */
  execute<Result = Reply>(command: Command): Promise<Result> {
    return sendCommand(this.#batcher, command, raw<Result>);
  }

  /**
   * Runs commands in order, and gives `{ result }` or `{ error }` for each. It is not atomic: a
   * failed command does not stop the rest, and other clients' commands may come between.
   *
   * @example
   * ```ts
   * import assert from "node:assert/strict";
   * import { startUpstash } from "@scope/kvkit/fixtures";
   *
   * await using upstash = await startUpstash();
   * const [set, incr] = await upstash.client.pipeline([["SET", "k", "text"], ["INCR", "k"]]);
   * assert.deepEqual(set, { result: "OK" });
   * assert.match(incr.error!, /not an integer/);
   * ```
   */
  pipeline(commands: readonly Command[]): Promise<CommandResult[]> {
    return sendPipeline(this.#batcher, commands);
  }

  /**
   * Like `pipeline`, with nothing between the commands. If the server discards the transaction, it
   * rejects and nothing ran. As in Redis, a command that fails while running undoes nothing.
   */
  transaction(commands: readonly Command[]): Promise<CommandResult[]> {
    return sendTransaction(this.#batcher, commands);
  }

  /** The value's exact bytes, or null. */
  getBytes(key: string): Promise<Uint8Array<ArrayBuffer> | null> {
    return sendCommand(this.#batcher, ["GET", key], bytesOrNull, { bytes: true });
  }

  /** Like `set`, for any bytes. */
  setBytes(key: string, value: Uint8Array, options?: SetOptions): Promise<"OK" | null> {
    return setBytes(this.#batcher, key, value, options);
  }

  /**
   * The value parsed as JSON, or null for a missing key. Other text is INVALID_RESPONSE, and an
   * integer that a number would round is UNSAFE_INTEGER.
   */
  async getJson<Value = unknown>(key: string): Promise<Value | null> {
    const text = await this.get(key);
    try {
      return fromJsonText(text);
    } catch (error) {
      const value = error instanceof InexactNumberError ? error.integer : undefined;
      const code = value === undefined ? "INVALID_RESPONSE" : "UNSAFE_INTEGER";
      throw new UpstashRedisError(code, (error as Error).message, { value });
    }
  }

  /** Like `set`, storing the value as JSON. What JSON would lose, such as a Set, is INVALID_REQUEST. */
  setJson(key: string, value: unknown, options?: SetOptions): Promise<"OK" | null> {
    try {
      const command = ["SET", key, toJsonText(value), ...setWords(options)];
      return sendCommand(this.#batcher, command, orNull(ok));
    } catch (cause) {
      return Promise.reject(invalidRequest((cause as Error)?.message, { cause }));
    }
  }

  /**
   * Every key, page by page. As with all scans, an item may come more than once.
   *
   * @example
   * ```ts
   * import assert from "node:assert/strict";
   * import { startUpstash } from "@scope/kvkit/fixtures";
   *
   * await using upstash = await startUpstash();
   * await upstash.client.mset({ "user:1": "Ada", "post:1": "Notes" });
   * assert.deepEqual(await Array.fromAsync(upstash.client.scanKeys({ match: "user:*" })), ["user:1"]);
   * ```
   */
  scanKeys(options?: KeyScanOptions): AsyncGenerator<string, void> {
    return followCursor((cursor) => this.scan(cursor, options));
  }

  /** Every field of a hash, with its value. */
  scanHash(
    key: string,
    options?: ScanOptions,
  ): AsyncGenerator<[field: string, value: string], void> {
    return followCursor((cursor) => this.hscan(key, cursor, options));
  }

  /** Every member of a set. */
  scanSet(key: string, options?: ScanOptions): AsyncGenerator<string, void> {
    return followCursor((cursor) => this.sscan(key, cursor, options));
  }

  /** Every member of a sorted set, with its score, in no set order. */
  scanSortedSet(key: string, options?: ScanOptions): AsyncGenerator<ScoredMember, void> {
    return followCursor((cursor) => this.zscan(key, cursor, options));
  }

  /**
   * Subscribes to channels, at once.
   *
   * @example
   * ```ts
   * import assert from "node:assert/strict";
   * import { startUpstash } from "@scope/kvkit/fixtures";
   *
   * await using upstash = await startUpstash();
   * await using news = upstash.client.subscribe("news");
   * await news.ready;
   * await upstash.client.publish("news", "hello");
   * for await (const { message } of news) {
   *   assert.equal(message, "hello");
   *   break;
   * }
   * ```
   */
  subscribe(channels: OneOrMany<string>, options?: SubscribeOptions): Subscription {
    const subscription = subscribe(this.#transport, channels, options);
    // The subscription itself reports the failure.
    this.#batcher.traced("SUBSCRIBE", subscription.ready).catch(() => {});
    return subscription;
  }
}

function variable(name: string, code: "CONFIG_INVALID_URL" | "CONFIG_INVALID_TOKEN"): string {
  let value: string | undefined;
  try {
    value = Deno.env.get(name);
  } catch (cause) {
    throw new UpstashRedisError(code, `Cannot read ${name}: run with --allow-env`, { cause });
  }
  if (!value?.trim()) throw new UpstashRedisError(code, `${name} is not set`);
  return value;
}
