import { fromJsonText, InexactNumberError, toJsonText } from "../core/exact_json.ts";
import { installVerbs } from "../redis/verbs/install_verbs.ts";
import * as verbs from "../redis/verbs/verbs.ts";
import { type SetOptions, setWords } from "../core/option_words.ts";
import type { Requester } from "../redis/types.ts";
import type { Bytes } from "./commands/sendable.ts";
import { type AnyClient, close, finishPending, supervisorOf } from "./connection/supervisor.ts";
import { UnsafeIntegerError } from "./errors.ts";
import { storeSender } from "./iovalkey/commands/store_command.ts";
import { messages, type MessagesOptions, type ValkeySubscription } from "./iterators/messages.ts";
import {
  readStream,
  type ReadStreamOptions,
  type ValkeyStreamEntry,
} from "./iterators/read_stream.ts";
import { scanKeys, type ScanKeysOptions } from "./iterators/scan_keys.ts";
import { redisStore } from "./redis_store.ts";
import { createRequester } from "./requester/requester.ts";

/** Options of `setJson`, the same as on the Upstash client. */
export type SetJsonOptions = SetOptions;

/** The methods that `Valkey` and `Valkey.Cluster` add to iovalkey's. Both get all of this class. */
export class CommonMethods {
  /**
   * Gives the JSON value at `key`, or null if there is none. Other text is a SyntaxError,
   * and an integer that a number would round is an `UnsafeIntegerError`.
   *
   * @example
   * ```ts
   * import { startValkey } from "@scope/kvkit/fixtures";
   * import assert from "node:assert/strict";
   *
   * await using server = await startValkey();
   * await server.client.setJson("city", { name: "Oslo" });
   * assert.deepEqual(await server.client.getJson("city"), { name: "Oslo" });
   * ```
   */
  async getJson<T = unknown>(this: AnyClient, key: string | Bytes): Promise<T | null> {
    const text = await this.get(key as string);
    try {
      return fromJsonText<T>(text);
    } catch (error) {
      if (!(error instanceof InexactNumberError) || error.integer === undefined) throw error;
      throw new UnsafeIntegerError("getJson", error.integer, error.message);
    }
  }

  /**
   * Stores `value` as JSON, and gives null if `nx` or `xx` prevents it.
   *
   * @throws {TypeError} On a bad option, or a value that JSON would lose, such as a Set or NaN.
   */
  setJson(
    this: AnyClient,
    key: string | Bytes,
    value: unknown,
    options: SetJsonOptions = {},
  ): Promise<"OK" | null> {
    const set = async () =>
      await this.call("set", key as string, toJsonText(value), ...setWords(options)) as "OK";
    return supervisorOf(this).losses.follow(set());
  }

  /**
   * Iterates over the keys, of every master on a cluster. As with SCAN, a key may come twice.
   *
   * @example
   * ```ts
   * import { startValkey } from "@scope/kvkit/fixtures";
   * import assert from "node:assert/strict";
   *
   * await using server = await startValkey();
   * await server.client.mset({ "user:1": "a", "order:1": "b" });
   * assert.deepEqual(await Array.fromAsync(server.client.scanKeys({ match: "user:*" })), ["user:1"]);
   * ```
   */
  scanKeys(this: AnyClient, options: ScanKeysOptions = {}): AsyncGenerator<string, void> {
    return scanKeys(this, storeSender(this), options);
  }

  /**
   * Follows a stream on a connection of its own. No entry is missed or repeated across a reconnect.
   *
   * @example
   * ```ts
   * import { startValkey } from "@scope/kvkit/fixtures";
   * import assert from "node:assert/strict";
   *
   * await using server = await startValkey();
   * const orders = server.client.readStream("orders");
   * await server.client.xadd("orders", "*", "item", "tea");
   * for await (const { fields } of orders) {
   *   assert.deepEqual(fields, { item: "tea" });
   *   break;
   * }
   * ```
   */
  readStream(
    this: AnyClient,
    key: string,
    options: ReadStreamOptions = {},
  ): AsyncGenerator<ValkeyStreamEntry, void> {
    return readStream(this, key, options);
  }

  /**
   * Subscribes to channels on a connection of its own, and again after each reconnect.
   *
   * @example
   * ```ts
   * import { startValkey } from "@scope/kvkit/fixtures";
   * import assert from "node:assert/strict";
   *
   * await using server = await startValkey();
   * await using news = server.client.messages("news");
   * await news.ready;
   * await server.client.publish("news", "hello");
   * assert.deepEqual((await news.next()).value, { channel: "news", message: "hello" });
   * ```
   */
  messages(
    this: AnyClient,
    channels: string | string[],
    options: MessagesOptions = {},
  ): ValkeySubscription {
    return messages(this, [channels].flat(), options);
  }

  /**
   * Runs `@upstash/redis`, and the libraries that are built on it, on this client's server.
   *
   * @example
   * ```ts
   * import { startValkey } from "@scope/kvkit/fixtures";
   * import { Redis } from "@upstash/redis";
   * import assert from "node:assert/strict";
   *
   * await using server = await startValkey();
   * const sdk = new Redis(server.client.requester);
   * await sdk.set("user", { name: "Ada" });
   * assert.deepEqual(await sdk.get("user"), { name: "Ada" });
   * ```
   */
  get requester(): Requester {
    // A new one each time, because the SDK's `use` rewrites the requester that it was given.
    return createRequester(this as unknown as AnyClient);
  }

  /** Lets pending commands finish, unless they are blocked or the server is gone, and closes. */
  async [Symbol.asyncDispose](): Promise<void> {
    await finishPending(this);
    await close(this);
  }

  /** The address and the status, and never the password. */
  toJSON(this: AnyClient): { address: string; status: string } {
    return { address: supervisorOf(this).address, status: this.status };
  }
}

installVerbs(CommonMethods.prototype as AnyClient & CommonMethods, { storeOf: redisStore, verbs });

// The default view would show the options, and with them the password.
Object.defineProperty(CommonMethods.prototype, Symbol.for("nodejs.util.inspect.custom"), {
  value(this: AnyClient & CommonMethods): string {
    return `${this.constructor.name} ${Deno.inspect(this.toJSON())}`;
  },
});
