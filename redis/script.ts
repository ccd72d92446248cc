import { type FailureKind, kindOf } from "../core/failure.ts";
import { text } from "./bytes.ts";
import type { RawArgument, RawReply, RedisStore } from "./store.ts";

type Send = RedisStore["send"];

const DENIED: FailureKind[] = ["unsupported", "refused"];
const TAKES_NO_WRITES: FailureKind[] = ["writes-stopped", "full"];

/** The stores whose user may run read-only scripts alone. */
const readOnlyStores = new WeakSet<RedisStore>();

/** A Lua script that touches only the keys it is given. It outlives a flushed script cache. */
export class Script {
  readonly #forValkey: Variant;
  readonly #forUpstash: Variant;
  readonly #withoutFlags?: Variant;
  readonly #onAnyNode?: Script;

  /**
   * With "no-writes" it is sent as EVAL_RO, which is safe to repeat and which a replica may serve.
   * With "primary-only" a replica refuses it, and a server that is out of memory does not. With
   * both it is a read of the primary, which also works where nothing may be written.
   */
  constructor(body: string, flags: ("no-writes" | "allow-oom" | "primary-only")[] = []) {
    const [onlyReads, primaryOnly] = [flags.includes("no-writes"), flags.includes("primary-only")];
    const suffix = onlyReads && !primaryOnly ? "_RO" : "";
    // To Valkey, a script with flags and without "no-writes" is a write, which a replica refuses.
    const header = flags.length > 0 ? `#!lua flags=${primaryOnly ? "allow-oom" : flags}\n` : "";
    this.#forValkey = new Variant(header + body, suffix);
    if (primaryOnly && onlyReads) this.#onAnyNode = new Script(body, ["no-writes"]);
    else if (primaryOnly) this.#withoutFlags = new Variant(body, suffix);
    // Upstash locks the whole database without "allow-key-locking", and shares locks for "no-writes".
    const upstashFlags = onlyReads ? "no-writes,allow-key-locking" : "allow-key-locking";
    this.#forUpstash = new Variant(`#!lua flags=${upstashFlags}\n${body}`, suffix);
  }

  /** The form of a read that a replica may serve. */
  get onAnyNode(): Script {
    return this.#onAnyNode ?? this;
  }

  /** Sends the script in this tick. `send` stands in for the store's own, for each try. */
  run(
    store: RedisStore,
    keys: RawArgument[],
    args: RawArgument[],
    send: Send = store.send,
  ): Promise<RawReply> {
    const readOnly = this.#onAnyNode;
    if (readOnly && readOnlyStores.has(store)) {
      return unlessReplica(store, readOnly.run(store, keys, args, send));
    }
    const words = [String(keys.length), ...keys, ...args];
    const variant = store.isUpstash ? this.#forUpstash : this.#forValkey;
    return variant.run(store, words, send).catch(async (error) => {
      const kind = kindOf(error);
      if (readOnly && (DENIED.includes(kind) || TAKES_NO_WRITES.includes(kind))) {
        const reply = await unlessReplica(store, readOnly.run(store, keys, args, send))
          .catch((second) => Promise.reject(kindOf(second) === "unsupported" ? error : second));
        if (DENIED.includes(kind)) readOnlyStores.add(store);
        return reply;
      }
      // Only a primary says this, and it still runs a script that turns out to write nothing.
      if (!this.#withoutFlags || store.isUpstash || kind !== "writes-stopped") throw error;
      return this.#withoutFlags.run(store, words, send);
    });
  }
}

/**
 * The reply to a read that was just sent, unless a replica gave it. A cluster's replica redirects
 * the read by itself, and Upstash does not tell.
 */
async function unlessReplica(store: RedisStore, read: Promise<RawReply>): Promise<RawReply> {
  if (store.isCluster || store.isUpstash) return await read;
  // Every user may run HELLO, and a client never sends it again on another connection.
  const [reply, hello] = await Promise.all([read, store.send(["HELLO"])]);
  const facts = (hello as RawReply[]).map(text);
  if (facts[facts.indexOf("role") + 1] === "master") return reply;
  throw new Error("READONLY The server is a replica, and this read needs the primary");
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
    this.#hash = await hashOfScript(this.#source);
  }
}

/** What EVALSHA knows a script by. */
export async function hashOfScript(source: string): Promise<string> {
  const digest = await crypto.subtle.digest("SHA-1", new TextEncoder().encode(source));
  return Array.from(new Uint8Array(digest), (byte) => byte.toString(16).padStart(2, "0")).join("");
}
