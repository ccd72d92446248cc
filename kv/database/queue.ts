// The one interface between the queue functions and a store of messages.
import type { ByteText } from "./codec/stored.ts";

/**
 * Where a message stands: "waiting" is due, "delayed" is due later, "running" is with a worker, and
 * "failed" has used up its tries.
 */
export type MessageState = "waiting" | "delayed" | "running" | "failed";

/** How many messages are in each state. */
export type MessageCounts = Record<MessageState, number>;

/** Messages by their ids, or all that are in one state. */
export type MessageSelector = readonly string[] | MessageState;

export const MESSAGE_STATES: readonly MessageState[] = ["waiting", "delayed", "running", "failed"];
/** The same as Deno's own. */
export const DEFAULT_BACKOFF: number[] = [100, 1000, 5000, 30_000, 60_000];

/** Failed messages are kept for this long, and only this many of the latest. */
export const FAILED_KEPT = { ms: 30 * 24 * 3600 * 1000, count: 10_000 };

// When a worker dies, nobody knows which of its messages killed it. So a message that has seen some
// deaths is a suspect and runs alone, and only further deaths make it fail.

/** After this many crashes a message is a suspect. One is an ordinary restart. */
export const SUSPECT_CRASHES = 2;
/** A message fails once this many workers in a row have died with it. */
export const MOST_CRASHES = 4;

export function crashError(id: string, crashes: number): Error {
  return new Error(
    `The message ${id} has failed: ${crashes} workers in a row died while they had it`,
  );
}

/** What was enqueued. */
export interface Content {
  /** As V8 serialises it. */
  payload: Uint8Array;
  /** In place of `payload`, for a value in ":memory:" that only Deno can serialise, such as a Blob. */
  clone?: unknown;
}

export interface StoredMessage extends Content {
  /** Unique among all stores, since a message keeps it when it moves. */
  id: string;
  state: MessageState;
  /** By this process's clock. When a running message's lease ends, and when a failed one failed. */
  dueAt: number;
  /** Also the place in `backoffSchedule` of the next wait. */
  failures: number;
  error?: string;
  backoffSchedule: number[];
  keysIfUndelivered: ByteText[];
  /** Set on a failed message that is yet to be written to its `keysIfUndelivered`. */
  isUnwritten?: boolean;
}

/** A message that no other listener gets while this one holds it. */
export interface Delivery extends Content, Partial<Pick<StoredMessage, "id" | "dueAt">> {
  /** Runs the handler in its span, when telemetry is on. */
  around?(handle: () => unknown): unknown;
  /** Removes the message, or with an `error` hands it to its backoff schedule. It never rejects. */
  finish(error?: string): Promise<void>;
}

/** Disposing of it returns its unfinished messages to the queue, with no failure counted. */
export interface QueueListener extends AsyncDisposable {
  /**
   * Takes up to `most` messages that are due. With `waits` it gives none only once `stop` has
   * aborted, which it does before the store closes.
   */
  dequeue(most: number, stop: AbortSignal, waits: boolean): Promise<Delivery[]>;
}

/** Messages as they now are, and the ids of others that have left their queue. */
export interface MessagePage {
  present: StoredMessage[];
  gone: string[];
}

/**
 * Adds each message that is present, unless it is there or was received before, and gives their
 * number. It deletes those that are gone, and forgets that they were received.
 */
export type Receive = (page: MessagePage) => Promise<number>;

export function checkPortable(messages: StoredMessage[]): void {
  if (messages.every(({ clone }) => clone === undefined)) return;
  throw new TypeError('A message that holds a value such as a Blob cannot leave ":memory:"');
}

export interface Queue {
  listen(): QueueListener;
  count(): Promise<MessageCounts>;
  /** Pages of messages, none of them empty. */
  list(state?: MessageState): AsyncIterable<StoredMessage[]>;
  /** Makes delayed and failed messages due, the failed with all their tries. Gives their number. */
  retry(messages: MessageSelector): Promise<number>;
  /** Gives the number that were there. */
  delete(messages: MessageSelector): Promise<number>;
  /** For the pages of another queue. With `replaces`, they overwrite the messages that are not running. */
  receiver(options: { replaces: boolean }): Receive;
  /** The ids of all messages that were ever received. */
  received(): Promise<string[]>;
  /** Those of `ids` that the queue does not hold. */
  missing(ids: string[]): Promise<string[]>;
}
