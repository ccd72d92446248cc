import { startInterval, stopTimer } from "../../../core/timers.ts";
import type { StoredMessage } from "../../database/queue.ts";
import {
  deleteNotes,
  IN_IDS,
  insertMessage,
  isWritable,
  readMessages,
  requeue,
  trimFailed,
} from "./message_rows.ts";
import { nextTurn } from "./waiting.ts";
import type { QueueTables } from "./queue_tables.ts";

/** How long a message stays with a worker that does not renew its claim. As on a server. */
export const LEASE_MS = 15_000;

export interface Outcome {
  /** Missing for a success. */
  error?: string;
  /** The message fails for good, whatever tries it has left. */
  isFinal?: boolean;
}

export interface LeaseEvents {
  closed: AbortSignal;
  onError(error: unknown): void;
  /** Outcomes were stored, so a message may be due again, and entries may have been written. */
  onSettled(hasFailures: boolean): void;
}

/** The messages that one listener holds. It renews their leases, and stores their outcomes. */
export class FileLeases {
  /** The ids of the messages, from their claim until their outcome is stored. */
  readonly held = new Set<string>();
  readonly #tables: QueueTables;
  readonly #events: LeaseEvents;
  /** The outcomes that the next transaction stores. */
  readonly #outcomes = new Map<string, Outcome>();
  readonly #renewer = startInterval(() => this.#renew(), LEASE_MS / 3);
  #storing?: Promise<void>;
  #hasEnded = false;

  constructor(tables: QueueTables, events: LeaseEvents) {
    this.#tables = tables;
    this.#events = events;
    events.closed.addEventListener("abort", this.#endNow);
  }

  /** Whether any handler has yet to end. */
  get isBusy(): boolean {
    return this.held.size > this.#outcomes.size;
  }

  /** Resolves once the outcome is stored. If that fails, the next transaction tries again. */
  async finish(id: string, outcome: Outcome): Promise<void> {
    if (this.#hasEnded) return;
    this.#outcomes.set(id, outcome);
    await (this.#storing ??= this.#storeSoon().catch(this.#events.onError));
  }

  /** One transaction, which first stores the outcomes that wait. Nothing, once the leases have ended. */
  async write<Result>(work: () => Result): Promise<Result | undefined> {
    let [settled, failed]: [string[], StoredMessage[]] = [[], []];
    try {
      const result = await this.#tables.write(() => {
        [settled, failed] = [[...this.#outcomes.keys()], this.#storeOutcomes()];
        return work();
      }, this.#mustSync);
      for (const id of settled) {
        this.#outcomes.delete(id);
        this.held.delete(id);
      }
      if (failed.some((one) => one.isUnwritten && !one.keysIfUndelivered.every(isWritable))) {
        this.#events.onError(new TypeError("A key in keysIfUndelivered is empty or too large"));
      }
      if (settled.length > 0) this.#events.onSettled(failed.length > 0);
      return result;
    } catch (error) {
      if (!this.#hasEnded) throw error;
    }
  }

  /** Returns the unfinished messages to the queue. */
  async end(): Promise<void> {
    try {
      if (this.held.size > 0) await this.write(() => this.#release());
    } finally {
      this.#stop();
    }
  }

  /** The same for a store that is closing, and cannot wait. What is left returns at its deadline. */
  readonly #endNow = (): void => {
    try {
      if (this.held.size > 0) {
        this.#tables.writeOnce(() => (this.#storeOutcomes(), this.#release()));
      }
    } catch (error) {
      this.#events.onError(error);
    }
    this.#stop();
  };

  #stop(): void {
    this.#events.closed.removeEventListener("abort", this.#endNow);
    this.#hasEnded = true;
    this.held.clear();
    stopTimer(this.#renewer);
  }

  /**
   * Waiting for the disk blocks the app, and a lost write only delivers a message again. But a
   * failure may write entries, and a power cut must not undo those once they have been read.
   */
  readonly #mustSync = (): boolean => {
    const failed = [...this.#outcomes].flatMap(([id, { error }]) => error === undefined ? [] : id);
    const withKeys = `SELECT count(*) FROM queue_running
      WHERE length(keys_if_undelivered) > length('[]') AND ${IN_IDS}`;
    return failed.length > 0 && this.#tables.value(withKeys, JSON.stringify(failed)) > 0;
  };

  async #storeSoon(): Promise<void> {
    try {
      // A claim that follows at once stores them too.
      await nextTurn();
      await nextTurn();
      while (this.#outcomes.size > 0 && !this.#hasEnded) await this.write(() => {});
    } finally {
      this.#storing = undefined;
    }
  }

  /** Gives the messages whose handler failed, as they are now stored. */
  #storeOutcomes(): StoredMessage[] {
    if (this.#outcomes.size === 0) return [];
    const tables = this.#tables;
    const ids = [...this.#outcomes.keys()];
    const succeeded = ids.filter((id) => this.#outcomes.get(id)!.error === undefined);
    // A message that was deleted while it ran is not found here, and so is not tried again.
    const failed = succeeded.length === ids.length
      ? []
      : readMessages(tables, "running", IN_IDS, JSON.stringify(ids))
        .flatMap((message) => afterFailure(message, this.#outcomes.get(message.id)!) ?? []);
    if (tables.run(`DELETE FROM queue_running WHERE ${IN_IDS}`, JSON.stringify(ids)) < ids.length) {
      // A handler that blocked this thread for a whole lease has lost its message to the queue.
      for (const table of ["queue", "kvkit_failed"]) {
        tables.run(`DELETE FROM ${table} WHERE ${IN_IDS}`, JSON.stringify(succeeded));
      }
    }
    deleteNotes(tables, [...succeeded, ...failed.map(({ id }) => id)]);
    for (const message of failed) insertMessage(tables, message);
    if (failed.some(({ state }) => state === "failed")) trimFailed(tables, { byCount: true });
    return failed;
  }

  /** Takes back the claims too, since no worker has died. */
  #release(): void {
    const ids = [...this.held].filter((id) => !this.#outcomes.has(id));
    requeue(this.#tables, ids);
    const query = `UPDATE kvkit_failures SET claims = max(claims - 1, 0) WHERE ${IN_IDS}`;
    this.#tables.run(query, JSON.stringify(ids));
  }

  #renew(): void {
    if (this.held.size === 0) return;
    const query = `UPDATE queue_running SET deadline = ? WHERE ${IN_IDS}`;
    this.write(() => this.#tables.run(query, Date.now() + LEASE_MS, JSON.stringify([...this.held])))
      .catch(this.#events.onError);
  }
}

/** The message as delayed for its next try, or as failed if it has none. Nothing for a success. */
function afterFailure(
  message: StoredMessage,
  { error, isFinal }: Outcome,
): StoredMessage | undefined {
  if (error === undefined) return;
  const wait = isFinal ? undefined : message.backoffSchedule[message.failures];
  const failed = {
    ...message,
    error,
    failures: message.failures + 1,
    dueAt: Date.now() + (wait ?? 0),
  };
  return {
    ...failed,
    state: wait === undefined ? "failed" : "delayed",
    isUnwritten: wait === undefined,
  };
}
