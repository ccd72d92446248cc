// The replies of KV Connect's data path, as a server writes and a client reads them. Field numbers
// are those of denokv's datapath.proto.
import type { CommitOutcome } from "../../database/backend.ts";
import { fromByteText, toByteText } from "../../database/codec/byte_text.ts";
import { type ByteText, Encoding, type StoredEntry } from "../../database/codec/stored.ts";
import {
  bytesField,
  concat,
  fieldHead,
  Fields,
  integerField,
  repeated,
  stampField,
} from "./protobuf.ts";

const [TRUE, UNSPECIFIED, SUCCESS] = [1, 0, 1];
const [READ_DISABLED, CHECK_FAILURE, WRITE_DISABLED] = [2, 2, 5];
/** A frame of a watch starts with its length, the lowest byte first. */
export const FRAME_HEADER_BYTES = 4;

/** The reply says that this endpoint cannot serve the request for now, and did nothing. */
export class Disabled extends Error {
  constructor(what: "Reads" | "Writes") {
    super(`${what} are disabled for this database`);
  }
}

export type WatchState = (StoredEntry | undefined)[];

export function readReply(ranges: StoredEntry[][]): Uint8Array {
  const pages = ranges.flatMap((entries) => {
    const parts: (ByteText | Uint8Array)[] = [];
    for (const entry of entries) {
      parts.push(fieldHead(1, entryHead(entry), entry.data.length), entry.data);
    }
    return [fieldHead(1, "", parts.reduce((size, { length }) => size + length, 0)), ...parts];
  });
  const [stronglyConsistent, status] = [integerField(4, TRUE), integerField(8, SUCCESS)];
  return concat([...pages, stronglyConsistent + status]);
}

/** Without an outcome, the reply says that it is unknown and that the commit must not be repeated. */
export function writeReply(outcome?: CommitOutcome): Uint8Array {
  if (typeof outcome === "string") {
    return fromByteText(integerField(1, SUCCESS) + stampField(2, outcome));
  }
  const failedChecks = outcome?.map((index) => integerField(4, index)).join("") ?? "";
  return fromByteText(integerField(1, outcome ? CHECK_FAILURE : UNSPECIFIED) + failedChecks);
}

/** A frame of a watch, with the state of each key. Without entries, it is a ping. */
export function watchFrame(entries?: WatchState): Uint8Array {
  const state = (entry?: StoredEntry) =>
    integerField(1, TRUE) + (entry ? bytesField(2, entryHead(entry) + toByteText(entry.data)) : "");
  const message = entries ? integerField(1, SUCCESS) + repeated(2, entries, state) : "";
  const frame = fromByteText("\0".repeat(FRAME_HEADER_BYTES) + message);
  new DataView(frame.buffer, frame.byteOffset).setUint32(0, message.length, true);
  return frame;
}

/** All of an entry's message but its value's data, which comes last. */
function entryHead({ key, data, encoding, versionstamp }: StoredEntry): ByteText {
  return bytesField(1, key) + integerField(3, encoding) + stampField(4, versionstamp) +
    fieldHead(2, "", data.length);
}

export function toPages(
  body: Uint8Array,
  asked: { ranges: number; strong: boolean; version: number },
): StoredEntry[][] {
  const reply = new Fields(body);
  const isDisabled = asked.version < 3 ? reply.integer(2) !== 0 : isReadDisabled(reply.integer(8));
  if (isDisabled) throw new Disabled("Reads");
  const pages = reply.messages(1, (range) => range.messages(1, toEntry));
  if (pages.length !== asked.ranges) throw new TypeError("The reply is about other ranges");
  if (asked.strong && reply.integer(4) === 0) throw new Disabled("Reads");
  return pages;
}

export function toOutcome(body: Uint8Array): CommitOutcome {
  const reply = new Fields(body);
  const status = reply.integer(1);
  if (status === SUCCESS) return requiredStamp(reply, 2);
  if (status === CHECK_FAILURE) return reply.integers(4);
  if (status === WRITE_DISABLED) throw new Disabled("Writes");
  throw new TypeError("Unspecified write error");
}

/** A frame gives only the keys that changed since `before`. */
export function toWatchState(frame: Uint8Array, before: WatchState): WatchState {
  const reply = new Fields(frame);
  if (isReadDisabled(reply.integer(1))) throw new Disabled("Reads");
  const keys = reply.messages(2, (key) => key);
  if (keys.length !== before.length) throw new TypeError("The reply is about other keys");
  return keys.map((key, index) => {
    if (key.integer(1) === 0) return before[index];
    return key.has(2) ? toEntry(new Fields(key.bytes(2))) : undefined;
  });
}

function isReadDisabled(status: number): boolean {
  if (status === SUCCESS || status === READ_DISABLED) return status === READ_DISABLED;
  throw new TypeError(`Unspecified read error (code=${status})`);
}

function toEntry(entry: Fields): StoredEntry {
  const [data, encoding] = [entry.bytes(2), entry.integer(3)];
  const isSound = encoding === Encoding.v8 || encoding === Encoding.bytes ||
    (encoding === Encoding.u64 && data.length === 8);
  if (!isSound) throw new TypeError("A value does not match its encoding");
  return { key: toByteText(entry.bytes(1)), data, encoding, versionstamp: requiredStamp(entry, 4) };
}

function requiredStamp(message: Fields, number: number): string {
  const versionstamp = message.versionstamp(number);
  if (versionstamp === null) throw new TypeError("The reply has no versionstamp");
  return versionstamp;
}
