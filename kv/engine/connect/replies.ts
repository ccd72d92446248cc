// Writes the replies of KV Connect's data path. Field numbers are those of denokv's datapath.proto.
import { Buffer } from "node:buffer";
import { fromByteText, toByteText } from "../../codec/byte_text.ts";
import type { ByteText, StoredEntry } from "../../codec/stored.ts";
import type { CommitOutcome } from "../backend.ts";
import { bytesField, integerField } from "./protobuf.ts";

const [TRUE, UNSPECIFIED, SUCCESS, CHECK_FAILURE] = [1, 0, 1, 2];

export function readReply(ranges: StoredEntry[][]): Uint8Array {
  const pages = ranges.map((entries) =>
    bytesField(1, entries.map((entry) => bytesField(1, entryMessage(entry))).join(""))
  );
  const [stronglyConsistent, status] = [integerField(4, TRUE), integerField(8, SUCCESS)];
  return fromByteText(pages.join("") + stronglyConsistent + status);
}

/** Without an outcome, the reply says that it is unknown and that the commit must not be repeated. */
export function writeReply(outcome?: CommitOutcome): Uint8Array {
  if (typeof outcome === "string") {
    return fromByteText(integerField(1, SUCCESS) + bytesField(2, stampBytes(outcome)));
  }
  const failedChecks = outcome?.map((index) => integerField(4, index)).join("") ?? "";
  return fromByteText(integerField(1, outcome ? CHECK_FAILURE : UNSPECIFIED) + failedChecks);
}

/** A frame of a watch: its length, then the state of each key. Without entries, it is a ping. */
export function watchFrame(entries?: (StoredEntry | undefined)[]): Uint8Array {
  const states = entries?.map((entry) =>
    bytesField(2, integerField(1, TRUE) + (entry ? bytesField(2, entryMessage(entry)) : ""))
  );
  const message = states ? integerField(1, SUCCESS) + states.join("") : "";
  const frame = Buffer.alloc(4 + message.length);
  frame.write(message, frame.writeUInt32LE(message.length), "latin1");
  return frame;
}

function entryMessage({ key, data, encoding, versionstamp }: StoredEntry): ByteText {
  return bytesField(1, key) + bytesField(2, toByteText(data)) + integerField(3, encoding) +
    bytesField(4, stampBytes(versionstamp));
}

function stampBytes(versionstamp: string): ByteText {
  return Buffer.from(versionstamp, "hex").toString("latin1");
}
