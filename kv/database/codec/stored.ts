// Entries as a store holds them.

/** Bytes as text of one character a byte, which compares as the bytes do and can key a Map. */
export type ByteText = string;

/** How a value's bytes are to be read. The numbers are those of a KV file and of KV Connect. */
export const Encoding = { v8: 1, u64: 2, bytes: 3 } as const;

export interface StoredValue {
  encoding: number;
  /** V8's serialisation, eight bytes with the lowest first, or the bytes themselves. */
  data: Uint8Array;
}

export interface StoredEntry extends StoredValue {
  key: ByteText;
  /** Twenty hex digits. */
  versionstamp: string;
  /** Unix time in milliseconds. */
  expiresAt?: number;
}

/** The encoded keys from `start` up to, and without, `end`. */
export interface KeyRange {
  start: ByteText;
  end: ByteText;
}

export interface ReadRange extends KeyRange {
  limit: number;
  reverse: boolean;
}

export function hasKeys({ start, end }: KeyRange): boolean {
  return start < end;
}

/** The range that holds `key` and no other. */
export function onlyKey(key: ByteText): ReadRange {
  return { start: key, end: `${key}\0`, limit: 1, reverse: false };
}

export function isOneKey({ start, end }: ReadRange): boolean {
  return end.length === start.length + 1 && end.endsWith("\0") && end.startsWith(start);
}
