// Writes the replies of KV Connect's data path. Field numbers are those of denokv's datapath.proto.
import { Buffer } from "node:buffer";
import { PbfWriter } from "pbf";
import { fromByteText } from "../../codec/byte_text.ts";
import type { StoredEntry } from "../../codec/stored.ts";
import type { CommitOutcome } from "../backend.ts";

const [UNSPECIFIED, SUCCESS, CHECK_FAILURE] = [0, 1, 2];

export function readReply(ranges: StoredEntry[][]): Uint8Array {
  const writer = new PbfWriter();
  for (const entries of ranges) writer.writeMessage(1, writeEntries, entries);
  const [stronglyConsistent, status] = [4, 8];
  writer.writeBooleanField(stronglyConsistent, true);
  writer.writeVarintField(status, SUCCESS);
  return writer.finish();
}

/** Without an outcome, the reply says that it is unknown and that the commit must not be repeated. */
export function writeReply(outcome?: CommitOutcome): Uint8Array {
  const writer = new PbfWriter();
  const isStamp = typeof outcome === "string";
  writer.writeVarintField(1, isStamp ? SUCCESS : outcome ? CHECK_FAILURE : UNSPECIFIED);
  if (isStamp) writer.writeBytesField(2, Buffer.from(outcome, "hex"));
  else if (outcome) writer.writePackedVarint(4, outcome);
  return writer.finish();
}

/** A frame of a watch: its length, then the state of each key. Without entries, it is a ping. */
export function watchFrame(entries?: (StoredEntry | undefined)[]): Uint8Array {
  const writer = new PbfWriter();
  writer.writeFixed32(0);
  if (entries) writer.writeVarintField(1, SUCCESS);
  for (const entry of entries ?? []) writer.writeMessage(2, writeWatched, entry);
  const frame = writer.finish();
  new DataView(frame.buffer, frame.byteOffset).setUint32(0, frame.length - 4, true);
  return frame;
}

function writeWatched(entry: StoredEntry | undefined, writer: PbfWriter): void {
  writer.writeBooleanField(1, true);
  if (entry) writer.writeMessage(2, writeEntry, entry);
}

function writeEntries(entries: StoredEntry[], writer: PbfWriter): void {
  for (const entry of entries) writer.writeMessage(1, writeEntry, entry);
}

function writeEntry(entry: StoredEntry, writer: PbfWriter): void {
  writer.writeBytesField(1, fromByteText(entry.key));
  writer.writeBytesField(2, entry.data);
  writer.writeVarintField(3, entry.encoding);
  writer.writeBytesField(4, Buffer.from(entry.versionstamp, "hex"));
}
