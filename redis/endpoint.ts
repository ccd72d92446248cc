import { Operation } from "../core/bulk/operation.ts";
import type { BulkOptions } from "../core/bulk/types.ts";
import { isAboutKeys, kindOf, refusal } from "../core/failure.ts";
import { retry } from "../core/retry.ts";
import { text, textIfExact, toBytes } from "./bytes.ts";
import { slotOf } from "./slot.ts";
import type { RawArgument, RawCommand, RawReply, RedisStore } from "./store.ts";

/** Clocks this close count as agreeing, so that a time of expiry arrives to the millisecond. */
export const CLOCK_TOLERANCE_MS = 1000;

export type RedisOperation = Operation<string>;

/** A command or script that a server may lack, or deny to this user. */
export type Feature = string | object;

/** One store in one bulk call, with what the call has learnt about it. */
export class Endpoint {
  readonly store: RedisStore;
  readonly operation: RedisOperation;
  readonly unsupported: Set<Feature> = new Set();
  /** Whether the keys of one command must share a slot: on a cluster, or once a proxy has said so. */
  isSharded: boolean;
  /** Milliseconds by which the server's clock is ahead of ours. */
  clockAhead = 0;

  constructor(store: RedisStore, operation: RedisOperation) {
    this.store = store;
    this.operation = operation;
    this.isSharded = store.isCluster;
  }

  /** Runs `work` as a whole bulk call on one store. */
  static run<Result>(
    store: RedisStore,
    options: BulkOptions,
    work: (end: Endpoint) => Promise<Result>,
  ): Promise<Result> {
    return new Operation<string>(options).run((operation) => work(new Endpoint(store, operation)));
  }

  /** An endpoint that knows what kind of server it has. */
  static async identified(store: RedisStore, operation: RedisOperation): Promise<Endpoint> {
    if (store.identify) await operation.request(store.identify);
    return new Endpoint(store, operation);
  }

  /** An endpoint that has also compared clocks. */
  static async open(store: RedisStore, operation: RedisOperation): Promise<Endpoint> {
    const endpoint = await Endpoint.identified(store, operation);
    const asked = Date.now();
    const time = await endpoint.askIfSupported("TIME") as RawReply[] | undefined;
    if (!time) return endpoint;
    const margin = (Date.now() - asked) / 2;
    const ahead = Number(text(time[0])) * 1000 + Number(text(time[1])) / 1000 - asked - margin;
    if (Math.abs(ahead) > margin + CLOCK_TOLERANCE_MS) endpoint.clockAhead = Math.round(ahead);
    return endpoint;
  }

  /** The server's name for a key, which is `name` after the client's prefix. */
  keyOf(name: RawArgument): RawArgument {
    const { keyPrefix } = this.store;
    if (typeof name === "string") return keyPrefix + name;
    return textIfExact(new Uint8Array([...toBytes(keyPrefix), ...name]));
  }

  /** Sends a command in this tick. */
  ask(...command: RawCommand): Promise<RawReply> {
    return this.retryWhileMoving(() => this.operation.request(() => this.#send(command)));
  }

  /** Like `ask`, but gives undefined if the server lacks or denies the command. */
  async askIfSupported(...command: RawCommand): Promise<RawReply | undefined> {
    if (this.unsupported.has(command[0])) return undefined;
    try {
      return await this.ask(...command);
    } catch (error) {
      if (kindOf(error) !== "unsupported") throw error;
      this.unsupported.add(command[0]);
    }
  }

  /** Sends a command that sets or deletes one key, which counts as unknown if no answer comes. */
  write(...command: RawCommand): Promise<RawReply> {
    return this.retryWhileMoving(() => this.apply(1, () => this.#send(command)));
  }

  /** Sends a command or script that writes `entries` keys. If no reply comes, they count as unknown. */
  async apply(entries: number, send: () => Promise<RawReply>): Promise<RawReply> {
    const { operation } = this;
    operation.stopped.throwIfAborted();
    let answered = false;
    try {
      return await operation.request(() =>
        send().catch((error) => {
          answered = kindOf(error) !== "outcome-unknown";
          throw error;
        })
      );
    } catch (error) {
      if (!answered) operation.unknown += entries;
      throw error;
    }
  }

  /** Tries `send` again while its keys are between two nodes, for as long as the timeout. */
  retryWhileMoving<Reply>(send: () => Promise<Reply>): Promise<Reply> {
    const { timeout, stopped } = this.operation;
    return retry(() => send(), {
      when: (error) => kindOf(error) === "moving",
      forMs: timeout * 1000,
      signal: stopped,
      giveUp: (cause) =>
        stopped.aborted
          ? stopped.reason
          : new Error("The cluster has not settled: a slot is still moving", { cause }),
    });
  }

  /** Sends a request for many keys. Undefined means that nothing ran, and each needs its own. */
  async tryBatch(feature: Feature, send: () => Promise<RawReply>): Promise<RawReply | undefined> {
    if (this.unsupported.has(feature)) return undefined;
    try {
      return await send();
    } catch (error) {
      const kind = kindOf(error);
      if (kind === "unsupported") this.unsupported.add(feature);
      else if (kind === "cross-slot") this.isSharded = true;
      else if (kind !== "moving" && !isAboutKeys(error)) throw error;
    }
  }

  /** Cuts `items` into the groups that one command may name. */
  bySlot<Item>(items: Item[], nameOf: (item: Item) => RawArgument): Item[][] {
    if (!this.isSharded) return items.length > 0 ? [items] : [];
    return [...Map.groupBy(items, (item) => slotOf(this.keyOf(nameOf(item)))).values()];
  }

  /** Whether a script can be given this name. Upstash's REST API takes only text there. */
  canScript(name: RawArgument): boolean {
    return typeof name === "string" || !this.store.isRest;
  }

  /** Notes a failure that concerns one key, and stops the call for any other. */
  fail(name: RawArgument, reason: unknown): void {
    if (isAboutKeys(reason)) this.operation.fail(text(name), reason);
    else this.operation.stop(reason);
  }

  #send(command: RawCommand): Promise<RawReply> {
    if (this.store.route(command) !== "none") return this.store.send(command);
    return Promise.reject(
      refusal(`Upstash has no way to take bytes that are not UTF-8 where ${command[0]} needs them`),
    );
  }
}
