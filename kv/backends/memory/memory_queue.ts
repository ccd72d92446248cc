import type { Enqueue } from "../../database/backend.ts";
import {
  type Content,
  DEFAULT_BACKOFF,
  type Delivery,
  FAILED_KEPT,
  type MessageCounts,
  type MessageSelector,
  type MessageState,
  type Queue,
  type QueueListener,
  type Receive,
  type StoredMessage,
} from "../../database/queue.ts";
import type { Clock } from "./clock.ts";
import { SortedMap } from "./sorted_map.ts";

interface Message extends Omit<StoredMessage, "state"> {
  /** Whether a pending message is waiting or delayed depends on the time. */
  state: "pending" | "running" | "failed";
  /** Its place in the order of time. */
  key: string;
}

/** Writes a failed message to its `keysIfUndelivered`. It never rejects. */
export type WriteUndelivered = (message: Omit<StoredMessage, "state">) => void | Promise<void>;

/** A listener wakes this often at least, so that its timer keeps the process alive. */
const LONGEST_WAIT_MS = 3_600_000;

/** The queue of a store in memory. */
export class MemoryQueue implements Queue {
  readonly #clock: Clock;
  readonly #writeUndelivered: WriteUndelivered;
  readonly #messages = new Map<string, Message>();
  readonly #pending = new SortedMap<Message>();
  readonly #failed = new SortedMap<Message>();
  #failedCount = 0;
  readonly #received = new Set<string>();
  /** The messages that each listener holds. */
  readonly #listeners = new Set<Set<Message>>();
  #scheduled = 0;

  constructor(clock: Clock, writeUndelivered: WriteUndelivered) {
    this.#clock = clock;
    this.#writeUndelivered = writeUndelivered;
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

  add(enqueue: Enqueue & Content): void {
    const { payload, clone, keysIfUndelivered, backoffSchedule = DEFAULT_BACKOFF } = enqueue;
    const message: Message = {
      id: crypto.randomUUID(),
      key: "",
      state: "pending",
      payload: new Uint8Array(payload),
      clone,
      dueAt: 0,
      failures: 0,
      backoffSchedule: [...backoffSchedule],
      keysIfUndelivered,
    };
    this.#messages.set(message.id, message);
    this.#schedule(message, enqueue.delay);
  }

  listen(): QueueListener {
    const held = new Set<Message>();
    this.#listeners.add(held);
    return {
      dequeue: async (most, stop, waits) => {
        while (!stop.aborted) {
          const deliveries = this.#take(most, held);
          if (deliveries.length > 0 || !waits) return deliveries;
          const wakeAt = Math.min(this.nextDeliveryAt, this.#clock.now + LONGEST_WAIT_MS);
          await this.#clock.wait(stop, wakeAt);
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
    for (const message of this.#select()) counts[this.#stateOf(message)]++;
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
    for (const message of messages) this.#remove(message);
    this.#clock.wakeAll();
    return Promise.resolve(messages.length);
  }

  receiver({ replaces }: { replaces: boolean }): Receive {
    return async ({ present, gone }) => {
      const replaced = this.#select(replaces ? present.map(({ id }) => id) : [])
        .filter(({ state }) => state !== "running");
      for (const message of [...replaced, ...this.#select(gone)]) this.#remove(message);
      for (const id of [...gone, ...replaced.map(({ id }) => id)]) this.#received.delete(id);
      const fresh = present.filter(({ id }) => !this.#received.has(id) && !this.#messages.has(id));
      for (const { id } of present) this.#received.add(id);
      for (const { isUnwritten, ...stored } of fresh) {
        const message: Message = {
          ...stored,
          payload: new Uint8Array(stored.payload),
          state: "running",
          key: "",
        };
        this.#messages.set(message.id, message);
        const state = stored.state === "failed" ? "failed" : "pending";
        this.#place(message, state, stored.dueAt + this.#clock.lead);
        if (isUnwritten) await this.#writeUndelivered(message);
      }
      this.#clock.wakeAll();
      return fresh.length - replaced.length;
    };
  }

  received(): Promise<string[]> {
    return Promise.resolve([...this.#received]);
  }

  missing(ids: string[]): Promise<string[]> {
    return Promise.resolve(ids.filter((id) => !this.#messages.has(id)));
  }

  #select(selector?: MessageSelector): Message[] {
    this.#trim();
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
    this.#place(message, "pending", this.#clock.now + delay);
  }

  #place(message: Message, state: "pending" | "failed", dueAt: number): void {
    this.#unplace(message);
    message.state = state;
    message.dueAt = Math.ceil(dueAt);
    message.key = [message.dueAt, ++this.#scheduled].map((n) => `${n}`.padStart(16, "0")).join();
    if (state === "pending") return this.#pending.set(message);
    this.#failed.set(message);
    this.#failedCount++;
    this.#trim();
  }

  #unplace({ state, key }: Message): void {
    if (state === "failed") this.#failedCount--;
    (state === "failed" ? this.#failed : this.#pending).delete(key);
  }

  #remove(message: Message): void {
    this.#messages.delete(message.id);
    this.#unplace(message);
  }

  /** Removes the failed messages that are too old or too many. */
  #trim(): void {
    const oldest = this.#clock.now - FAILED_KEPT.ms;
    for (let first; (first = this.#failed.first); this.#remove(first)) {
      if (this.#failedCount <= FAILED_KEPT.count && first.dueAt >= oldest) return;
    }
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
        clone: message.clone,
        finish: async (error) => {
          const isHeld = held.delete(message) && this.#messages.has(message.id);
          const written = isHeld && this.#finish(message, error);
          this.#clock.wakeAll();
          await written;
        },
      });
    }
    return deliveries;
  }

  #finish(message: Message, error: string | undefined): void | Promise<void> {
    if (error === undefined) return this.#remove(message);
    message.error = error;
    const delay = message.backoffSchedule[message.failures++];
    if (delay !== undefined) return this.#schedule(message, delay);
    this.#place(message, "failed", this.#clock.now);
    return this.#writeUndelivered(message);
  }
}
