import { type Delivery, MOST_CRASHES } from "../../../database/queue.ts";
import type { Database } from "../database.ts";
import { FAILED, formatStatus, type MessageRecord, parseStatus, UNWRITTEN } from "./message.ts";
import type { MessageRef, MessageStore } from "./message_store.ts";
import { timing } from "../timing.ts";
import { monotonicNow, startInterval, stopTimer } from "../../../../core/timers.ts";

const UNWRITTEN_KEYS = "A failed message is kept, and its keysIfUndelivered will be written later";
const REPORT_AGAIN_MS = 60_000;
const LEASES_BETWEEN_TIDYING = 4;

/** A message that a listener has taken. */
export interface Held extends MessageRef {
  record: MessageRecord;
  /** Set once its handler has ended. */
  outcome?: { error?: string };
  isSettling?: boolean;
  /** Set once it has been returned to the queue. */
  isReleased?: boolean;
}

/** The messages of one listener: renews their leases while their handlers run, and settles them. */
export class Leases {
  /** Told whenever a message is no longer held. */
  onSettled: (id: string) => void = () => {};
  readonly #database: Database;
  readonly #messages: MessageStore;
  readonly #held = new Map<string, Held>();
  /**
   * Messages whose outcome the server has not accepted yet. They are tried again at each renewal.
   */
  readonly #unsettled = new Set<Held>();
  readonly #renewer = startInterval(() => this.#renew(), timing.lease / 3);
  /** When each kind of fault was last reported. */
  readonly #reportedAt = new Map<string, number>();
  #hasUnwritten = false;
  #tidiedAt = -Infinity;
  #tidying?: Promise<unknown>;

  constructor(database: Database, messages: MessageStore) {
    this.#database = database;
    this.#messages = messages;
  }

  get size(): number {
    return this.#held.size;
  }

  get unsettled(): number {
    return this.#unsettled.size;
  }

  has(id: string): boolean {
    return this.#held.has(id);
  }

  /** False if it is already here: a lease can end in an outage, and be claimed by its own holder. */
  add(message: Held): boolean {
    const held = this.#held.get(message.id);
    // One whose failure is being stored has come back for its next try.
    const isRetry = held?.isSettling && held.outcome?.error !== undefined;
    if (held && !isRetry) held.status = message.status;
    else this.#held.set(message.id, message);
    return this.#held.get(message.id) === message;
  }

  deliver(held: Held): Delivery {
    return {
      payload: held.record.payload,
      finish: async (error) => {
        // An error after the message was released, as when the store closed, is not counted as a
        // failure.
        if (held.isReleased && error !== undefined) return;
        held.outcome = { error };
        await this.#settle(held);
      },
    };
  }

  /** Makes messages due in `delay` milliseconds, with neither a failure nor a crash counted. */
  async release(messages: Held[], delay: number): Promise<void> {
    if (messages.length === 0) return;
    await Promise.all(messages.map((held) => {
      held.isReleased = true;
      this.#held.delete(held.id);
      const status = formatStatus({ ...parseStatus(held.status), claim: "" });
      return this.#messages.update(held, status, delay);
    })).then(
      () => delay === 0 && this.#messages.wakeListeners(),
      (cause) => this.report("Unfinished messages return only when their leases end", cause),
    );
  }

  /** Releases what is unfinished, and tries once more to settle the rest. */
  async end(delay: number): Promise<void> {
    stopTimer(this.#renewer);
    await Promise.all([
      this.release([...this.#held.values()].filter(({ outcome }) => !outcome), delay),
      ...[...this.#unsettled].map((held) => this.#settle(held)),
      this.#tidying,
    ]);
  }

  /** Now and then, finishes what other workers left undone among the failed messages. */
  tidyIfDue(): void {
    if (monotonicNow() - this.#tidiedAt > LEASES_BETWEEN_TIDYING * timing.lease) this.#tidy();
  }

  #tidy(): void {
    if (this.#tidying || this.#database.closed.aborted) return;
    this.#tidiedAt = monotonicNow();
    this.#hasUnwritten = false;
    // Messages that have just failed are left to the worker that has them.
    this.#tidying = this.#messages.tidy(timing.lease / 3).catch((cause) => {
      this.report(UNWRITTEN_KEYS, cause);
      return false;
    }).then((isDone) => {
      this.#hasUnwritten ||= !isDone;
      this.#tidying = undefined;
    });
  }

  #renew(): void {
    for (const held of this.#held.values()) {
      if (held.outcome || !parseStatus(held.status).claim) continue;
      this.#messages.update(held, held.status, timing.lease).catch((cause) =>
        this.report("The lease of a running message could not be renewed", cause)
      );
    }
    for (const held of this.#unsettled) if (!held.isSettling) this.#settle(held);
    if (this.#hasUnwritten) this.#tidy();
  }

  async #settle(held: Held): Promise<void> {
    const { error } = held.outcome!;
    held.isSettling = true;
    try {
      await (error === undefined ? this.#messages.remove(held.id) : this.#fail(held, error));
      this.#unsettled.delete(held);
      if (this.#held.get(held.id) === held) this.#held.delete(held.id);
      this.onSettled(held.id);
    } catch (cause) {
      this.#unsettled.add(held);
      this.report("The outcome of a message could not be stored, and will be sent again", cause);
    } finally {
      held.isSettling = false;
    }
  }

  async #fail(held: Held, error: string): Promise<void> {
    const { id, record } = held;
    const { failures, crashes } = parseStatus(held.status);
    const status = formatStatus({ failures: failures + 1, error });
    const delay = crashes < MOST_CRASHES ? record.backoffSchedule[failures] : undefined;
    if (delay !== undefined) {
      await this.#messages.update(held, status, delay);
      await this.#messages.wakeListeners();
      return;
    }
    // Mark it as failed first: a full server accepts that, but refuses to write the keys.
    const hasKeys = record.keysIfUndelivered.length > 0;
    if (!await this.#messages.update(held, status, hasKeys ? UNWRITTEN : FAILED)) return;
    try {
      await this.#messages.trim();
      if (hasKeys) await this.#messages.writeUndelivered({ id, status }, record);
    } catch (cause) {
      this.#hasUnwritten = true;
      this.report(UNWRITTEN_KEYS, cause);
    }
  }

  /** Tells `onError` of a fault, but not again for every message that meets it. */
  report(what: string, cause: unknown): void {
    if (monotonicNow() - (this.#reportedAt.get(what) ?? -Infinity) < REPORT_AGAIN_MS) return;
    this.#reportedAt.set(what, monotonicNow());
    this.#database.settings.onError(new Error(`${what}: ${(cause as Error).message}`, { cause }));
  }
}
