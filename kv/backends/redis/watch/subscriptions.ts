import type { RawCommand, RawReply, RedisStore, Subscriber } from "../../../../redis/store.ts";
import {
  monotonicNow,
  startInterval,
  startTimer,
  stopTimer,
  type Timer,
  unrefTimer,
} from "../../../../core/timers.ts";
import { timing } from "../timing.ts";

const FIRST_RESUBSCRIBE_MS = 100;

export type SendPoll = (store: RedisStore, command: RawCommand) => Promise<RawReply>;

/** Follows one channel. */
export interface ChannelListener {
  /** Gets each message, and nothing when messages may have been missed. */
  hear(message?: string): void;
  /** Runs every `pollMs`, in one tick for all of a client's listeners. */
  poll(send: SendPoll, round: number): void;
}

const byClient = new WeakMap<object, Subscriptions>();

/** What the databases of one client share while any is waited on: a connection and a timer. */
export class Subscriptions {
  static of(store: RedisStore): Subscriptions {
    if (!byClient.has(store.client)) byClient.set(store.client, new Subscriptions(store));
    return byClient.get(store.client)!;
  }

  readonly #store: RedisStore;
  readonly #listeners = new Map<string, Set<ChannelListener>>();
  #subscriber?: Subscriber;
  #closing: Promise<unknown> = Promise.resolve();
  #poller?: Timer;
  #retrier?: Timer;
  #retryMs = FIRST_RESUBSCRIBE_MS;

  private constructor(store: RedisStore) {
    this.#store = store;
  }

  get pollMs(): number {
    return this.#store.isUpstash ? timing.poll.upstash : timing.poll.valkey;
  }

  add(channel: string, listener: ChannelListener): void {
    const others = this.#listeners.get(channel);
    if (others) return void others.add(listener);
    this.#listeners.set(channel, new Set([listener]));
    if (this.#listeners.size > 1) return this.#subscriber?.add(channel);
    let round = 0;
    this.#poller = startInterval(() => {
      round++;
      const send = pollSender();
      for (const listeners of this.#listeners.values()) {
        for (const listener of listeners) listener.poll(send, round);
      }
    }, this.pollMs);
    unrefTimer(this.#poller);
    this.#connect();
  }

  /** Resolves when the connection has closed, if this was its last listener. */
  async delete(channel: string, listener: ChannelListener): Promise<void> {
    const listeners = this.#listeners.get(channel);
    if (!listeners?.delete(listener) || listeners.size > 0) return;
    this.#listeners.delete(channel);
    if (this.#listeners.size > 0) return this.#subscriber?.delete(channel);
    stopTimer(this.#poller);
    stopTimer(this.#retrier);
    this.#retryMs = FIRST_RESUBSCRIBE_MS;
    await this.#disconnect();
  }

  #connect(): void {
    const startedAt = monotonicNow();
    const longestWaitMs = 4 * this.pollMs;
    const onMessage = (channel: string, message?: string) =>
      this.#listeners.get(channel)?.forEach((listener) => listener.hear(message));
    let subscriber: Subscriber | undefined;
    // Polling carries on meanwhile, and reports a fault that lasts.
    const onLost = () => {
      if (subscriber !== this.#subscriber) return;
      this.#disconnect();
      if (monotonicNow() - startedAt > longestWaitMs) this.#retryMs = FIRST_RESUBSCRIBE_MS;
      this.#retrier = startTimer(() => this.#connect(), this.#retryMs);
      unrefTimer(this.#retrier);
      this.#retryMs = Math.min(4 * this.#retryMs, longestWaitMs);
    };
    try {
      subscriber = this.#store.openSubscriber({ onMessage, onSubscribed: onMessage, onLost });
    } catch {
      return onLost();
    }
    this.#subscriber = subscriber;
    for (const channel of this.#listeners.keys()) subscriber.add(channel);
  }

  #disconnect(): Promise<unknown> {
    const [subscriber, earlier] = [this.#subscriber, this.#closing];
    this.#subscriber = undefined;
    const closed = subscriber?.[Symbol.asyncDispose]();
    return this.#closing = earlier.then(() => closed);
  }
}

/** Sends each different command of a tick once, and through one store, so that they share a request. */
function pollSender(): SendPoll {
  const stores = new Map<number | undefined, RedisStore>();
  const replies = new Map<string, Promise<RawReply>>();
  return (store, command) => {
    const { database } = store;
    const id = `${database} ${command}`;
    if (!stores.has(database)) stores.set(database, store);
    if (!replies.has(id)) replies.set(id, stores.get(database)!.send(command));
    return replies.get(id)!;
  };
}
