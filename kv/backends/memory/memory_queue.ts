import { Encoding } from "../../database/codec/stored.ts";
import type { Enqueue, Mutation } from "../../database/backend.ts";
import {
  DEFAULT_BACKOFF,
  type Delivery,
  type MessageCounts,
  type MessageSelector,
  type MessageState,
  type Queue,
  type QueueListener,
  type StoredMessage,
} from "../../database/queue.ts";
import type { Clock } from "./clock.ts";
import { SortedMap } from "./sorted_map.ts";

interface Message extends Omit<StoredMessage, "state"> {
  /** Whether a pending message is waiting or delayed depends on the time. */
  state: "pending" | "running" | "failed";
  /** Its place among the pending messages. */
  key: string;
}

/** The queue of a store in memory. */
export class MemoryQueue implements Queue {
  readonly #clock: Clock;
  readonly #write: (mutations: Mutation[]) => void;
  readonly #messages = new Map<string, Message>();
  readonly #pending = new SortedMap<Message>();
  /** The messages that each listener holds. */
  readonly #listeners = new Set<Set<Message>>();
  #scheduled = 0;

  constructor(clock: Clock, write: (mutations: Mutation[]) => void) {
    this.#clock = clock;
    this.#write = write;
  }

  /** When a listener will next be given a message. */
  get nextDeliveryAt(): number {
    return this.#listeners.size > 0 ? this.#pending.first?.dueAt ?? Infinity : Infinity;
  }

  /** Whether a handler is running, or is about to. */
  get isBusy(): boolean {
    return this.nextDeliveryAt <= this.#clock.now ||
      this.#listeners.values().some((held) => held.size > 0);
  }

  add({ payload, delay, keysIfUndelivered, backoffSchedule = DEFAULT_BACKOFF }: Enqueue): void {
    const message: Message = {
      id: crypto.randomUUID(),
      key: "",
      state: "pending",
      payload: new Uint8Array(payload),
      dueAt: 0,
      failures: 0,
      backoffSchedule: [...backoffSchedule],
      keysIfUndelivered,
    };
    this.#messages.set(message.id, message);
    this.#schedule(message, delay);
  }

  listen(): QueueListener {
    const held = new Set<Message>();
    this.#listeners.add(held);
    return {
      dequeue: async (most, stop, waits) => {
        while (!stop.aborted) {
          const deliveries = this.#take(most, held);
          if (deliveries.length > 0 || !waits) return deliveries;
          await this.#clock.wait(stop, this.nextDeliveryAt);
        }
        return [];
      },
      [Symbol.asyncDispose]: () => {
        this.#listeners.delete(held);
        for (const message of held) if (this.#messages.has(message.id)) this.#schedule(message, 0);
        held.clear();
        return Promise.resolve(this.#clock.wakeAll());
      },
    };
  }

  count(): Promise<MessageCounts> {
    const counts = { waiting: 0, delayed: 0, running: 0, failed: 0 };
    for (const message of this.#messages.values()) counts[this.#stateOf(message)]++;
    return Promise.resolve(counts);
  }

  async *list(state?: MessageState): AsyncIterable<StoredMessage[]> {
    const { lead } = this.#clock;
    const page = this.#select(state).sort((a, b) => a.key < b.key ? -1 : 1).map((message) => (
      { ...message, state: this.#stateOf(message), dueAt: message.dueAt - lead }
    ));
    if (page.length > 0) yield page;
  }

  retry(selector: MessageSelector): Promise<number> {
    const messages = this.#select(selector)
      .filter((message) => ["delayed", "failed"].includes(this.#stateOf(message)));
    for (const message of messages) {
      if (message.state === "failed") message.failures = 0;
      this.#schedule(message, 0);
    }
    this.#clock.wakeAll();
    return Promise.resolve(messages.length);
  }

  delete(selector: MessageSelector): Promise<number> {
    const messages = this.#select(selector);
    for (const { id, key } of messages) {
      this.#messages.delete(id);
      this.#pending.delete(key);
    }
    this.#clock.wakeAll();
    return Promise.resolve(messages.length);
  }

  #select(selector?: MessageSelector): Message[] {
    if (typeof selector === "object") {
      return [...new Set(selector)].flatMap((id) => this.#messages.get(id) ?? []);
    }
    return [...this.#messages.values()]
      .filter((message) => !selector || this.#stateOf(message) === selector);
  }

  #stateOf({ state, dueAt }: Message): MessageState {
    if (state !== "pending") return state;
    return dueAt <= this.#clock.now ? "waiting" : "delayed";
  }

  #schedule(message: Message, delay: number): void {
    this.#pending.delete(message.key);
    message.state = "pending";
    message.dueAt = this.#clock.now + Math.ceil(delay);
    message.key = [message.dueAt, ++this.#scheduled].map((n) => `${n}`.padStart(16, "0")).join();
    this.#pending.set(message);
  }

  #take(most: number, held: Set<Message>): Delivery[] {
    const deliveries: Delivery[] = [];
    while (deliveries.length < most && this.nextDeliveryAt <= this.#clock.now) {
      const message = this.#pending.first!;
      this.#pending.delete(message.key);
      message.state = "running";
      held.add(message);
      deliveries.push({
        payload: message.payload,
        finish: (error) => {
          if (held.delete(message) && this.#messages.has(message.id)) this.#finish(message, error);
          return Promise.resolve(this.#clock.wakeAll());
        },
      });
    }
    return deliveries;
  }

  #finish(message: Message, error: string | undefined): void {
    if (error === undefined) return void this.#messages.delete(message.id);
    message.error = error;
    const delay = message.backoffSchedule[message.failures++];
    if (delay !== undefined) return this.#schedule(message, delay);
    message.state = "failed";
    message.dueAt = this.#clock.now;
    const value = { encoding: Encoding.v8, data: message.payload };
    this.#write(message.keysIfUndelivered.map((key) => ({ type: "set", key, value })));
  }
}
