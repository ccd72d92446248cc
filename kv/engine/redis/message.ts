import { fromByteText, toByteText } from "../../codec/byte_text.ts";
import type { Enqueue } from "../backend.ts";

/** Deno's. */
const USUAL_BACKOFF = [100, 1000, 5000, 30_000, 60_000];

export type Message = Required<Omit<Enqueue, "delay">>;

/** A message's record is a line of JSON, then the payload. */
export function toMessageRecord(message: Enqueue): string {
  const { backoffSchedule = USUAL_BACKOFF, keysIfUndelivered, payload } = message;
  return `${JSON.stringify([backoffSchedule, keysIfUndelivered])}\n${toByteText(payload)}`;
}

export function fromMessageRecord(record: string): Message {
  const lineEnd = record.indexOf("\n");
  const [backoffSchedule, keysIfUndelivered] = JSON.parse(record.slice(0, lineEnd));
  return { backoffSchedule, keysIfUndelivered, payload: fromByteText(record.slice(lineEnd + 1)) };
}
