import { fromJsonText, toJsonText } from "../core/json_text.ts";
import { installVerbs } from "../core/redis/verbs/install_verbs.ts";
import type { Bytes } from "./bytes_commands.ts";
import type { Cluster } from "./cluster.ts";
import { finishAndClose, guardOf } from "./guard.ts";
import { messages, type MessagesOptions, type ValkeySubscription } from "./iterators/messages.ts";
import {
  readStream,
  type ReadStreamOptions,
  type ValkeyStreamEntry,
} from "./iterators/read_stream.ts";
import { redisStore } from "./redis_store.ts";
import { scanKeys, type ScanKeysOptions } from "./iterators/scan_keys.ts";
import { type SetJsonOptions, setWords } from "./set_words.ts";
import type { Valkey } from "./valkey.ts";

/** A client of one server or of a cluster. */
export type ValkeyClient = Valkey | Cluster;

/** The methods that `Valkey` and `Valkey.Cluster` add to iovalkey's. Both get all of this class. */
export class CommonMethods {
  /**
   * Gives the JSON value at `key`, or null if there is none. Other text is a SyntaxError.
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
  async getJson<T = unknown>(this: ValkeyClient, key: string | Bytes): Promise<T | null> {
    return fromJsonText<T>(await this.get(key as string));
  }

  /** Stores `value` as JSON, and gives null if `nx` or `xx` prevents it. No JSON form is a TypeError. */
  async setJson(
    this: ValkeyClient,
    key: string | Bytes,
    value: unknown,
    options: SetJsonOptions = {},
  ): Promise<"OK" | null> {
    return await this.call("set", key as string, toJsonText(value), ...setWords(options)) as "OK";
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
  scanKeys(this: ValkeyClient, options: ScanKeysOptions = {}): AsyncGenerator<string, void> {
    return scanKeys(this, options);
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
    this: ValkeyClient,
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
    this: ValkeyClient,
    channels: string | string[],
    options: MessagesOptions = {},
  ): ValkeySubscription {
    return messages(this, [channels].flat(), options);
  }

  /** Lets pending commands finish, unless they are blocked or the server is gone, and closes. */
  [Symbol.asyncDispose](): Promise<void> {
    return finishAndClose(this);
  }

  /** The address and the status, and never the password. */
  toJSON(this: ValkeyClient): { address: string; status: string } {
    return { address: guardOf(this).address, status: this.status };
  }
}

installVerbs(CommonMethods.prototype as ValkeyClient, redisStore);

// The default view would show the options, and with them the password.
Object.defineProperty(CommonMethods.prototype, Symbol.for("nodejs.util.inspect.custom"), {
  value(this: ValkeyClient): string {
    return `${this.constructor.name} ${Deno.inspect(this.toJSON())}`;
  },
});
