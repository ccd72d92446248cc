import { kindOf } from "../failure.ts";
import type { RawArgument, RawReply, RedisStore } from "./store.ts";

type Send = RedisStore["send"];

/** A Lua script that touches only the keys it is given. It outlives a flushed script cache. */
export class Script {
  readonly #forValkey: Variant;
  readonly #forUpstash: Variant;
  readonly #withoutFlags?: Variant;

  /**
   * With "no-writes" it is sent as EVAL_RO, which is safe to repeat and which a replica may serve.
   * With "primary-only" a replica refuses it, and a server that is out of memory does not.
   */
  constructor(body: string, flags: ("no-writes" | "allow-oom" | "primary-only")[] = []) {
    const suffix = flags.includes("no-writes") ? "_RO" : "";
    // To Valkey, a script with flags and without "no-writes" is a write.
    const header = flags.length > 0 ? `#!lua flags=${flags}\n` : "";
    this.#forValkey = new Variant(header.replace("primary-only", "allow-oom") + body, suffix);
    if (flags.includes("primary-only")) this.#withoutFlags = new Variant(body, suffix);
    // Without this flag, Upstash locks the whole database while a script runs.
    const upstashFlags = suffix ? "no-writes,allow-key-locking" : "allow-key-locking";
    this.#forUpstash = new Variant(`#!lua flags=${upstashFlags}\n${body}`, suffix);
  }

  /** Sends the script in this tick. `send` stands in for the store's own, for each try. */
  run(
    store: RedisStore,
    keys: RawArgument[],
    args: RawArgument[],
    send: Send = store.send,
  ): Promise<RawReply> {
    const words = [String(keys.length), ...keys, ...args];
    if (store.isUpstash) return this.#forUpstash.run(store, words, send);
    return this.#forValkey.run(store, words, send).catch((error) => {
      // Only a primary says this, and it can still be read.
      if (!this.#withoutFlags || kindOf(error) !== "writes-stopped") throw error;
      return this.#withoutFlags.run(store, words, send);
    });
  }
}

class Variant {
  readonly #source: string;
  readonly #suffix: string;
  /** Until it has sent the source, a store's server is unlikely to have it. */
  readonly #senders = new WeakSet<RedisStore>();
  #hash?: string;
  #hashing?: Promise<void>;

  constructor(source: string, suffix: string) {
    this.#source = source;
    this.#suffix = suffix;
  }

  run(store: RedisStore, words: RawArgument[], send: Send): Promise<RawReply> {
    const bySource = () => send([`EVAL${this.#suffix}`, this.#source, ...words]);
    // The hash comes in a later tick, and waiting for it would put this call behind later ones.
    if (!this.#hash || !this.#senders.has(store)) {
      this.#senders.add(store);
      return bySource().finally(() => this.#hashing ??= this.#computeHash());
    }
    return send([`EVALSHA${this.#suffix}`, this.#hash, ...words]).catch((error) => {
      if (kindOf(error) !== "script-missing") throw error;
      return bySource();
    });
  }

  async #computeHash(): Promise<void> {
    const digest = await crypto.subtle.digest("SHA-1", new TextEncoder().encode(this.#source));
    this.#hash = Array.from(new Uint8Array(digest), (byte) => byte.toString(16).padStart(2, "0"))
      .join("");
  }
}
