import { toHead } from "../blob/layout.ts";
import type { Entry } from "../bulk/read/decode_entries.ts";

/** A key's value or its blob. A blob is one of these, however many entries hold its content. */
export type ValueOrBlob = ValueEntry | BlobEntry | BrokenBlobEntry;

/** A value that `kv.get` would give. */
export interface ValueEntry extends Deno.KvEntry<unknown> {
  /** Always "value". */
  kind: "value";
  /** Unix time in milliseconds, if it expires. */
  expiresAt?: number;
  /** Set if the store does not reveal expiry, as a remote does not. */
  expiryUnknown?: true;
}

/** A blob that `getBlob` would give. */
export interface BlobEntry {
  /** Always "blob". */
  kind: "blob";
  /** The blob's key. */
  key: Deno.KvKey;
  /** In bytes. */
  size: number;
  /** The media type, or "". */
  type: string;
  /** Unix time in milliseconds, if it expires. */
  expiresAt?: number;
}

/** The entries of a blob that cannot be read. */
export interface BrokenBlobEntry {
  /**
   * An unfinished blob is being written, or its writer died. An unreadable one is damaged, or a
   * newer kvkit wrote it.
   */
  kind: "unfinished blob" | "unreadable blob";
  /** The blob's key. */
  key: Deno.KvKey;
  /** Absent. */
  expiresAt?: undefined;
}

export function valueEntry(entry: Entry, showsExpiry: boolean): ValueEntry {
  return showsExpiry
    ? { kind: "value", ...entry }
    : { kind: "value", ...entry, expiryUnknown: true };
}

/** `head` is the entry that describes the blob, if there is one. An expired blob gives nothing. */
export function blobEntry(
  key: Deno.KvKey,
  head: Deno.KvEntryMaybe<unknown>,
): BlobEntry | BrokenBlobEntry | undefined {
  if (head.versionstamp === null) return { kind: "unfinished blob", key };
  const blob = toHead(head.value);
  if (!blob) return { kind: "unreadable blob", key };
  const { size, type, expiresAt } = blob;
  if (expiresAt === undefined) return { kind: "blob", key, size, type };
  return expiresAt > Date.now() ? { kind: "blob", key, size, type, expiresAt } : undefined;
}
