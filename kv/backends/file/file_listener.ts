import { monotonicNow, pause } from "../../../core/timers.ts";
import { deserialize } from "../../database/codec/value.ts";
import {
  crashError,
  type Delivery,
  MOST_CRASHES,
  type QueueListener,
  SUSPECT_CRASHES,
} from "../../database/queue.ts";
import { FileLeases, LEASE_MS } from "./file_leases.ts";
import {
  type DueRow,
  firstDue,
  overdueIds,
  requeue,
  startRunning,
  trimFailed,
} from "./message_rows.ts";
import type { QueueTables } from "./queue_tables.ts";

/** How often to look for messages that other handles have enqueued. */
const POLL_MS = 250;
/** SQLite's words for the faults that a listener outlasts. */
const MAY_PASS = /database is locked|disk is full|disk I\/O error/;

/** The next message has a value that only Deno's own listener can read. */
export class UnreadableMessage extends TypeError {}

export interface ListenerEvents {
  /** Aborts just before the file's connections close. */
  closed: AbortSignal;
  /** The handle calls these when a message may have fallen due. */
  wakers: Set<() => void>;
  onError(error: unknown): void;
  /** A failure was stored, which may have written `keysIfUndelivered`. */
  onFailure(): void;
}

/**
 * Takes messages from Deno's own tables, so that the two can share a file. Deno's listener cannot be
 * bounded or stopped, and counts a failure against every message that a dead worker held.
 */
export class FileListener implements QueueListener {
  readonly #tables: QueueTables;
  readonly #events: ListenerEvents;
  readonly #leases: FileLeases;
  /**
   * A message that may have killed workers runs alone. So nothing is claimed while `waitsFor` are
   * held: first the messages that ran before the suspect, and then the suspect itself.
   */
  #isolation?: { suspect: string; waitsFor: string[]; until: number };
  #isOutageReported = false;

  constructor(tables: QueueTables, events: ListenerEvents) {
    this.#tables = tables;
    this.#events = events;
    this.#leases = new FileLeases(tables, {
      ...events,
      onSettled: (hasFailures) => {
        if (hasFailures) events.onFailure();
        if (hasFailures || this.#isolation) events.wakers.forEach((wake) => wake());
      },
    });
  }

  /** One message at a time, so that a message that kills at once is the only one to see that death. */
  async dequeue(_most: number, stop: AbortSignal, waits: boolean): Promise<Delivery[]> {
    while (!stop.aborted) {
      let sleepMs = POLL_MS;
      try {
        const dueInMs = this.#nextDueAt() - Date.now();
        if (dueInMs > 0 && !waits) break;
        if (dueInMs > 0) sleepMs = Math.min(dueInMs, POLL_MS);
        else if (!this.#isIsolating()) {
          const delivery = await this.#take(stop);
          if (delivery) return [delivery];
          continue;
        }
      } catch (error) {
        if (!waits || !MAY_PASS.test(String(error))) throw error;
        if (!this.#isOutageReported) this.#events.onError(error);
        this.#isOutageReported = true;
      }
      await pause(sleepMs, stop, this.#events.wakers);
    }
    return [];
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.#leases.end();
  }

  #nextDueAt(): number {
    const dueAt = this.#tables.value<number | null>("SELECT min(ts) FROM queue") ?? Infinity;
    return dueAt > Date.now() && this.#abandonedIds().length > 0 ? 0 : dueAt;
  }

  /** The messages whose worker has died. Deno looks for them only once a minute. */
  #abandonedIds(): string[] {
    return overdueIds(this.#tables).filter((id) => !this.#leases.held.has(id));
  }

  #isIsolating(): boolean {
    if (!this.#isolation || monotonicNow() > this.#isolation.until) return false;
    return this.#isolation.waitsFor.some((id) => this.#leases.held.has(id));
  }

  /** Claims the first message that is due. One that has killed too many workers fails instead. */
  async #take(stop: AbortSignal): Promise<Delivery | undefined> {
    const leases = this.#leases;
    const row = await leases.write(() => stop.aborted ? undefined : this.#claim());
    this.#isOutageReported = false;
    if (!row) return;
    const { id, data: payload, dueAt, crashes } = row;
    leases.held.add(id);
    if (crashes < MOST_CRASHES) {
      return { id, dueAt, payload, finish: (error) => leases.finish(id, { error }) };
    }
    const error = crashError(id, crashes);
    this.#events.onError(error);
    await leases.finish(id, { error: String(error), isFinal: true });
  }

  #claim(): DueRow | undefined {
    const tables = this.#tables;
    requeue(tables, this.#abandonedIds());
    trimFailed(tables, { byCount: false });
    const row = firstDue(tables);
    if (!row) return;
    checkReadable(row.data);
    if (row.crashes >= SUSPECT_CRASHES && !this.#isolate(row.id)) return;
    startRunning(tables, row, Date.now() + LEASE_MS);
    return row;
  }

  /**
   * Says whether a suspect may run now. It waits for the running handlers only once, and no wait
   * lasts beyond a lease, or one handler that hangs would stop the queue.
   */
  #isolate(suspect: string): boolean {
    const mayRun = !this.#leases.isBusy || this.#isolation?.suspect === suspect;
    const waitsFor = mayRun ? [suspect] : [...this.#leases.held];
    this.#isolation = { suspect, waitsFor, until: monotonicNow() + LEASE_MS };
    return mayRun;
  }
}

function checkReadable(payload: Uint8Array): void {
  try {
    deserialize(payload);
  } catch (cause) {
    const why =
      "The next message holds a value that only listenQueue can read, such as a CryptoKey";
    throw new UnreadableMessage(why, { cause });
  }
}
