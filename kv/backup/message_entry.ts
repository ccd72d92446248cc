// A backup keeps a message as an entry, under a key that no store can have.
import { Buffer } from "node:buffer";
import { fromByteText, toByteText } from "../database/codec/byte_text.ts";
import type { ByteText, KeyRange, StoredEntry } from "../database/codec/stored.ts";
import type { StoredMessage } from "../database/queue.ts";

const PREFIX = "\xff";
const ENCODING = 0;
const NEWLINE = 10;

export const MESSAGE_KEYS: KeyRange = { start: PREFIX, end: `${PREFIX}\xff` };

export function messageKey(id: string): ByteText {
  return PREFIX + toByteText(Buffer.from(id));
}

export function idOf(key: ByteText): string {
  return Buffer.from(fromByteText(key.slice(PREFIX.length))).toString();
}

/** The value is a line of JSON, then the payload. Waiting and delayed differ only by the time. */
export function toMessageEntry(message: StoredMessage): StoredEntry {
  const { id, state, failures, error, backoffSchedule, keysIfUndelivered, isUnwritten } = message;
  const head = JSON.stringify({
    state: state === "waiting" || state === "delayed" ? undefined : state,
    dueAt: Math.ceil(message.dueAt),
    failures,
    error,
    backoffSchedule,
    keysIfUndelivered,
    isUnwritten: isUnwritten || undefined,
  });
  const data = Buffer.concat([Buffer.from(`${head}\n`), message.payload]);
  return { key: messageKey(id), encoding: ENCODING, data, versionstamp: "" };
}

/** The message as it stood at `time`. */
export function toMessage({ key, data }: StoredEntry, time: number): StoredMessage {
  const lineEnd = data.indexOf(NEWLINE);
  const message = JSON.parse(Buffer.from(data.buffer, data.byteOffset, lineEnd).toString());
  message.id = idOf(key);
  message.payload = data.subarray(lineEnd + 1);
  message.state ??= message.dueAt <= time ? "waiting" : "delayed";
  return message;
}
