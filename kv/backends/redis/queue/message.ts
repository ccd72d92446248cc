// How a message is stored on the server. kvkit 0.2 may share the queue, and can read all of this.
import { fromByteText, toByteText } from "../../../database/codec/byte_text.ts";
import { DEFAULT_BACKOFF, type MessageState, type StoredMessage } from "../../../database/queue.ts";
import type { Enqueue } from "../../../database/backend.ts";

/**
 * A failed message's score is this plus the time of its failure, so that no worker finds it due.
 */
export const FAILED = 8e15;
/** Used in place of FAILED until the message has been written to its `keysIfUndelivered`. */
export const UNWRITTEN = 7e15;
/**
 * The prefix of a permanent field, which records that the message with this id came from another
 * store.
 */
export const RECEIVED = "received:";

export type MessageRecord = Required<Omit<Enqueue, "delay">>;

/** What has become of a message. */
export interface Status {
  failures: number;
  /** The id of the claim by which a worker holds the message, or held it when the worker died. */
  claim?: string;
  /** How often a worker has died with it since its last failure. */
  crashes?: number;
  error?: string;
}

/** A message's record is a line of JSON, then the payload. */
export function toMessageRecord(message: Omit<Enqueue, "delay">): string {
  const { backoffSchedule = DEFAULT_BACKOFF, keysIfUndelivered, payload } = message;
  return `${JSON.stringify([backoffSchedule, keysIfUndelivered])}\n${toByteText(payload)}`;
}

export function fromMessageRecord(record: string): MessageRecord {
  const lineEnd = record.indexOf("\n");
  const [backoffSchedule, keysIfUndelivered] = JSON.parse(record.slice(0, lineEnd));
  return { backoffSchedule, keysIfUndelivered, payload: fromByteText(record.slice(lineEnd + 1)) };
}

/** kvkit 0.2 writes only the first two fields, and takes all after the first for the claim. */
export function formatStatus({ failures, claim = "", crashes = 0, error = "" }: Status): string {
  return `${failures} ${claim} ${crashes} ${error}`;
}

/**
 * It must agree with `parse` in lua/queue.ts. A message that was never claimed has the status "".
 */
export function parseStatus(status: string): Required<Status> {
  const [, failures = 0, claim = "", crashes = 0, error = ""] =
    /^(\d+) (\S*) ?(\d*) ?(.*)/s.exec(status) ?? [];
  return { failures: Number(failures), claim, crashes: Number(crashes), error };
}

/** A message as the server has it. */
export interface Row {
  id: string;
  status: string;
  score: number;
  state: MessageState;
  /** Only if it was asked for. */
  record: string;
}

/** It must agree with `stateOf` in lua/queue.ts. `now` is by the server's clock. */
export function stateOf(score: number, status: string, now: number): MessageState {
  if (score >= UNWRITTEN) return "failed";
  if (score <= now) return "waiting";
  return parseStatus(status).claim ? "running" : "delayed";
}

/** `ahead` is how far the server's clock is ahead of ours. */
export function toStoredMessage(
  { id, score, state, status, record }: Row,
  ahead: number,
): StoredMessage {
  const { failures, error } = parseStatus(status);
  const isUnwritten = state === "failed" && score < FAILED;
  const dueAt = score - (state !== "failed" ? 0 : isUnwritten ? UNWRITTEN : FAILED) - ahead;
  const message = { id, state, dueAt, failures, error: error || undefined, isUnwritten };
  return Object.assign(message, fromMessageRecord(record));
}
